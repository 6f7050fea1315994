//! The same echo server four times, each on one thread and in its runtime's own idiom.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::measure::{on_may, on_tokio, spawn_on_may};

const BUFFER: usize = 1024;

pub type Server = fn(TcpListener) -> io::Result<()>;

pub const SERVERS: [(&str, Server); 4] =
    [("coloop", coloop), ("epoll", bare_epoll), ("tokio", tokio), ("may", may)];

fn echo(mut stream: impl Read + Write) -> io::Result<()> {
    let mut buffer = [0; BUFFER];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            len => stream.write_all(&buffer[..len])?,
        }
    }
}

fn coloop(listener: TcpListener) -> io::Result<()> {
    coloop::run(|| {
        let listener = coloop::net::TcpListener::from_std(listener)?;
        loop {
            let (stream, _) = listener.accept()?;
            coloop::spawn(move || echo(stream));
        }
    })
}

fn may(listener: TcpListener) -> io::Result<()> {
    use std::os::fd::{FromRawFd, IntoRawFd};
    on_may(move || {
        // SAFETY: `into_raw_fd` gives up the descriptor.
        let listener = unsafe { may::net::TcpListener::from_raw_fd(listener.into_raw_fd()) };
        loop {
            let (stream, _) = listener.accept()?;
            spawn_on_may(move || echo(stream));
        }
    })
}

fn tokio(listener: TcpListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    on_tokio(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let (mut stream, _) = listener.accept().await?;
            tokio::spawn(async move {
                let mut buffer = [0; BUFFER];
                loop {
                    match stream.read(&mut buffer).await? {
                        0 => return io::Result::Ok(()),
                        len => stream.write_all(&buffer[..len]).await?,
                    }
                }
            });
        }
    })
}

/// The kernel's limit, as C would write it: one receive and one send for each edge, and a single
/// buffer. It is right only for this client, which has one small message under way at a time.
fn bare_epoll(listener: TcpListener) -> io::Result<()> {
    const LISTENER: u64 = u64::MAX;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
    let mut streams: Vec<Option<TcpStream>> = Vec::new();
    // Faster than larger batches, at 10,000 connections.
    let mut events = [EpollEvent::empty(); 64];
    let mut buffer = [0; BUFFER];
    loop {
        let count = match epoll.wait(&mut events, EpollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        for event in &events[..count] {
            if event.data() == LISTENER {
                let (stream, _) = listener.accept()?;
                let index = stream.as_raw_fd() as usize;
                let edges = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
                stream.set_nonblocking(true)?;
                epoll.add(&stream, EpollEvent::new(edges, index as u64))?;
                streams.resize_with(streams.len().max(index + 1), || None);
                streams[index] = Some(stream);
                continue;
            }
            let (fd, buffer) = (event.data() as RawFd, buffer.as_mut_ptr().cast());
            // SAFETY: both calls stay within the buffer. A failed send shows in the next receive.
            match Errno::result(unsafe { libc::recv(fd, buffer, BUFFER, 0) }) {
                Err(Errno::EAGAIN) => {}
                Ok(0) | Err(_) => streams[fd as usize] = None,
                // SAFETY: as above.
                Ok(len) => _ = unsafe { libc::send(fd, buffer, len as usize, libc::MSG_NOSIGNAL) },
            }
        }
    }
}
