//! Connecting, to one address or to the first of several that answers.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use crate::event_loop::{Cost, begin_operation, co_poll, time_left};
use crate::net::address::no_address;
use crate::net::socket::open;
use crate::sys::poll::{Events, PollFd};

/// What RFC 8305 recommends between two attempts.
const HEAD_START: Duration = Duration::from_millis(250);

/// Starts to connect, or on a later call says how that is going.
pub(super) fn attempt(socket: &impl AsFd, address: SocketAddr) -> io::Result<()> {
    match rustix::net::connect(socket, &address) {
        Err(Errno::INPROGRESS | Errno::ALREADY) => Err(io::ErrorKind::WouldBlock.into()),
        result => Ok(result?),
    }
}

#[track_caller]
pub(super) fn first_of(addresses: &[SocketAddr]) -> io::Result<Socket> {
    begin_operation(Cost::SystemCall)?;
    let (mut untried, mut last_error) = (addresses.iter(), no_address());
    let mut under_way: Vec<(Socket, SocketAddr)> = Vec::new();
    loop {
        let mut has_failed = false;
        if let Some(&address) = untried.next() {
            match open(Domain::for_address(address), Type::STREAM) {
                Ok(socket) => under_way.push((socket, address)),
                Err(error) => (last_error, has_failed) = (error, true),
            }
        }
        let mut index = 0;
        while let Some((socket, address)) = under_way.get(index) {
            match attempt(socket, *address) {
                Ok(()) => return Ok(under_way.swap_remove(index).0),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => index += 1,
                Err(error) => {
                    under_way.remove(index);
                    (last_error, has_failed) = (error, true);
                }
            }
        }
        match (untried.len(), under_way.is_empty()) {
            (0, true) => return Err(last_error),
            (1.., _) if has_failed => {}
            (left, _) => wait_for_any(&under_way, (left > 0).then(|| head_start(left)))?,
        }
    }
}

/// For the attempt that has `others` still to come after it.
fn head_start(others: usize) -> Duration {
    time_left().map_or(HEAD_START, |left| HEAD_START.min(left.div_f64(others as f64 + 1.0)))
}

#[track_caller]
fn wait_for_any(under_way: &[(Socket, SocketAddr)], patience: Option<Duration>) -> io::Result<()> {
    let mut fds: Vec<_> = under_way.iter().map(|(it, _)| PollFd::new(it, Events::OUT)).collect();
    co_poll(&mut fds, patience).map(drop)
}
