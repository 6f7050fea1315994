//! `TcpListener` and `TcpStream`.

mod support;

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::{self, Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{fs, mem::MaybeUninit, thread};

use coloop::net::{TcpListener, TcpStream};
use coloop::{Events, JoinHandle, PollFd, co_poll, run, sleep, spawn, yield_now};
use socket2::SockRef;
use support::*;

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Our end has waited to connect, so it is registered, as it is in a server's steady state.
fn pair() -> (TcpStream, net::TcpStream) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let far = listener.accept().unwrap().0;
    far.set_nodelay(true).unwrap();
    (near, far)
}

/// A task that is already waiting in `f`, on a clone of `stream`.
fn waiting<T: 'static>(
    stream: &TcpStream,
    f: impl FnOnce(TcpStream) -> T + 'static,
) -> JoinHandle<T> {
    let stream = stream.try_clone().unwrap();
    let task = spawn(move || f(stream));
    yield_now();
    assert!(!task.is_finished());
    task
}

fn read_some(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut buffer = [0; 64];
    stream.read(&mut buffer).map(|len| buffer[..len].to_vec())
}

fn read_all(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    stream.read_to_end(&mut data).map(|_| data)
}

fn write_for_ever(mut stream: impl Write) -> io::Result<()> {
    loop {
        stream.write_all(&[0; 1 << 16])?;
    }
}

fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn echo_through(listener: TcpListener, clients: u64, len: usize) {
    let address = listener.local_addr().unwrap();
    spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    let client = |seed| {
        spawn(move || {
            let (stream, data) = (TcpStream::connect(address).unwrap(), random_bytes(seed, len));
            assert_eq!(stream.peer_addr().unwrap(), address);
            let mut writer = stream.try_clone().unwrap();
            spawn(with!(data => move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                for piece in data.chunks(rng.usize(len / 50 + 1..=len)) {
                    writer.write_all(piece).unwrap();
                    yield_now();
                }
                writer.shutdown(Shutdown::Write).unwrap();
            }));
            assert!(read_all(&stream).unwrap() == data);
        })
    };
    (0..clients).map(client).collect::<Vec<_>>().into_iter().for_each(|it| it.join().unwrap());
}

#[test]
fn echoes_for_many_clients_at_once() {
    run(|| echo_through(listen().0, 150, 20_000));
}

#[test]
fn one_coroutine_reads_while_another_writes_more_than_the_buffers_hold() {
    run(|| echo_through(listen().0, 1, 32 << 20));
}

#[test]
fn speaks_ipv6() {
    let ours = TcpListener::bind("[::1]:0");
    match net::TcpListener::bind("[::1]:0") {
        Ok(_) => run(|| echo_through(ours.unwrap(), 3, 1000)),
        // This machine has no IPv6.
        Err(error) => assert_eq!(ours.unwrap_err().kind(), error.kind()),
    }
}

#[test]
fn accept_returns_the_peer_and_the_backlog_takes_a_burst() {
    let most: usize =
        fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap().trim().parse().unwrap();
    let (listener, address) = listen();
    // Beyond the backlog, a connect would wait for an accept, for ever. std's is 128.
    let peers: Vec<_> = (0..most.min(600))
        .map(|_| net::TcpStream::connect(address).unwrap().local_addr().unwrap())
        .collect();
    let accepted = listener.accept().unwrap().1;
    assert!(peers.contains(&accepted));
}

#[test]
fn after_a_short_read_the_next_waits_for_an_edge_without_trying() {
    run(|| {
        let (near, mut far) = pair();
        far.write_all(b"a").unwrap();
        assert_eq!(read_some(&near).unwrap(), b"a");
        far.write_all(b"b").unwrap();
        let bystander = spawn(|| ());
        assert_eq!(read_some(&near).unwrap(), b"b");
        assert!(bystander.is_finished());
    });
}

#[test]
fn data_and_fin_in_one_edge_both_arrive() {
    run(|| {
        let (near, mut far) = pair();
        let reader =
            waiting(&near, |stream| [read_some(&stream).unwrap(), read_some(&stream).unwrap()]);
        far.write_all(b"last words").unwrap();
        drop(far);
        assert_eq!(reader.join().unwrap(), [&b"last words"[..], b""]);
    });
}

#[test]
fn data_and_reset_in_one_edge_both_arrive() {
    run(|| {
        let (near, mut far) = pair();
        let reader = waiting(&near, read_all);
        far.write_all(b"x").unwrap();
        SockRef::from(&far).set_linger(Some(Duration::ZERO)).unwrap();
        drop(far);
        assert_eq!(reader.join().unwrap().unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn data_behind_an_urgent_mark_arrives() {
    for takes_the_urgent_byte in [false, true] {
        run(|| {
            let (near, mut far) = pair();
            let reader = waiting(&near, |mut stream| {
                let mut data = Vec::new();
                while data.len() < 4 {
                    data.extend(read_some(&mut stream).unwrap());
                }
                data
            });
            far.write_all(b"ab").unwrap();
            SockRef::from(&far).send_out_of_band(b"!").unwrap();
            far.write_all(b"cd").unwrap();
            // This hides the mark from epoll.
            while takes_the_urgent_byte
                && SockRef::from(&near).recv_out_of_band(&mut [MaybeUninit::uninit()]).is_err()
            {
            }
            assert_eq!(reader.join().unwrap(), b"abcd");
        });
    }
}

#[test]
fn peek_waits_and_leaves_the_data() {
    run(|| {
        let (near, mut far) = pair();
        let peeker = waiting(&near, |stream| stream.peek(&mut [0; 64]).unwrap());
        far.write_all(b"abc").unwrap();
        assert_eq!(peeker.join().unwrap(), 3);
        assert_eq!(read_some(&near).unwrap(), b"abc");
        assert_eq!((&near).read(&mut []).unwrap(), 0);
    });
}

#[test]
fn vectored_io_spans_slices_and_takes_any_number() {
    run(|| {
        let (listener, address) = listen();
        let mut near = TcpStream::connect(address).unwrap();
        let mut far = listener.accept().unwrap().0;
        let mut slices = vec![IoSlice::new(&[]); 2000];
        slices.extend([IoSlice::new(b"ab"); 2000]);
        assert_eq!(near.write_vectored(&slices).unwrap(), 2048);

        let mut bytes = [[0]; 2048];
        let mut slices: Vec<_> = bytes.iter_mut().map(|byte| IoSliceMut::new(byte)).collect();
        // Filling the 1,024 slices that one call takes is not a short read.
        assert_eq!(far.read_vectored(&mut slices).unwrap(), 1024);
        assert_eq!(far.read_vectored(&mut slices[1024..]).unwrap(), 1024);
        assert_eq!(bytes.as_flattened(), b"ab".repeat(1024));
    });
}

#[test]
fn shutdown_ends_a_waiting_read_and_write() {
    run(|| {
        let (near, _far) = pair();
        let (reader, writer) = (waiting(&near, read_some), waiting(&near, write_for_ever));
        sleep(20 * MS).unwrap();
        near.shutdown(Shutdown::Both).unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"");
        assert_eq!(writer.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn timeouts_are_never_early_and_leave_the_stream_usable() {
    let check = || {
        let (near, mut far) = pair();
        near.set_read_timeout(Some(5 * MS)).unwrap();
        near.set_write_timeout(Some(7 * MS)).unwrap();
        assert_eq!(
            [near.read_timeout().unwrap(), near.write_timeout().unwrap()],
            [Some(5 * MS), Some(7 * MS)]
        );
        let start = Instant::now();
        assert_eq!(read_some(&near).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() >= 5 * MS);
        assert_eq!(write_for_ever(&near).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() >= 12 * MS);

        near.set_read_timeout(Some(Duration::MAX)).unwrap();
        far.write_all(b"x").unwrap();
        assert_eq!(read_some(&near).unwrap(), b"x");
        assert_eq!(
            near.set_read_timeout(Some(Duration::ZERO)).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    };
    check();
    run(check);
}

#[test]
fn data_that_came_during_a_stall_beats_the_timeout() {
    run(|| {
        let (near, mut far) = pair();
        near.set_read_timeout(Some(2 * MS)).unwrap();
        spawn(move || (far.write_all(b"x"), thread::sleep(30 * MS), sleep(LONG)));
        assert_eq!(read_some(&near).unwrap(), b"x");
    });
}

#[test]
fn connect_reports_refusal_tries_each_address_and_times_out() {
    let check = || {
        let ((closed, _held), (full, listener)) = (refuser(), refuser());
        listener.listen(0).unwrap();
        assert_eq!(TcpStream::connect(closed).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        let stream = TcpStream::connect(&[closed, full][..]).unwrap();
        assert_eq!((stream.peer_addr().unwrap(), stream.write_timeout().unwrap()), (full, None));

        co_poll(&mut [PollFd::new(&listener, Events::IN)], None).unwrap();
        let start = Instant::now();
        assert_eq!(
            TcpStream::connect_timeout(&full, 10 * MS).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert!(start.elapsed() >= 10 * MS);
        assert_eq!(TcpStream::connect(&[][..]).unwrap_err().kind(), ErrorKind::InvalidInput);
    };
    check();
    run(check);
}

#[test]
fn a_cancelled_operation_transfers_nothing() {
    run(|| {
        let ((near, mut far), (listener, address)) = (pair(), listen());
        let task = waiting(&near, move |mut stream| {
            assert_cancelled(stream.read_exact(&mut [0]));
            assert_cancelled(read_some(&stream));
            assert_cancelled(stream.write_all(b"lost"));
            assert_cancelled(TcpStream::connect(address));
            assert_cancelled(listener.accept());
        });
        far.write_all(b"kept").unwrap();
        task.cancel();
        task.join().unwrap();
        assert_eq!(read_some(&near).unwrap(), b"kept");
        drop(near);
        assert_eq!(read_all(far).unwrap(), b"");
    });
}

#[test]
fn a_panicking_task_still_flushes_what_needs_no_wait() {
    let far = run(|| {
        let (near, far) = pair();
        let task = spawn(move || {
            let mut writer = io::BufWriter::new(near);
            writer.write_all(b"goodbye").unwrap();
            panic!("boom");
        });
        assert!(task.join().unwrap_err().is_panic());
        far
    });
    assert_eq!(read_all(far).unwrap(), b"goodbye");
}

#[test]
fn nonblocking_sockets_do_not_wait() {
    run(|| {
        let ((near, mut far), (listener, _)) = (pair(), listen());
        near.set_nonblocking(true).unwrap();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(read_some(&near).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(write_for_ever(&near).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        far.write_all(b"x").unwrap();
        assert_eq!((0..).find_map(|_| read_some(&near).ok()).unwrap(), b"x");
    });
}

#[test]
fn options_reach_the_socket() {
    let ((near, _far), (listener, address)) = (pair(), listen());
    near.set_nodelay(true).unwrap();
    near.set_ttl(33).unwrap();
    listener.set_ttl(44).unwrap();
    assert_eq!(
        (near.nodelay().unwrap(), near.ttl().unwrap(), listener.ttl().unwrap()),
        (true, 33, 44)
    );
    assert!(near.take_error().unwrap().is_none() && listener.take_error().unwrap().is_none());
    assert!(SockRef::from(&listener.as_fd()).reuse_address().unwrap());
    assert_eq!(TcpListener::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
}

#[test]
fn sockets_move_between_threads_and_back_through_std() {
    run(|| {
        let ((near, mut far), (listener, address)) = (pair(), listen());
        near.set_read_timeout(Some(LONG)).unwrap();
        let (near, listener) = (near.into_std().unwrap(), listener.into_std().unwrap());
        assert_eq!(near.read_timeout().unwrap(), Some(LONG));
        assert!(
            !SockRef::from(&near).nonblocking().unwrap()
                && !SockRef::from(&listener).nonblocking().unwrap()
        );

        let elsewhere = thread::spawn(|| {
            run(|| {
                let near = TcpStream::from_std(near).unwrap();
                TcpListener::from_std(listener).unwrap().accept().unwrap();
                near.into_std().unwrap()
            })
        });
        let _client = TcpStream::connect(address).unwrap();
        let near = TcpStream::from_std(elsewhere.join().unwrap()).unwrap();
        assert_eq!(near.read_timeout().unwrap(), Some(LONG));
        let reader = waiting(&near, read_some);
        // Making a duplicate blocking does not make our reads block.
        let _duplicate = near.into_std().unwrap();
        far.write_all(b"x").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"x");
    });
}

#[test]
fn several_coroutines_accept_and_read_on_one_socket() {
    run(|| {
        let (listener, address) = listen();
        let acceptors: Vec<_> = (0..20)
            .map(|_| listener.try_clone().unwrap())
            .map(|it| spawn(move || it.accept().is_ok()))
            .collect();
        yield_now();
        let _clients: Vec<_> = (0..20).map(|_| net::TcpStream::connect(address).unwrap()).collect();
        assert!(acceptors.into_iter().all(|acceptor| acceptor.join().unwrap()));

        let (near, mut far) = pair();
        let readers: Vec<_> =
            (0..20).map(|_| waiting(&near, |mut it| it.read(&mut [0]).unwrap())).collect();
        far.write_all(&[0; 20]).unwrap();
        assert!(readers.into_iter().all(|reader| reader.join().unwrap() == 1));
    });
}
