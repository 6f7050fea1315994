//! The load: one message under way on each connection, from a client that costs as little as it
//! can, so that the server sets the rate.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};
use std::{hint, thread};

use socket2::{SockAddr, Socket};

use super::servers::upstream_of;
use super::{Load, Pattern, Service, http};
use crate::Result;

pub const HTTP_REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
const PAUSE: Duration = Duration::from_micros(20);
/// A minute of pauses.
const MOST_TRIES: usize = 3_000_000;

/// For each number on standard input, makes that many requests and prints their rate a second.
pub fn load(load: Load, port: u16) -> Result {
    let mut client = Client::new(load, port)?;
    let mut links: Vec<Link> = Vec::new();
    for line in io::stdin().lines() {
        let passes = line?.parse::<usize>()?.div_ceil(load.connections);
        let start = Instant::now();
        // Nothing is under way before or after, so all of the server's work is timed.
        while links.len() < load.connections {
            links.push(client.connect()?);
        }
        if load.pattern == Pattern::Stream {
            (0..passes).try_for_each(|_| client.stream(&links))?;
        } else {
            links.iter().try_for_each(|link| client.send(link))?;
            for _ in 1..passes {
                for link in &mut links {
                    client.receive(link)?;
                    if load.pattern == Pattern::Churn {
                        *link = client.connect()?;
                    }
                    client.send(link)?;
                }
            }
            links.iter().try_for_each(|link| client.receive(link))?;
        }
        println!("{}", (passes * links.len()) as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}

struct Link {
    socket: Socket,
    /// Where a proxy delivers.
    far_end: Option<Socket>,
}

impl Link {
    fn reader(&self) -> &Socket {
        self.far_end.as_ref().unwrap_or(&self.socket)
    }
}

struct Client {
    load: Load,
    server: SockAddr,
    upstream: Option<TcpListener>,
    request: Vec<u8>,
    answer: Vec<u8>,
    buffer: Vec<u8>,
}

impl Client {
    fn new(load: Load, port: u16) -> io::Result<Self> {
        let (request, answer) = match (load.service, load.pattern) {
            (Service::Http, _) => (HTTP_REQUEST.into(), answer_to(HTTP_REQUEST)),
            (_, Pattern::Stream) => (vec![b'x'; 1 << 20], Vec::new()),
            _ => (vec![b'x'; 64], vec![b'x'; 64]),
        };
        let upstream = upstream_of(SocketAddr::from(([127, 0, 0, 1], port)));
        let upstream = (load.service == Service::Proxy).then(|| TcpListener::bind(upstream));
        let (server, buffer) = (load.service.address(port), vec![0; 256 << 10]);
        Ok(Self { load, server, upstream: upstream.transpose()?, request, answer, buffer })
    }

    fn connect(&self) -> io::Result<Link> {
        let prepare = |socket: Socket| {
            // Leaves no TIME_WAIT behind to use up the ports.
            socket.set_linger(Some(Duration::ZERO))?;
            socket.set_nonblocking(true).map(|()| socket)
        };
        let socket = self.load.service.open()?;
        socket.connect(&self.server)?;
        let far_end = self.upstream.as_ref().map(|it| prepare(it.accept()?.0.into()));
        Ok(Link { socket: prepare(socket)?, far_end: far_end.transpose()? })
    }

    fn send(&self, link: &Link) -> io::Result<()> {
        assert_eq!(link.socket.send(&self.request)?, self.request.len());
        Ok(())
    }

    fn receive(&mut self, link: &Link) -> io::Result<()> {
        for _ in 0..MOST_TRIES {
            match progress(link.reader().read(&mut self.buffer))? {
                0 => self.pause(),
                len => {
                    assert!(self.buffer[..len] == self.answer);
                    return Ok(());
                }
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Sends one large message on each link, and takes it back meanwhile.
    fn stream(&mut self, links: &[Link]) -> io::Result<()> {
        let (size, mut counts) = (self.request.len(), vec![(0, 0); links.len()]);
        for _ in 0..MOST_TRIES {
            let before = counts.clone();
            for (link, (sent, received)) in links.iter().zip(&mut counts) {
                if *sent < size {
                    *sent += progress(link.socket.send(&self.request[*sent..]))?;
                }
                // The kernel discards it, which costs the client less than the server's copy.
                let discard = rustix::net::RecvFlags::TRUNC;
                if *received < size {
                    let discarded = rustix::net::recv(link.reader(), &mut self.buffer[..], discard);
                    *received += progress(discarded.map(|it| it.1).map_err(io::Error::from))?;
                }
            }
            if counts.iter().all(|&(_, received)| received == size) {
                return Ok(());
            } else if counts == before {
                self.pause();
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Never sleeps: waking the client would cost the server more than the request does.
    fn pause(&self) {
        if self.load.shares_core {
            return thread::yield_now();
        }
        // Trying again at once would contend with the server for the socket's lock.
        let start = Instant::now();
        while start.elapsed() < PAUSE {
            hint::spin_loop();
        }
    }
}

fn progress(transferred: io::Result<usize>) -> io::Result<usize> {
    match transferred {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        transferred => transferred,
    }
}

fn answer_to(request: &[u8]) -> Vec<u8> {
    let mut connection = http::Connection::new();
    connection.room()[..request.len()].copy_from_slice(request);
    connection.receive(request.len(), true);
    connection.output
}
