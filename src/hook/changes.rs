//! Noticing the calls that outdate what is remembered of a descriptor, on any thread and with hooks
//! on or off. Each is passed on unchanged.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::os::fd::RawFd;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use libc::{FILE, socklen_t};
use nix::errno::Errno;

use super::gate::is_in_signal_handler;
use super::query::{self, Purpose};
use crate::event_loop::Foreign;
use crate::sys::closes::{self, is_marked, marked};

hooks! {
    fn close(fd: c_int) -> c_int {
        if is_marked(fd) => closing([fd], || real::close(fd))
    }
    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int {
        if flags == 0 => closing(marked(first, last), || real::close_range(first, last, flags))
    }
    fn closefrom(first: c_int) -> () {
        if first >= 0 => closing(marked(first as c_uint, c_uint::MAX), || real::closefrom(first))
    }
    fn dup2(from: c_int, to: c_int) -> c_int {
        if replaces_marked(from, to) => closing([to], || real::dup2(from, to))
    }
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        if flags & !libc::O_CLOEXEC == 0 && replaces_marked(from, to)
            => closing([to], || real::dup3(from, to, flags))
    }
    fn fclose(stream: *mut FILE) -> c_int {
        if is_marked(number_of(stream)) => closing([number_of(stream)], || real::fclose(stream))
    }
    fn pclose(stream: *mut FILE) -> c_int {
        if is_marked(number_of(stream)) => closing([number_of(stream)], || real::pclose(stream))
    }
    fn freopen(path: *const c_char, mode: *const c_char, stream: *mut FILE) -> *mut FILE {
        if is_marked(number_of(stream))
            => closing([number_of(stream)], || real::freopen(path, mode, stream))
    }
    fn freopen64(path: *const c_char, mode: *const c_char, stream: *mut FILE) -> *mut FILE {
        if is_marked(number_of(stream))
            => closing([number_of(stream)], || real::freopen64(path, mode, stream))
    }
    // Epoll does not tell those who wait to write to a Unix socket.
    fn shutdown(fd: c_int, how: c_int) -> c_int {
        if is_marked(fd) => waking([fd], |_| (), || real::shutdown(fd, how))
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
/// At first there is no limit, as on a thread. `None` and zero go back to that. libco's is a
/// second.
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

/// Not if we come after the C library, as in a library that is opened with `dlopen`.
pub(super) fn are_seen() -> bool {
    static ARE_SEEN: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the name is a C string.
        let [first, next] = [libc::RTLD_DEFAULT, libc::RTLD_NEXT]
            .map(|it| unsafe { libc::dlsym(it, c"close".as_ptr()) });
        first != next
    });
    *ARE_SEEN
}

fn replaces_marked(from: RawFd, to: RawFd) -> bool {
    is_marked(to) && from != to && keeping_errno(|| query::status_flags(from)).is_ok()
}

/// A coroutine that waits on one of the numbers would wait for ever, so it is woken to find out.
fn closing<T>(fds: impl IntoIterator<Item = RawFd>, close: impl FnOnce() -> T) -> T {
    let note = |fd| {
        closes::note(fd);
        // The epoll instance may be the parent's.
        entry_of(fd).filter(|_| !closes::is_forking()).inspect(|it| it.expect_close(fd));
    };
    waking(fds, note, close)
}

/// Calls `note` and wakes this loop's waiters, makes `call`, and then has other loops wake theirs.
fn waking<T>(
    fds: impl IntoIterator<Item = RawFd>,
    note: impl Fn(RawFd),
    call: impl FnOnce() -> T,
) -> T {
    let mut to_announce = None;
    for fd in fds.into_iter().take_while(|_| closes::is_our_process()) {
        if is_in_signal_handler() || closes::is_marked_elsewhere(fd) {
            to_announce = Some(to_announce.is_none().then_some(fd));
        }
        keeping_errno(|| {
            note(fd);
            entry_of(fd).inspect(Foreign::notify_waiters);
        });
    }
    let result = call();
    if let Some(fd) = to_announce {
        closes::announce(fd);
    }
    result
}

/// A signal handler must leave the loop alone.
fn entry_of(fd: RawFd) -> Option<Foreign> {
    (!is_in_signal_handler()).then(|| Foreign::find(fd))?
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
