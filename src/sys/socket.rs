//! The system calls of the hot path. They never block and never raise `SIGPIPE`.
//!
//! They go through rustix, which inlines the call itself. The kernel leaves the processor unable
//! to predict returns, so each wrapper function around a system call costs a misprediction.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{BorrowedFd, RawFd};

pub(crate) use rustix::net::RecvFlags;
use rustix::net::addr::SocketAddrArg;
use rustix::net::{self, SendFlags, SocketAddrAny};

pub(crate) const NEVER_BLOCK: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

#[inline(always)]
pub(crate) fn receive(socket: RawFd, buffer: &mut [u8], flags: RecvFlags) -> io::Result<usize> {
    on_socket(socket, |socket| Ok(net::recv(socket, buffer, flags | RecvFlags::DONTWAIT)?.0))
}

#[inline(always)]
pub(crate) fn receive_from(
    socket: RawFd,
    buffer: &mut [u8],
    flags: RecvFlags,
) -> io::Result<(usize, Option<SocketAddrAny>)> {
    let received = on_socket(socket, |it| net::recvfrom(it, buffer, flags | RecvFlags::DONTWAIT));
    received.map(|(len, _, sender)| (len, sender))
}

#[inline(always)]
pub(crate) fn send(socket: RawFd, data: &[u8]) -> io::Result<usize> {
    on_socket(socket, |socket| net::send(socket, data, NEVER_BLOCK))
}

#[inline(always)]
pub(crate) fn send_to(socket: RawFd, data: &[u8], to: &impl SocketAddrArg) -> io::Result<usize> {
    on_socket(socket, |socket| net::sendto(socket, data, NEVER_BLOCK, to))
}

/// Callers keep the number of their socket because std's `as_fd` is not inlined.
#[inline(always)]
fn on_socket<R>(
    socket: RawFd,
    call: impl FnOnce(BorrowedFd<'_>) -> rustix::io::Result<R>,
) -> io::Result<R> {
    // SAFETY: the caller's socket is open, and the borrow ends with the call.
    Ok(call(unsafe { BorrowedFd::borrow_raw(socket) })?)
}
