//! Noticing the calls that outdate what is remembered of a descriptor, on any thread and with hooks
//! on or off. Each is passed on unchanged.

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use libc::{FILE, socklen_t};
use nix::errno::Errno;

use super::gate::is_in_signal_handler;
use super::query::{self, Purpose};
use crate::event_loop::Foreign;
use crate::sys::closes::{self, is_marked};

hooks! {
    fn close(fd: c_int) -> c_int {
        if is_marked(fd) => closing(fd, || real::close(fd))
    }
    fn fclose(stream: *mut FILE) -> c_int {
        if is_marked(number_of(stream)) => closing(number_of(stream), || real::fclose(stream))
    }
    fn dup2(from: c_int, to: c_int) -> c_int {
        if is_marked(to) => closing(to, || real::dup2(from, to))
    }
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        if is_marked(to) => closing(to, || real::dup3(from, to, flags))
    }
    // Epoll does not tell those who wait to write to a Unix socket.
    fn shutdown(fd: c_int, how: c_int) -> c_int {
        if is_marked(fd) => waking(fd, Foreign::notify_waiters, || real::shutdown(fd, how))
    }

    // These three take at most one more word, which is passed like a named one.
    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        if command == libc::F_SETFL => changed(real::fcntl(fd, command, argument))
    }
    fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int {
        if command == libc::F_SETFL => changed(real::fcntl64(fd, command, argument))
    }
    fn ioctl(fd: c_int, request: c_ulong, argument: usize) -> c_int {
        if request as c_uint == libc::FIONBIO as c_uint
            => changed(real::ioctl(fd, request, argument))
    }
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, len: socklen_t)
        -> c_int
    {
        if level == libc::SOL_SOCKET && matches!(name, libc::SO_RCVTIMEO | libc::SO_RCVLOWAT) => {
            USES_LOW_WATER.fetch_or(name == libc::SO_RCVLOWAT, Relaxed);
            changed(real::setsockopt(fd, level, name, value, len))
        }
    }
}

static CHANGES: AtomicU32 = AtomicU32::new(0);
static USES_LOW_WATER: AtomicBool = AtomicBool::new(false);
static DEFAULT_TIMEOUT_NANOS: AtomicU64 = AtomicU64::new(0);

/// Limits how long a hooked call waits to read from or write to a socket that has no timeout of its
/// own, in the whole process. It then fails with `EAGAIN`, as after `SO_RCVTIMEO` or `SO_SNDTIMEO`.
///
/// At first there is no limit, as on a thread. `None` and zero go back to that. libco's is a second.
#[doc(alias = "co_set_default_socket_timeout")]
pub fn set_default_socket_timeout(timeout: Option<Duration>) {
    let nanos = timeout.unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX);
    DEFAULT_TIMEOUT_NANOS.store(nanos, Relaxed);
    changed(0);
}

/// The socket's own timeout, or else the default.
pub(super) fn time_limit(fd: RawFd, purpose: Purpose) -> Option<Duration> {
    let mut limit = query::timeout(fd, purpose)?;
    if limit.is_zero() && matches!(purpose, Purpose::Read | Purpose::Write) {
        limit = Duration::from_nanos(DEFAULT_TIMEOUT_NANOS.load(Relaxed));
    }
    (!limit.is_zero()).then_some(limit)
}

/// Whether any socket may have `SO_RCVLOWAT` set.
#[inline(always)]
pub(super) fn uses_low_water() -> bool {
    USES_LOW_WATER.load(Relaxed)
}

/// Of the changes to any descriptor's flags or timeout, since duplicates share those.
#[inline(always)]
pub(super) fn count() -> u32 {
    CHANGES.load(Acquire)
}

fn changed(result: c_int) -> c_int {
    CHANGES.fetch_add(1, Release);
    result
}

/// A coroutine that waits on the number would wait for ever, so it is woken to find out.
fn closing(fd: RawFd, close: impl FnOnce() -> c_int) -> c_int {
    waking(
        fd,
        |foreign| foreign.expect_close(fd),
        || {
            closes::note(fd);
            close()
        },
    )
}

/// Calls `tell` for this thread's loop, then makes `call`, and then has other loops look again.
fn waking(fd: RawFd, tell: impl FnOnce(&Foreign), call: impl FnOnce() -> c_int) -> c_int {
    let must_announce = is_in_signal_handler() || closes::is_marked_elsewhere(fd);
    if !is_in_signal_handler() {
        keeping_errno(|| Foreign::find(fd).map(|foreign| tell(&foreign)));
    }
    let result = call();
    if must_announce {
        closes::announce(fd);
    }
    result
}

/// # Safety
///
/// The stream must be open.
unsafe fn number_of(stream: *mut FILE) -> RawFd {
    // SAFETY: the caller's promise.
    keeping_errno(|| unsafe { libc::fileno(stream) })
}

fn keeping_errno<T>(f: impl FnOnce() -> T) -> T {
    let (errno, value) = (Errno::last_raw(), f());
    Errno::set_raw(errno);
    value
}
