//! The two system calls of the hot path. They never block and never raise `SIGPIPE`.
//!
//! They bypass libc's wrappers, which in a program with threads spend two atomic operations on
//! being cancellation points.
#![allow(unsafe_code)]

use std::os::fd::RawFd;
use std::ptr;

use nix::errno::Errno;
use nix::sys::socket::MsgFlags;

pub(crate) const RECEIVE: MsgFlags = MsgFlags::MSG_DONTWAIT;
pub(crate) const SEND: MsgFlags = MsgFlags::MSG_DONTWAIT.union(MsgFlags::MSG_NOSIGNAL);

#[inline(always)]
pub(crate) fn receive(socket: RawFd, buffer: &mut [u8], flags: MsgFlags) -> nix::Result<usize> {
    // SAFETY: the buffer is writable for its length.
    unsafe {
        transfer(libc::SYS_recvfrom, socket, buffer.as_mut_ptr(), buffer.len(), RECEIVE | flags)
    }
}

#[inline(always)]
pub(crate) fn send(socket: RawFd, data: &[u8]) -> nix::Result<usize> {
    // SAFETY: the data is readable for its length.
    unsafe { transfer(libc::SYS_sendto, socket, data.as_ptr(), data.len(), SEND) }
}

/// # Safety
///
/// `call` must be `recvfrom` or `sendto`, and `len` bytes at `buffer` must be valid for it.
#[inline(always)]
unsafe fn transfer(
    call: libc::c_long,
    socket: RawFd,
    buffer: *const u8,
    len: usize,
    flags: MsgFlags,
) -> nix::Result<usize> {
    let (fd, flags) = (libc::c_long::from(socket), libc::c_long::from(flags.bits()));
    // SAFETY: the caller's promise. Both calls take a null address.
    let len = unsafe { libc::syscall(call, fd, buffer, len, flags, ptr::null::<u8>(), 0_usize) };
    Errno::result(len).map(|len| len as usize)
}
