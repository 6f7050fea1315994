//! `read`, `recv` and their kin. Each is tried as a call on a socket, with `MSG_DONTWAIT`.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::RawFd;
use std::time::Instant;

use libc::{MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL};
use libc::{iovec, mmsghdr, msghdr, size_t, sockaddr, socklen_t, ssize_t, timespec};
use nix::errno::Errno;
use nix::sys::time::TimeSpec;

use super::call::{Call, Outcome, counted, on_any_file};
use super::gate::is_open;
use super::message::{Buffers, buffer, capped};
use super::one_file::OneFile;
use super::query::{self, Purpose};
use super::retry::retry;
use super::sleep::duration_of;
use super::trust::Trust;
use super::{changes, files};
use crate::sys::poll::Events;

hooks! {
    fn read(fd: c_int, to: *mut c_void, len: size_t) -> ssize_t {
        if is_open() && len > 0 => on_any_file(fd, |call| read_one(call, fd, to, len))
    }
    fn readv(fd: c_int, array: *const iovec, count: c_int) -> ssize_t {
        if is_open() && Buffers::new(array, count as usize).len() > 0
            => on_any_file(fd, |call| read_many(call, fd, Buffers::new(array, count as usize)))
    }
    fn recv(fd: c_int, to: *mut c_void, len: size_t, flags: c_int) -> ssize_t {
        if may_wait(flags) => on_any_file(fd, |call| receive(call, fd, len, flags, |done, flags| {
            real::recv(fd, to.wrapping_byte_add(done), len - done, flags)
        }))
    }
    fn recvfrom(
        fd: c_int, to: *mut c_void, len: size_t, flags: c_int,
        sender: *mut sockaddr, sender_len: *mut socklen_t,
    ) -> ssize_t {
        if may_wait(flags) => on_any_file(fd, |call| receive(call, fd, len, flags, |done, flags| {
            match done {
                0 => real::recvfrom(fd, to, len, flags, sender, sender_len),
                _ => real::recv(fd, to.wrapping_byte_add(done), len - done, flags),
            }
        }))
    }
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t {
        if may_wait(flags) && !message.is_null()
            => on_any_file(fd, |call| receive_message(call, fd, message, flags))
    }
    fn recvmmsg(fd: c_int, array: *mut mmsghdr, count: c_uint, flags: c_int, limit: *mut timespec)
        -> c_int
    {
        if may_wait(flags) && count > 0 && !array.is_null()
            && limit.as_ref().is_none_or(|it| duration_of(it).is_some())
            => on_any_file(fd, |call| receive_many(call, fd, array, count, flags, limit)) as c_int
    }
    fn eventfd_read(fd: c_int, value: *mut u64) -> c_int {
        if is_open() => -c_int::from(read(fd, value.cast(), 8) != 8)
    }

    // What `_FORTIFY_SOURCE` calls. If the buffer is too small, the real one reports that.
    fn __read_chk(fd: c_int, to: *mut c_void, len: size_t, room: size_t) -> ssize_t {
        if is_open() && len <= room => read(fd, to, len)
    }
    fn __recv_chk(fd: c_int, to: *mut c_void, len: size_t, room: size_t, flags: c_int) -> ssize_t {
        if is_open() && len <= room => recv(fd, to, len, flags)
    }
    fn __recvfrom_chk(
        fd: c_int, to: *mut c_void, len: size_t, room: size_t, flags: c_int,
        sender: *mut sockaddr, sender_len: *mut socklen_t,
    ) -> ssize_t {
        if is_open() && len <= room => recvfrom(fd, to, len, flags, sender, sender_len)
    }
}

#[inline(always)]
fn may_wait(flags: c_int) -> bool {
    is_open() && flags & (MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0
}

/// # Safety
///
/// As for `read`.
#[inline(always)]
unsafe fn read_one(call: Call<'_>, fd: RawFd, to: *mut c_void, len: usize) -> Outcome<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let attempt =
            move |done, flags| real::recv(fd, to.wrapping_byte_add(done), len - done, flags);
        files::socket_or_file(
            call,
            fd,
            Purpose::Read,
            Buffers::one(&buffer(to, len)),
            #[inline(always)]
            || receive(call, fd, len, 0, attempt),
            move |_| real::read(fd, to, len),
        )
    }
}

/// # Safety
///
/// As for `readv`.
unsafe fn read_many(call: Call<'_>, fd: RawFd, buffers: Buffers<'_>) -> Outcome<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let attempt =
            |done, flags| buffers.with_message(done, |mut it| real::recvmsg(fd, &mut it, flags));
        let on_socket = || receive(call, fd, buffers.len(), 0, attempt);
        let plain = |_| buffers.with_rest(0, |array, count| real::readv(fd, array, count));
        files::socket_or_file(call, fd, Purpose::Read, buffers, on_socket, plain)
    }
}

/// `attempt` receives what comes after so many of the `len` bytes, with the flags that it is given.
#[inline(always)]
fn receive(
    call: Call<'_>,
    fd: RawFd,
    len: usize,
    flags: c_int,
    mut attempt: impl FnMut(usize, c_int) -> isize,
) -> Outcome<usize> {
    let mut socket = OneFile::begin(call, fd, Purpose::Read)?;
    socket.trust = Trust::recall(fd, flags & !(MSG_WAITALL | libc::MSG_NOSIGNAL) == 0 && len > 0);
    let mut has_failed = false;
    let done = retry(
        &mut socket,
        #[inline(always)]
        || match counted(attempt(0, flags | MSG_DONTWAIT)) {
            // After `shutdown`, only a blocking call on a datagram socket reports the end.
            // It cannot block any more.
            Err(Errno::EAGAIN)
                if std::mem::replace(&mut has_failed, true) && query::is_read_shut(fd) =>
            {
                counted(attempt(0, flags))
            }
            outcome => outcome,
        },
    )?;
    if done < len && done > 0 {
        socket.trust.take().inspect(Trust::note_short_read);
        if flags & MSG_WAITALL != 0 || changes::uses_low_water() {
            return Ok(receive_more(&mut socket, done, capped(len), flags, &mut attempt));
        }
    }
    Ok(done)
}

#[cold]
fn receive_more(
    socket: &mut OneFile<'_>,
    mut done: usize,
    len: usize,
    flags: c_int,
    attempt: &mut dyn FnMut(usize, c_int) -> isize,
) -> usize {
    let fd = socket.fd;
    let mut attempt = |done| counted(attempt(done, flags | MSG_DONTWAIT));
    let wanted = match flags & MSG_WAITALL {
        0 => len.min(query::number(fd, libc::SO_RCVLOWAT).unwrap_or(1) as usize),
        _ => len,
    };
    if done >= wanted || !query::is_stream(fd) {
        return done;
    }
    if flags & MSG_PEEK == 0 {
        return socket.complete(done, wanted, attempt);
    }
    if !query::is_unix(fd) {
        _ = retry(socket, || {
            let is_all = query::is_read_shut(fd);
            done = attempt(0)?;
            (is_all || done >= wanted).then_some(()).ok_or(Errno::EAGAIN)
        });
    }
    done
}

/// # Safety
///
/// As for `recvmsg`, and `message` must not be null.
unsafe fn receive_message(
    call: Call<'_>,
    fd: RawFd,
    message: *mut msghdr,
    flags: c_int,
) -> Outcome<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let msghdr { msg_control, msg_controllen, .. } = *message;
        let buffers = Buffers::of(&*message);
        receive(call, fd, buffers.len(), flags, |done, flags| match done {
            0 => real::recvmsg(fd, message, flags),
            _ if ends_a_read(&*message) => 0,
            _ => buffers.with_message(done, |rest| {
                let mut rest = msghdr { msg_control, msg_controllen, ..rest };
                let result = real::recvmsg(fd, &mut rest, flags);
                if result > 0 {
                    (*message).msg_flags |= rest.msg_flags;
                }
                if result > 0 && rest.msg_controllen > 0 {
                    (*message).msg_controllen = rest.msg_controllen;
                }
                result
            }),
        })
    }
}

/// Whether descriptors have come with `message`, at which even `MSG_WAITALL` stops.
///
/// # Safety
///
/// The kernel must have filled it.
unsafe fn ends_a_read(message: &msghdr) -> bool {
    // SAFETY: the caller's promise.
    let mut headers =
        std::iter::successors(unsafe { libc::CMSG_FIRSTHDR(message).as_ref() }, |it| {
            // SAFETY: likewise.
            unsafe { libc::CMSG_NXTHDR(message, *it).as_ref() }
        });
    message.msg_flags & libc::MSG_CTRUNC != 0
        || headers.any(|it| (it.cmsg_level, it.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS))
}

/// As the kernel does, this looks at `limit` only when a message has come.
///
/// # Safety
///
/// As for `recvmmsg`, and `array` must not be null.
unsafe fn receive_many(
    call: Call<'_>,
    fd: RawFd,
    array: *mut mmsghdr,
    count: c_uint,
    flags: c_int,
    limit: *mut timespec,
) -> Outcome<usize> {
    let (wants_all, flags) = (flags & libc::MSG_WAITFORONE == 0, flags & !libc::MSG_WAITFORONE);
    // After a message, an error is left for the next call.
    let has_error = || query::events(fd, Events::empty()).contains(Events::ERR);
    // SAFETY: the caller's promise.
    unsafe {
        let (start, time) = (Instant::now(), limit.as_ref().and_then(duration_of));
        let mut done = 0;
        while done < count {
            if done > 0 && (wait_for_input(call, fd).is_err() || has_error()) {
                break;
            }
            let next = array.add(done as usize);
            match receive_message(call, fd, &raw mut (*next).msg_hdr, flags) {
                Ok(len) => (*next).msg_len = len as c_uint,
                Err(errno) if done == 0 => return Err(errno),
                Err(_) => break,
            }
            done += 1;
            let left = time.map(|time| time.saturating_sub(start.elapsed()));
            left.inspect(|&left| *limit = *TimeSpec::from(left).as_ref());
            if left.is_some_and(|left| left.is_zero()) {
                break;
            }
            if done < count && !(wants_all && flags & MSG_WAITALL != 0) && !has_error() {
                let at_hand =
                    real::recvmmsg(fd, next.add(1), count - done, flags | MSG_DONTWAIT, limit);
                done += at_hand.max(0) as c_uint;
            }
            if !wants_all {
                break;
            }
        }
        Ok(done as usize)
    }
}

fn wait_for_input(call: Call<'_>, fd: RawFd) -> Outcome<()> {
    let look = || query::is_ready(fd, Events::IN).then_some(()).ok_or(Errno::EAGAIN);
    retry(&mut OneFile::begin(call, fd, Purpose::Read)?, look)
}
