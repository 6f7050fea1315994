//! Noticing the calls that outdate what is remembered of a descriptor, on any thread and with hooks
//! on or off. Each is passed on unchanged.

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use libc::{FILE, socklen_t};

use super::gate::is_in_signal_handler;
use crate::event_loop::{Foreign, Stamp};

// The variadic ones take at most one more word, which is passed like a named one.
hooks! {
    fn close(fd: c_int) -> c_int {
        => { before_close(fd); real::close(fd) }
    }
    fn fclose(stream: *mut FILE) -> c_int {
        => { before_fclose(stream); real::fclose(stream) }
    }
    fn dup2(from: c_int, to: c_int) -> c_int {
        => { before_close(to); real::dup2(from, to) }
    }
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        => { before_close(to); real::dup3(from, to, flags) }
    }
    fn shutdown(fd: c_int, how: c_int) -> c_int {
        // Epoll does not tell those who wait to write to a Unix socket.
        if is_watching() && !is_in_signal_handler() => {
            Foreign::find(fd).inspect(Foreign::notify_waiters);
            real::shutdown(fd, how)
        }
    }
    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        if command == libc::F_SETFL => after_change(real::fcntl(fd, command, argument))
    }
    fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int {
        if command == libc::F_SETFL => after_change(real::fcntl64(fd, command, argument))
    }
    fn ioctl(fd: c_int, request: c_ulong, argument: usize) -> c_int {
        if request as c_uint == libc::FIONBIO as c_uint
            => after_change(real::ioctl(fd, request, argument))
    }
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, len: socklen_t)
        -> c_int
    {
        if level == libc::SOL_SOCKET && matches!(name, libc::SO_RCVTIMEO | libc::SO_RCVLOWAT) => {
            USES_LOW_WATER.fetch_or(name == libc::SO_RCVLOWAT, Relaxed);
            after_change(real::setsockopt(fd, level, name, value, len))
        }
    }
}

/// Whether a hook has ever waited on a descriptor. Until then nothing is remembered.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// By number. Two numbers that share a count only cause each other needless checks.
static CLOSES: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];
static SETTINGS: AtomicU32 = AtomicU32::new(0);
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
    SETTINGS.fetch_add(1, Release);
}

/// Zero is no limit.
pub(super) fn default_socket_timeout() -> Duration {
    Duration::from_nanos(DEFAULT_TIMEOUT_NANOS.load(Relaxed))
}

/// Whether any socket may have `SO_RCVLOWAT` set.
#[inline(always)]
pub(super) fn uses_low_water() -> bool {
    USES_LOW_WATER.load(Relaxed)
}

/// Must come before a `stamp` that is to be kept.
pub(super) fn start_watching() {
    if !is_watching() {
        IS_WATCHING.store(true, Relaxed);
    }
}

#[inline(always)]
pub(super) fn stamp(fd: RawFd) -> Stamp {
    Stamp { closes: closes(fd).load(Acquire), settings: SETTINGS.load(Acquire) }
}

#[inline(always)]
fn is_watching() -> bool {
    IS_WATCHING.load(Relaxed)
}

#[inline(always)]
fn closes(fd: RawFd) -> &'static AtomicU32 {
    &CLOSES[fd as usize % CLOSES.len()]
}

/// Before, since the number may be reused at once. A coroutine that waits on it would wait for
/// ever, so it is woken to find out.
extern "C" fn before_close(fd: RawFd) {
    if is_watching() {
        closes(fd).fetch_add(1, Release);
        if !is_in_signal_handler() {
            Foreign::find(fd).inspect(|foreign| keeping_errno(|| foreign.expect_close(fd)));
        }
    }
}

/// # Safety
///
/// The stream must be open.
unsafe fn before_fclose(stream: *mut FILE) {
    if is_watching() {
        // SAFETY: the caller's promise.
        before_close(keeping_errno(|| unsafe { libc::fileno(stream) }));
    }
}

fn keeping_errno<T>(f: impl FnOnce() -> T) -> T {
    let (errno, value) = (nix::errno::Errno::last_raw(), f());
    nix::errno::Errno::set_raw(errno);
    value
}

fn after_change(result: c_int) -> c_int {
    SETTINGS.fetch_add(1, Release);
    result
}
