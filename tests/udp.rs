//! UDP.

mod support;

use std::io::ErrorKind;
use std::thread;

use coloop::net::UdpSocket;
use coloop::net::socket2::SockRef;
use coloop::{run, scope, yield_now};
use support::*;

fn socket() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").unwrap()
}

#[test]
fn datagrams_keep_their_bounds_and_their_sender() {
    run(|| {
        let (near, far, mut buffer) = (socket(), socket(), [0; 4]);
        let (from, to) = (near.local_addr().unwrap(), far.local_addr().unwrap());
        for data in [&b"too long"[..], b"", b"ab", b"dropped"] {
            assert_eq!(near.send_to(data, to).unwrap(), data.len());
        }
        assert_eq!(far.peek_from(&mut buffer).unwrap(), (4, from));
        assert_eq!((far.recv_from(&mut buffer).unwrap(), &buffer), ((4, from), b"too "));
        assert_eq!(far.recv_from(&mut buffer).unwrap(), (0, from));
        assert_eq!(far.peek(&mut buffer).unwrap(), 2);
        assert_eq!(far.recv(&mut buffer).unwrap(), 2);
        assert_eq!(far.recv(&mut []).unwrap(), 0);
        far.set_nonblocking(true).unwrap();
        assert_eq!(far.recv(&mut buffer).unwrap_err().kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn one_edge_serves_every_receiver_that_there_is_a_datagram_for() {
    run(|| {
        let (near, far) = (socket(), socket());
        near.connect(("localhost", far.local_addr().unwrap().port())).unwrap();
        scope(|scope| {
            let receivers = [(); 20].map(|()| scope.spawn(|| far.recv(&mut [0; 32]).unwrap()));
            yield_now();
            (1..=20).for_each(|len| _ = near.send(&vec![0; len]).unwrap());
            assert_eq!(receivers.map(|it| it.join().unwrap()).iter().sum::<usize>(), 210);
        });
    });
}

#[test]
fn a_refusal_ends_the_wait_and_the_socket_goes_on() {
    run(|| {
        let (near, far) = (socket(), socket());
        // It is bound, so nobody else gets the port, but it takes nothing from `near`.
        far.connect(far.local_addr().unwrap()).unwrap();
        near.connect(far.local_addr().unwrap()).unwrap();
        scope(|scope| {
            scope.spawn(|| near.send(b"x").unwrap());
            assert_eq!(near.recv(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionRefused);
            scope.spawn(|| far.send_to(b"y", near.local_addr().unwrap()).unwrap());
            assert_eq!(near.recv(&mut [0]).unwrap(), 1);
        });
        assert_eq!(near.send(&[0; 70_000]).unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
    });
}

#[test]
fn timeouts_and_options_survive_the_trip_through_std() {
    let near = socket();
    near.set_read_timeout(Some(20 * MS)).unwrap();
    near.set_ttl(7).unwrap();
    SockRef::from(&near).set_broadcast(true).unwrap();
    let near = near.into_std().unwrap();
    let on_thread = move || {
        let near = UdpSocket::from_std(near).unwrap();
        assert_eq!((near.ttl().unwrap(), near.broadcast().unwrap()), (7, true));
        assert_eq!(near.recv(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(run(|| near.recv(&mut [0])).unwrap_err().kind(), ErrorKind::TimedOut);
    };
    thread::spawn(on_thread).join().unwrap();
}
