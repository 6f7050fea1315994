//! Unix streams, listeners and datagrams.

mod support;

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;

use coloop::net::socket2::{Domain, SockAddr, SockRef, Socket, Type};
use coloop::net::{UnixDatagram, UnixListener, UnixStream};
use coloop::{Elapsed, run, scope, spawn, timeout, yield_now};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use support::*;

#[test]
fn a_stream_carries_more_than_its_buffers_hold_in_both_directions() {
    let directory = Scratch::new();
    let path = directory.0.join("socket");
    run(|| {
        let listener = UnixListener::bind(&path).unwrap();
        assert_eq!(UnixListener::bind(&path).unwrap_err().kind(), ErrorKind::AddrInUse);
        let client = UnixStream::connect(&path).unwrap();
        assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*path));
        let (server, peer) = listener.accept().unwrap();
        assert!(peer.is_unnamed());
        spawn(move || io::copy(&mut &server, &mut &server));

        let sent: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
        let mut received = Vec::new();
        scope(|scope| {
            scope.spawn(|| (&client).read_to_end(&mut received).unwrap());
            (&client).write_all(&sent).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
        });
        assert!(received == sent);
    });
}

#[test]
fn bad_paths_are_errors() {
    let directory = Scratch::new();
    let kind = |path: &str| UnixStream::connect(directory.0.join(path)).unwrap_err().kind();
    assert_eq!(kind("missing"), ErrorKind::NotFound);
    assert_eq!(kind(&"x".repeat(200)), ErrorKind::InvalidInput);
    drop(UnixListener::bind(directory.0.join("left")).unwrap());
    assert_eq!(kind("left"), ErrorKind::ConnectionRefused);
}

/// Everything that `send` writes shares one edge, and the reader has had a short read before.
fn assert_reads_on_after_a_short_read(near: UnixStream, send: impl FnOnce(), expected: &str) {
    let reader = spawn(move || {
        let (mut text, mut buffer) = (String::new(), [0; 100]);
        while !text.ends_with('.') {
            let len = (&near).read(&mut buffer).unwrap();
            text += str::from_utf8(&buffer[..len]).unwrap();
        }
        text
    });
    yield_now();
    send();
    assert_eq!(reader.join().unwrap(), expected);
}

#[test]
fn a_passed_descriptor_ends_a_read_early_and_hides_nothing() {
    run(|| {
        let (near, far) = UnixStream::pair().unwrap();
        let send = || {
            let rights = [ControlMessage::ScmRights(&[0])];
            let data = [IoSlice::new(b"one ")];
            sendmsg::<()>(far.as_raw_fd(), &data, &rights, MsgFlags::empty(), None).unwrap();
            (&far).write_all(b"two.").unwrap();
        };
        assert_reads_on_after_a_short_read(near, send, "one two.");
    });
}

#[test]
fn urgent_data_ends_a_read_early_and_hides_nothing() {
    run(|| {
        let (near, far) = UnixStream::pair().unwrap();
        let send = || {
            (&far).write_all(b"one ").unwrap();
            // A kernel may be built without it.
            _ = SockRef::from(&far).send_out_of_band(b"!");
            (&far).write_all(b"two.").unwrap();
        };
        assert_reads_on_after_a_short_read(near, send, "one two.");
    });
}

#[test]
fn the_end_of_a_packet_ends_a_read_early_and_hides_nothing() {
    run(|| {
        let directory = Scratch::new();
        let address = SockAddr::unix(directory.0.join("socket")).unwrap();
        let [listener, far] =
            [(); 2].map(|()| Socket::new(Domain::UNIX, Type::SEQPACKET, None).unwrap());
        listener.bind(&address).and_then(|()| listener.listen(1)).unwrap();
        far.connect(&address).unwrap();
        let (near, _) =
            UnixListener::from_std(OwnedFd::from(listener).into()).unwrap().accept().unwrap();
        let send = || _ = far.send(b"one ").and_then(|_| far.send(b"two.")).unwrap();
        assert_reads_on_after_a_short_read(near, send, "one two.");
    });
}

#[test]
fn connecting_waits_for_room_in_the_backlog() {
    run(|| {
        let listener = unix_listener();
        SockRef::from(&listener).listen(0).unwrap();
        let address = listener.local_addr().unwrap();
        let _first = UnixStream::connect_addr(&address).unwrap();
        assert_eq!(timeout(5 * MS, || UnixStream::connect_addr(&address)).err(), Some(Elapsed));
        let second = spawn(move || UnixStream::connect_addr(&address));
        yield_now();
        assert_eq!(listener.incoming().take(2).flatten().count(), 2);
        second.join().unwrap().unwrap();
    });
}

#[test]
fn datagrams_name_their_sender() {
    let directory = Scratch::new();
    let (path, name) = (directory.0.join("socket"), unix_address());
    run(|| {
        let by_path = UnixDatagram::bind(&path).unwrap();
        let by_name = UnixDatagram::bind_addr(&name).unwrap();
        by_name.send_to(b"one", &path).unwrap();
        UnixDatagram::unbound().unwrap().send_to(b"", &path).unwrap();
        by_path.send_to_addr(b"three", &name).unwrap();

        let (len, sender) = by_path.recv_from(&mut [0; 8]).unwrap();
        assert_eq!((len, sender.as_abstract_name()), (3, name.as_abstract_name()));
        let (len, sender) = by_path.recv_from(&mut [0; 8]).unwrap();
        assert_eq!((len, sender.is_unnamed()), (0, true));
        let (len, sender) = by_name.recv_from(&mut [0; 8]).unwrap();
        assert_eq!((len, sender.as_pathname()), (5, Some(&*path)));
    });
}

#[test]
fn a_sender_waits_for_a_full_receiver_whether_connected_or_not() {
    run(|| {
        let name = unix_address();
        let receiver = UnixDatagram::bind_addr(&name).unwrap();
        let (connected, loose) =
            (UnixDatagram::unbound().unwrap(), UnixDatagram::unbound().unwrap());
        connected.connect_addr(&name).unwrap();
        let sends: [(_, &dyn Fn() -> io::Result<usize>); 2] =
            [(&connected, &|| connected.send(b"x")), (&loose, &|| loose.send_to_addr(b"x", &name))];
        for (sender, send) in sends {
            sender.set_write_timeout(Some(3 * MS)).unwrap();
            let queued = std::iter::from_fn(|| send().ok()).count();
            assert_eq!(send().unwrap_err().kind(), ErrorKind::TimedOut);
            sender.set_write_timeout(None).unwrap();
            scope(|scope| {
                scope.spawn(|| (0..=queued).for_each(|_| _ = receiver.recv(&mut [0]).unwrap()));
                assert_eq!(send().unwrap(), 1);
            });
        }
    });
}

#[test]
fn a_shutdown_ends_the_wait_for_a_datagram() {
    let (near, _far) = UnixDatagram::pair().unwrap();
    run(|| {
        scope(|scope| {
            scope.spawn(|| near.shutdown(Shutdown::Read).unwrap());
            assert_eq!(near.recv(&mut [0]).unwrap(), 0);
        });
    });
    assert_eq!(near.recv_from(&mut [0]).unwrap().0, 0);
}

#[test]
fn a_shutdown_ends_the_wait_to_write() {
    run(|| {
        let ((stream, _far), (datagrams, _full)) =
            (UnixStream::pair().unwrap(), UnixDatagram::pair().unwrap());
        stream.set_nonblocking(true).and(datagrams.set_nonblocking(true)).unwrap();
        while (&stream).write(&[0; 1000]).is_ok() || datagrams.send(&[0; 1000]).is_ok() {}
        stream.set_nonblocking(false).and(datagrams.set_nonblocking(false)).unwrap();
        scope(|scope| {
            let writers =
                [scope.spawn(|| (&stream).write(&[0])), scope.spawn(|| datagrams.send(&[0]))];
            yield_now();
            stream.shutdown(Shutdown::Write).and(datagrams.shutdown(Shutdown::Write)).unwrap();
            for writer in writers {
                assert_eq!(writer.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
            }
        });
    });
}
