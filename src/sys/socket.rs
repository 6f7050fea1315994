//! The two system calls of the hot path. They never block and never raise `SIGPIPE`.
//!
//! They go through rustix, which inlines the call itself. The kernel leaves the processor unable
//! to predict returns, so each wrapper function around a system call costs a misprediction.
#![allow(unsafe_code)]

use std::os::fd::{BorrowedFd, RawFd};

use nix::errno::Errno;
pub(crate) use rustix::net::RecvFlags;
use rustix::net::{self, SendFlags};

#[inline(always)]
pub(crate) fn receive(socket: RawFd, buffer: &mut [u8], flags: RecvFlags) -> nix::Result<usize> {
    on_socket(socket, |socket| Ok(net::recv(socket, buffer, flags | RecvFlags::DONTWAIT)?.0))
}

#[inline(always)]
pub(crate) fn send(socket: RawFd, data: &[u8]) -> nix::Result<usize> {
    on_socket(socket, |socket| net::send(socket, data, SendFlags::DONTWAIT | SendFlags::NOSIGNAL))
}

/// Callers keep the number of their socket because std's `as_fd` is not inlined.
#[inline(always)]
fn on_socket(
    socket: RawFd,
    call: impl FnOnce(BorrowedFd<'_>) -> rustix::io::Result<usize>,
) -> nix::Result<usize> {
    // SAFETY: the caller's socket is open, and the borrow ends with the call.
    call(unsafe { BorrowedFd::borrow_raw(socket) })
        .map_err(|errno| Errno::from_raw(errno.raw_os_error()))
}
