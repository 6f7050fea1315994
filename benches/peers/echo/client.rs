//! The load: one message under way on each connection, from a client that costs as little as it
//! can, so that the server sets the rate.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use socket2::SockRef;

use crate::Result;

const MESSAGE: [u8; 64] = [b'x'; 64];

/// For each number on standard input, makes that many requests and prints their rate a second.
pub fn load(address: &str, connections: &str) -> Result {
    let connect = |_| -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address)?;
        // Leaves no TIME_WAIT behind to use up the ports.
        SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO))?;
        send(&stream)?;
        Ok(stream)
    };
    let streams =
        (0..connections.parse::<usize>()?).map(connect).collect::<io::Result<Vec<_>>>()?;
    let mut ring = streams.iter().cycle();
    let mut request = |count: usize| {
        ring.by_ref().take(count).try_for_each(|stream| receive(stream).and_then(|()| send(stream)))
    };
    for line in io::stdin().lines() {
        let count: usize = line?.parse()?;
        // Uses up the answers that arrived during the pause, and warms the caches.
        request(streams.len() * 2)?;
        let start = Instant::now();
        request(count)?;
        println!("{}", count as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}

fn send(mut stream: &TcpStream) -> io::Result<()> {
    stream.write_all(&MESSAGE)
}

fn receive(mut stream: &TcpStream) -> io::Result<()> {
    let mut answer = [0; MESSAGE.len()];
    stream.read_exact(&mut answer)?;
    assert_eq!(answer, MESSAGE);
    Ok(())
}
