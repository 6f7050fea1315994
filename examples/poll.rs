//! Several connects under one `co_poll` timeout, in a coroutine driven by hand, as in libco.
//!
//! ```text
//! cargo run --example poll
//! ```

use std::error::Error;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use coloop::{Events, PollFd, co_create, co_eventloop, co_poll, co_resume};
use socket2::{Domain, Socket, Type};

const TIMEOUT: Duration = Duration::from_millis(300);

fn main() -> Result<(), Box<dyn Error>> {
    // Three local servers: one accepts, one does not listen, and one's backlog is full.
    let (open, closed, full) = (bound()?, bound()?, bound()?);
    open.0.listen(8)?;
    full.0.listen(0)?;
    let _fills_the_backlog = TcpStream::connect(full.1)?;
    let targets = [("open", open.1), ("closed", closed.1), ("full", full.1)];

    let coroutine = co_create(move || connect_to_all(&targets).expect("cannot connect"))?;
    co_resume(&coroutine)?;

    let mut ticks = 0;
    co_eventloop(|| {
        ticks += 1;
        if coroutine.status().has_ended() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    println!("the loop ticked {ticks} times meanwhile");
    Ok(())
}

fn bound() -> io::Result<(Socket, SocketAddr)> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
    let address = socket.local_addr()?.as_socket().expect("an IP socket has an IP address");
    Ok((socket, address))
}

fn connect_to_all(targets: &[(&'static str, SocketAddr)]) -> io::Result<()> {
    let mut pending = Vec::new();
    for &(name, address) in targets {
        let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => {
                println!("{name}: {error}")
            }
            _ => pending.push((name, socket)),
        }
    }

    let deadline = Instant::now() + TIMEOUT;
    let mut fds: Vec<_> =
        pending.iter().map(|(_, socket)| PollFd::new(socket, Events::OUT)).collect();
    while fds.iter().any(|entry| entry.fd >= 0)
        && co_poll(&mut fds, Some(deadline - Instant::now()))? > 0
    {
        for (entry, (name, socket)) in fds.iter_mut().zip(&pending) {
            if !entry.revents.is_empty() {
                match socket.take_error()? {
                    Some(error) => println!("{name}: {error}"),
                    None => println!("{name}: connected"),
                }
                // `co_poll` skips a negative descriptor.
                entry.fd = -1;
            }
        }
    }
    for (_, (name, _)) in fds.iter().zip(&pending).filter(|(entry, _)| entry.fd >= 0) {
        println!("{name}: no answer within {TIMEOUT:?}");
    }
    Ok(())
}
