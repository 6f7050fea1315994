//! `connect` and `accept`.

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, RawFd};

use libc::{SOCK_CLOEXEC, SOCK_NONBLOCK, sockaddr, socklen_t};
use nix::errno::Errno;

use super::call::{Call, Outcome, counted, on_any_file};
use super::fuse::with_fuse;
use super::gate::is_open;
use super::one_file::OneFile;
use super::query::{self, Purpose};
use super::retry::retry;
use crate::sys::poll::Events;

hooks! {
    fn connect(fd: c_int, to: *const sockaddr, len: socklen_t) -> c_int {
        if is_open() && may_wait_to_connect(fd)
            => on_any_file(fd, |call| connect_by(call, fd, || real::connect(fd, to, len))) as c_int
    }
    fn accept(fd: c_int, peer: *mut sockaddr, len: *mut socklen_t) -> c_int {
        if is_open() => accept4(fd, peer, len, 0)
    }
    fn accept4(fd: c_int, peer: *mut sockaddr, len: *mut socklen_t, flags: c_int) -> c_int {
        if is_open() && flags & !(SOCK_CLOEXEC | SOCK_NONBLOCK) == 0 && query::is_blocking(fd) => {
            let accept = || real::accept4(fd, peer, len, flags);
            on_any_file(fd, |call| accept_by(call, fd, accept)) as c_int
        }
    }
}

fn may_wait_to_connect(fd: RawFd) -> bool {
    query::is_blocking(fd)
        && matches!(
            query::number(fd, libc::SO_TYPE),
            Some(libc::SOCK_STREAM | libc::SOCK_SEQPACKET)
        )
}

/// Calling `connect` again collects the result, and leaves the socket as a blocking call would.
fn connect_by(call: Call<'_>, fd: RawFd, connect: impl Fn() -> c_int) -> Outcome<usize> {
    let (mut socket, mut first_refusal) = (OneFile::begin(call, fd, Purpose::Connect)?, None);
    let outcome = retry(&mut socket, || match without_blocking(fd, &connect) {
        Err(errno @ (Errno::EINPROGRESS | Errno::EALREADY)) => {
            first_refusal.get_or_insert(errno);
            Err(Errno::EAGAIN)
        }
        // Only there does it mean a full backlog.
        Err(Errno::EAGAIN) if query::is_unix(fd) => Err(Errno::EAGAIN),
        outcome => Ok(outcome),
    });
    outcome.map_err(|errno| first_refusal.filter(|_| errno == Errno::EAGAIN).unwrap_or(errno))?
}

/// Nobody can use such a socket before it is connected, so nobody is disturbed.
fn without_blocking(fd: RawFd, connect: impl Fn() -> c_int) -> Outcome<usize> {
    // SAFETY: the kernel checks the number. Not the hook of `ioctl`, which would count a change.
    let set = |is_on| rustix::io::ioctl_fionbio(unsafe { BorrowedFd::borrow_raw(fd) }, is_on);
    set(true).map_err(|errno| Errno::from_raw(errno.raw_os_error()))?;
    let outcome = counted(connect() as isize);
    _ = set(false);
    outcome
}

fn accept_by(call: Call<'_>, fd: RawFd, accept: impl Fn() -> c_int) -> Outcome<usize> {
    // On anything but a listener the call fails at once.
    let is_due =
        || query::is_ready(fd, Events::IN) || query::number(fd, libc::SO_ACCEPTCONN) != Some(1);
    retry(&mut OneFile::begin(call, fd, Purpose::Accept)?, || match is_due() {
        true => with_fuse(|| counted(accept() as isize)),
        false => Err(Errno::EAGAIN),
    })
}
