//! The proxy.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use crate::harness::*;
use crate::support::*;

fn proxy(descriptors: usize) -> (Server, TcpListener) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("localhost:{}", upstream.local_addr().unwrap().port());
    (Server::start("tcp_proxy", descriptors, &[&address]), upstream)
}

fn through(proxy: &Server, upstream: &TcpListener) -> (TcpStream, TcpStream) {
    (proxy.connect(), upstream.accept().unwrap().0)
}

#[test]
fn a_gigabyte_arrives_intact() {
    let (proxy, upstream) = proxy(64);
    let (mut client, mut server) = through(&proxy, &upstream);
    let mut noise = vec![0; 2 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    // Each megabyte is different.
    let blocks = || (0..1024).map(|index| &noise[index * 1021..][..1 << 20]);
    thread::scope(|scope| {
        scope.spawn(move || blocks().for_each(|block| client.write_all(block).unwrap()));
        let mut received = vec![0; 1 << 20];
        for block in blocks() {
            server.read_exact(&mut received).unwrap();
            assert!(received == block);
        }
        assert_eq!(server.read(&mut received).unwrap(), 0);
    });
}

#[test]
fn either_direction_can_end_while_the_other_goes_on() {
    let (proxy, upstream) = proxy(64);
    let (first, second) = (through(&proxy, &upstream), through(&proxy, &upstream));
    for (mut asker, mut answerer) in [first, (second.1, second.0)] {
        asker.write_all(b"question").unwrap();
        asker.shutdown(Shutdown::Write).unwrap();
        assert_eq!(io::read_to_string(&answerer).unwrap(), "question");
        answerer.write_all(b"answer").unwrap();
        drop(answerer);
        assert_eq!(io::read_to_string(asker).unwrap(), "answer");
    }
}

#[test]
fn a_side_that_does_not_read_holds_back_the_sender_and_nobody_else() {
    let (proxy, upstream) = proxy(64);
    let (mut client, mut server) = through(&proxy, &upstream);
    client.set_write_timeout(Some(300 * MS)).unwrap();
    let mut sent = 0;
    while let Ok(len) = client.write(&[0; 1 << 16]) {
        sent += len as u64;
        assert!(sent < 256 << 20, "that is more than the kernel's buffers hold");
    }
    let (mut other_client, mut other_server) = through(&proxy, &upstream);
    other_client.write_all(b"x").and_then(|()| other_server.read_exact(&mut [0])).unwrap();
    drop(client);
    assert_eq!(io::copy(&mut server, &mut io::sink()).unwrap(), sent);
}

#[test]
fn a_reset_is_passed_on_and_leaves_nothing_open() {
    let (proxy, upstream) = proxy(64);
    let (first, second) = (through(&proxy, &upstream), through(&proxy, &upstream));
    for (mut quitter, mut other) in [first, (second.1, second.0)] {
        quitter.write_all(b"x").and_then(|()| other.read_exact(&mut [0])).unwrap();
        let before = proxy.open_descriptors();
        reset(quitter);
        assert_eq!(other.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        eventually(|| proxy.open_descriptors() <= before - 2);
    }
}

#[test]
fn it_recovers_from_a_full_descriptor_table() {
    let (mut proxy, upstream) = proxy(16);
    thread::spawn(move || {
        for stream in upstream.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    let mut last = proxy.connect_after_exhaustion();
    last.write_all(b"hello\n").unwrap();
    assert_eq!(first_line(last), "hello");
}
