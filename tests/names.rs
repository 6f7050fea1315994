//! Host names, and connecting to several addresses. This program has a resolver of its own.

mod support;

use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr};

use coloop::net::socket2::SockRef;
use coloop::net::{TcpListener, TcpStream, lookup_host};
use coloop::{Elapsed, run, scope, shield, timeout};
use support::resolver::SlowResolver;
use support::*;

#[test]
fn a_slow_lookup_holds_up_only_its_caller_and_obeys_its_deadline() {
    let resolver = SlowResolver::install();
    run(|| {
        let listener = TcpListener::bind("localhost:0").unwrap();
        let name = format!("slow.test:{}", listener.local_addr().unwrap().port());
        scope(|scope| {
            let connecting = scope.spawn(|| TcpStream::connect(&name));
            coloop::sleep(5 * MS).unwrap();
            assert!(!connecting.is_finished());
            resolver.answer(1);
            connecting.join().unwrap().unwrap();
        });
        assert_eq!(timeout(5 * MS, || TcpStream::connect(&name)).err(), Some(Elapsed));
    });
}

#[test]
fn every_form_of_address_gives_what_std_gives() {
    SlowResolver::install();
    let expected = [SocketAddr::from((Ipv4Addr::LOCALHOST, 80))];
    let check = || {
        for found in [
            lookup_host("localhost:80"),
            lookup_host(String::from("127.0.0.1:80")),
            lookup_host(("localhost", 80)),
            lookup_host((String::from("127.0.0.1"), 80)),
            lookup_host((Ipv4Addr::LOCALHOST, 80)),
            lookup_host(&expected[..]),
        ] {
            assert_eq!(found.unwrap(), expected);
        }
        assert_contains(lookup_host("unknown.test:80").unwrap_err(), "failed to lookup");
        for malformed in ["localhost", "localhost:x", "localhost:65536", "", "a\0b:80"] {
            assert_eq!(TcpStream::connect(malformed).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        assert_eq!(TcpStream::connect(&expected[..0]).unwrap_err().kind(), ErrorKind::InvalidInput);
    };
    check();
    run(check);
}

#[test]
fn addresses_that_refuse_or_never_answer_are_passed_over() {
    let ((silent, _hole), (refusing, _socket)) = (black_hole(), refuser());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let good = listener.local_addr().unwrap();
    let check = || {
        let mut stream = TcpStream::connect(&[refusing, silent, refusing, good][..]).unwrap();
        assert_eq!(stream.peer_addr().unwrap(), good);
        stream.write_all(b"x").unwrap();
        let error = TcpStream::connect(&[refusing, refusing][..]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        assert_eq!(
            timeout(5 * MS, || TcpStream::connect(&[silent, refusing][..])).err(),
            Some(Elapsed)
        );
    };
    check();
    run(check);
}

#[test]
fn a_deadline_is_shared_out_so_that_the_last_address_is_reached() {
    let (silent, _hole) = black_hole();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    // At the full head start these would take 5 s.
    let mut addresses = vec![silent; 20];
    addresses.extend([listener.local_addr().unwrap(); 200]);
    let connect = || TcpStream::connect(&addresses[..]).map(drop).unwrap();
    run(|| {
        timeout(4000 * MS, connect).unwrap();
        timeout(4000 * MS, || scope(|scope| drop(scope.spawn(connect)))).unwrap();
        timeout(MS, || shield(|| timeout(4000 * MS, connect))).unwrap().unwrap();
    });
}

#[test]
fn options_set_before_connecting_hold() {
    run(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (from, socket) = refuser();
        socket.set_keepalive(true).unwrap();
        let stream = TcpStream::connect_socket(socket, &listener.local_addr().unwrap()).unwrap();
        assert_eq!(listener.accept().unwrap().1, from);
        assert!(SockRef::from(&stream).keepalive().unwrap());
    });
}
