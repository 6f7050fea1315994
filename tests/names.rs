//! Host names, and connecting to several addresses. This program has a resolver of its own.

mod support;

use std::ffi::{CStr, c_char, c_int};
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Barrier;

use coloop::net::socket2::SockRef;
use coloop::net::{TcpListener, TcpStream, lookup_host};
use coloop::{Elapsed, run, scope, shield, spawn_blocking, timeout};
use libc::addrinfo;
use support::*;

static SLOW_ANSWER: Barrier = Barrier::new(2);

/// Knows "localhost", and "slow.test", for which it waits to be let go. It asks nobody.
#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    found: *mut *mut addrinfo,
) -> c_int {
    type Real = unsafe extern "C" fn(
        *const c_char,
        *const c_char,
        *const addrinfo,
        *mut *mut addrinfo,
    ) -> c_int;
    // SAFETY: the arguments are those of the C library's function, which has this type.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"localhost" => {}
            b"slow.test" => _ = SLOW_ANSWER.wait(),
            _ => return libc::EAI_NONAME,
        }
        let real: Real = std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"getaddrinfo".as_ptr()));
        real(c"127.0.0.1".as_ptr(), service, hints, found)
    }
}

#[test]
fn a_slow_lookup_holds_up_only_its_caller_and_obeys_its_deadline() {
    run(|| {
        let listener = TcpListener::bind("localhost:0").unwrap();
        let name = format!("slow.test:{}", listener.local_addr().unwrap().port());
        scope(|scope| {
            let connecting = scope.spawn(|| TcpStream::connect(&name));
            coloop::sleep(5 * MS).unwrap();
            assert!(!connecting.is_finished());
            spawn_blocking(|| SLOW_ANSWER.wait());
            connecting.join().unwrap().unwrap();
        });
        assert_eq!(timeout(5 * MS, || TcpStream::connect(&name)).err(), Some(Elapsed));
    });
}

#[test]
fn every_form_of_address_gives_what_std_gives() {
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
