//! `write`, `send` and their kin. Each is tried as a call on a socket, with `MSG_DONTWAIT`.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::RawFd;

use libc::{
    MSG_DONTWAIT, MSG_FASTOPEN, iovec, mmsghdr, msghdr, size_t, sockaddr, socklen_t, ssize_t,
};
use nix::errno::Errno;

use super::call::{Call, Outcome, counted, on_any_file};
use super::files;
use super::gate::is_open;
use super::message::{Buffers, buffer, capped};
use super::one_file::OneFile;
use super::query::{self, Purpose};
use super::retry::retry;

hooks! {
    fn write(fd: c_int, from: *const c_void, len: size_t) -> ssize_t {
        if may_wait_to_write(fd) => on_any_file(fd, |call| write_one(call, fd, from, len))
    }
    fn writev(fd: c_int, array: *const iovec, count: c_int) -> ssize_t {
        if may_wait_to_write(fd) && Buffers::new(array, count as usize).len() > 0
            => on_any_file(fd, |call| write_many(call, fd, Buffers::new(array, count as usize)))
    }
    fn send(fd: c_int, from: *const c_void, len: size_t, flags: c_int) -> ssize_t {
        if may_wait(flags) => on_any_file(fd, |call| send_all(call, fd, len, flags, |done, flags| {
            real::send(fd, from.wrapping_byte_add(done), len - done, flags)
        }))
    }
    fn sendto(
        fd: c_int, from: *const c_void, len: size_t, flags: c_int,
        to: *const sockaddr, to_len: socklen_t,
    ) -> ssize_t {
        if may_wait(flags) => on_any_file(fd, |call| send_all(call, fd, len, flags, |done, flags| {
            real::sendto(fd, from.wrapping_byte_add(done), len - done, flags, to, to_len)
        }))
    }
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t {
        if may_wait(flags) && !message.is_null()
            => on_any_file(fd, |call| send_message(call, fd, &*message, flags))
    }
    fn sendmmsg(fd: c_int, array: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int {
        if may_wait(flags) && !array.is_null()
            => on_any_file(fd, |call| send_many(call, fd, array, count, flags)) as c_int
    }
    fn eventfd_write(fd: c_int, value: u64) -> c_int {
        if is_open() => -c_int::from(write(fd, (&raw const value).cast(), 8) != 8)
    }
}

#[inline(always)]
fn may_wait(flags: c_int) -> bool {
    is_open() && flags & MSG_DONTWAIT == 0
}

/// Whoever writes to the standard output or error holds its lock.
#[inline(always)]
fn may_wait_to_write(fd: RawFd) -> bool {
    is_open() && !matches!(fd, libc::STDOUT_FILENO | libc::STDERR_FILENO)
}

/// # Safety
///
/// As for `write`.
#[inline(always)]
unsafe fn write_one(call: Call<'_>, fd: RawFd, from: *const c_void, len: usize) -> Outcome<usize> {
    let after = move |done| from.wrapping_byte_add(done);
    // SAFETY: the caller's promise.
    unsafe {
        let attempt = move |done, flags| real::send(fd, after(done), len - done, flags);
        files::socket_or_file(
            call,
            fd,
            Purpose::Write,
            Buffers::one(&buffer(from, len)),
            #[inline(always)]
            || send_all(call, fd, len, 0, attempt),
            move |done| real::write(fd, after(done), len - done),
        )
    }
}

/// # Safety
///
/// As for `writev`.
unsafe fn write_many(call: Call<'_>, fd: RawFd, buffers: Buffers<'_>) -> Outcome<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let attempt = |done, flags| buffers.with_message(done, |it| real::sendmsg(fd, &it, flags));
        let on_socket = || send_all(call, fd, buffers.len(), 0, attempt);
        let plain = |done| buffers.with_rest(done, |it, count| real::writev(fd, it, count));
        files::socket_or_file(call, fd, Purpose::Write, buffers, on_socket, plain)
    }
}

/// `attempt` sends what comes after so many of the `len` bytes, with the flags that it is given.
#[inline(always)]
fn send_all(
    call: Call<'_>,
    fd: RawFd,
    len: usize,
    mut flags: c_int,
    mut attempt: impl FnMut(usize, c_int) -> isize,
) -> Outcome<usize> {
    let mut socket = OneFile::begin(call, fd, Purpose::Write)?;
    let done = retry(
        &mut socket,
        #[inline(always)]
        || match counted(attempt(0, flags | MSG_DONTWAIT)) {
            // TCP Fast Open without a cookie has only begun to connect.
            Err(Errno::EINPROGRESS) if query::is_blocking(fd) => {
                flags &= !MSG_FASTOPEN;
                Err(Errno::EAGAIN)
            }
            outcome => outcome,
        },
    )?;
    Ok(if done < len { send_rest(&mut socket, done, len, flags, &mut attempt) } else { done })
}

/// A call that has sent anything raises no `SIGPIPE`.
#[cold]
fn send_rest(
    socket: &mut OneFile<'_>,
    done: usize,
    len: usize,
    flags: c_int,
    attempt: &mut dyn FnMut(usize, c_int) -> isize,
) -> usize {
    let flags = flags & !MSG_FASTOPEN | MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    socket.complete(done, capped(len), |done| counted(attempt(done, flags)))
}

/// The address and the control data go with the first byte.
///
/// # Safety
///
/// As for `sendmsg`.
unsafe fn attempt_message(fd: RawFd, message: &msghdr, done: usize, flags: c_int) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        match done {
            0 => real::sendmsg(fd, message, flags),
            _ => Buffers::of(message).with_message(done, |rest| real::sendmsg(fd, &rest, flags)),
        }
    }
}

/// # Safety
///
/// As for `sendmsg`.
unsafe fn send_message(
    call: Call<'_>,
    fd: RawFd,
    message: &msghdr,
    flags: c_int,
) -> Outcome<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let attempt = |done, flags| attempt_message(fd, message, done, flags);
        send_all(call, fd, Buffers::of(message).len(), flags, attempt)
    }
}

/// # Safety
///
/// As for `sendmmsg`, and `array` must not be null.
unsafe fn send_many(
    call: Call<'_>,
    fd: RawFd,
    array: *mut mmsghdr,
    count: c_uint,
    flags: c_int,
) -> Outcome<usize> {
    let (count, mut done) = (count.min(libc::UIO_MAXIOV as c_uint) as usize, 0);
    // SAFETY: the caller's promise.
    unsafe {
        loop {
            let (rest, left) = (array.add(done), (count - done) as c_uint);
            let sent = OneFile::begin(call, fd, Purpose::Write).and_then(|mut socket| {
                let attempt =
                    || counted(real::sendmmsg(fd, rest, left, flags | MSG_DONTWAIT) as isize);
                Ok((retry(&mut socket, attempt)?, socket))
            });
            let (more @ 1.., mut socket) = (match sent {
                Err(_) if done > 0 => return Ok(done),
                sent => sent?,
            }) else {
                return Ok(done);
            };
            done += more;
            // On a stream, the batch ends with the first message that did not fit.
            let mmsghdr { msg_hdr: last, msg_len } = &mut *array.add(done - 1);
            let (part, len) = (*msg_len as usize, Buffers::of(last).len());
            if part < len {
                let mut attempt = |done, flags| attempt_message(fd, last, done, flags);
                *msg_len = send_rest(&mut socket, part, len, flags, &mut attempt) as c_uint;
            }
            if done == count || (*msg_len as usize) < len {
                return Ok(done);
            }
        }
    }
}
