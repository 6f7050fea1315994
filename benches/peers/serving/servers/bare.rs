//! The kernel's limit, as C would write it. It is right only for these clients: it takes a short
//! read to have drained a socket, and a small answer to fit.

use std::io;
use std::net::{TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketFlags, accept_with, recv, send};
use socket2::{SockRef, Socket};

use super::{LARGE_BUFFER, SMALL_BUFFER, Service, http, upstream_of};

const NO_FLAGS: RecvFlags = RecvFlags::empty();

pub fn serve(service: Service, socket: Socket) -> io::Result<()> {
    let mut buffer = [0; SMALL_BUFFER];
    let (input, both) = (EpollFlags::EPOLLIN, EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT);
    let alone = |stream| Ok(vec![stream]);
    match service {
        // One buffer for all connections.
        Service::Echo | Service::Unix => each_edge(socket, input, alone, |(), streams, _| {
            let len = recv(&streams[0], &mut buffer, NO_FLAGS)?.0;
            answer(&streams[0], len, &buffer[..len])
        }),
        Service::Http => each_edge(socket, input, alone, |state: &mut Option<_>, streams, _| {
            let connection = state.get_or_insert_with(|| Box::new(http::Connection::new()));
            let len = recv(&streams[0], connection.room(), NO_FLAGS)?.0;
            connection.output.clear();
            connection.receive(len, true);
            answer(&streams[0], len, &connection.output)
        }),
        Service::Stream => each_edge(socket, both, alone, |relay: &mut Relay, streams, _| {
            relay.advance(&streams[0], &streams[0])
        }),
        // The client's data only flows one way.
        Service::Proxy => each_edge(socket, both, with_upstream, |relay: &mut Relay, it, side| {
            if side == 1 && relay.sent == relay.filled {
                Ok(())
            } else {
                relay.advance(&it[0], &it[1])
            }
        }),
        // One socket needs no epoll.
        Service::Udp => {
            let socket = UdpSocket::from(socket);
            loop {
                if let Ok((len, sender)) = socket.recv_from(&mut buffer) {
                    socket.send_to(&buffer[..len], sender)?;
                }
            }
        }
    }
}

fn answer(stream: &OwnedFd, received: usize, answer: &[u8]) -> Result<(), Errno> {
    if received == 0 {
        Err(Errno::PIPE)
    } else {
        send(stream, answer, SendFlags::NOSIGNAL).map(drop)
    }
}

fn with_upstream(client: OwnedFd) -> io::Result<Vec<OwnedFd>> {
    let address = SockRef::from(&client).local_addr()?.as_socket().expect("it is TCP");
    let server = TcpStream::connect(upstream_of(address))?;
    server.set_nodelay(true)?;
    server.set_nonblocking(true)?;
    Ok(vec![client, server.into()])
}

struct Relay {
    buffer: Vec<u8>,
    filled: usize,
    sent: usize,
}

impl Default for Relay {
    fn default() -> Self {
        Self { buffer: vec![0; LARGE_BUFFER], filled: 0, sent: 0 }
    }
}

impl Relay {
    fn advance(&mut self, from: &OwnedFd, to: &OwnedFd) -> Result<(), Errno> {
        let mut is_drained = false;
        loop {
            while self.sent < self.filled {
                self.sent += send(to, &self.buffer[self.sent..self.filled], SendFlags::NOSIGNAL)?;
            }
            if is_drained {
                return Ok(());
            }
            (self.filled, self.sent) = (recv(from, &mut self.buffer[..], NO_FLAGS)?.0, 0);
            is_drained = self.filled < LARGE_BUFFER;
            if self.filled == 0 {
                return Err(Errno::PIPE);
            }
        }
    }
}

/// Calls `on_edge` with a connection's state, its sockets, and which of them has had an edge. Any
/// error but `EAGAIN` closes the connection.
fn each_edge<S: Default>(
    listener: Socket,
    interest: EpollFlags,
    sockets_for: impl Fn(OwnedFd) -> io::Result<Vec<OwnedFd>>,
    mut on_edge: impl FnMut(&mut S, &[OwnedFd], usize) -> Result<(), Errno>,
) -> io::Result<()> {
    const LISTENER: u64 = u64::MAX;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    listener.set_nonblocking(true)?;
    epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, LISTENER))?;
    let mut connections: Vec<Option<(S, Vec<OwnedFd>)>> = Vec::new();
    // Faster than larger batches, at 10,000 connections.
    let mut events = [EpollEvent::empty(); 64];
    loop {
        let count = epoll.wait(&mut events, EpollTimeout::NONE).unwrap_or(0);
        for token in events[..count].iter().map(EpollEvent::data) {
            while token == LISTENER
                && let Ok(stream) = accept_with(&listener, SocketFlags::NONBLOCK)
            {
                let (index, sockets) = (stream.as_raw_fd() as usize, sockets_for(stream)?);
                for (token, socket) in (2 * index as u64..).zip(&sockets) {
                    epoll.add(socket, EpollEvent::new(interest | EpollFlags::EPOLLET, token))?;
                }
                connections.resize_with(connections.len().max(index + 1), || None);
                connections[index] = Some((S::default(), sockets));
            }
            if let Some(connection) = connections.get_mut(token as usize / 2) {
                connection.take_if(|(state, sockets)| {
                    !matches!(
                        on_edge(state, sockets, token as usize % 2),
                        Ok(()) | Err(Errno::AGAIN)
                    )
                });
            }
        }
    }
}
