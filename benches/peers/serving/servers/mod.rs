//! Each service four times: on one thread, and in each runtime's own idiom.

mod bare;
mod on_coloop;
mod on_may;
mod on_tokio;

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use socket2::Socket;

use super::{Service, http};

pub const SMALL_BUFFER: usize = 1024;
pub const LARGE_BUFFER: usize = 64 << 10;

/// The socket is bound, and listens unless it is UDP's.
pub type Server = fn(Service, Socket) -> io::Result<()>;

pub const SERVERS: [(&str, Server); 4] = [
    ("coloop", on_coloop::serve),
    ("epoll", bare::serve),
    ("tokio", on_tokio::serve),
    ("may", on_may::serve),
];

/// A proxy forwards to its own port on another loopback address, where the client listens.
pub fn upstream_of(proxy: SocketAddr) -> SocketAddr {
    ([127, 0, 0, 2], proxy.port()).into()
}

fn echo(mut stream: impl Read + Write, buffer: &mut [u8]) -> io::Result<()> {
    loop {
        match stream.read(buffer)? {
            0 => return Ok(()),
            len => stream.write_all(&buffer[..len])?,
        }
    }
}

fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; LARGE_BUFFER];
    while let len @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..len])?;
    }
    Ok(())
}

fn answer_http(mut stream: impl Read + Write) -> io::Result<()> {
    let mut connection = http::Connection::new();
    while let len @ 1.. = stream.read(connection.room())? {
        connection.receive(len, true);
        stream.write_all(&connection.output)?;
        connection.output.clear();
    }
    Ok(())
}
