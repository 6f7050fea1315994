//! The load: one message under way on each connection, from a client that costs as little as it
//! can, so that the server sets the rate.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use socket2::SockRef;

use crate::Result;

const MESSAGE: [u8; 64] = [b'x'; 64];
const PAUSE: Duration = Duration::from_micros(20);
/// A minute of pauses.
const MOST_TRIES: usize = 3_000_000;

/// For each number on standard input, makes that many requests and prints their rate a second.
pub fn load(address: &str, connections: &str) -> Result {
    let connect = |_| -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address)?;
        // Leaves no TIME_WAIT behind to use up the ports.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        stream.set_nonblocking(true)?;
        Ok(stream)
    };
    let streams =
        (0..connections.parse::<usize>()?).map(connect).collect::<io::Result<Vec<_>>>()?;
    for line in io::stdin().lines() {
        let passes = line?.parse::<usize>()?.div_ceil(streams.len());
        let start = Instant::now();
        // Nothing is under way before or after, so all of the server's work is timed.
        streams.iter().try_for_each(send)?;
        for _ in 1..passes {
            streams.iter().try_for_each(|stream| receive(stream).and_then(|()| send(stream)))?;
        }
        streams.iter().try_for_each(receive)?;
        println!("{}", (passes * streams.len()) as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}

fn send(mut stream: &TcpStream) -> io::Result<()> {
    stream.write_all(&MESSAGE)
}

/// Never sleeps: waking the client would cost the server's core more than the request does.
fn receive(mut stream: &TcpStream) -> io::Result<()> {
    let mut answer = [0; MESSAGE.len()];
    for _ in 0..MOST_TRIES {
        match stream.read(&mut answer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                // Trying again at once would contend with the server for the socket's lock.
                let start = Instant::now();
                while start.elapsed() < PAUSE {}
            }
            result => {
                assert_eq!(answer[..result?], MESSAGE);
                return Ok(());
            }
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}
