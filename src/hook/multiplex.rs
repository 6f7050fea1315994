//! `poll`, `ppoll` and `epoll_wait`, and what they share with `select`. The real call supplies
//! every result, with a timeout of zero.

use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{ptr, slice};

use libc::{epoll_event, nfds_t, pollfd, sigset_t, size_t, timespec};
use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::call::{Call, Outcome, enter, report};
use super::gate::{could_open, is_open};
use super::retry::{Obstacle, pause_within, retry};
use super::sleep::duration_of;
use super::{query, trust};
use crate::event_loop::{Woken, poll_blocking};
use crate::sys::poll::{Events, PollFd};
use crate::time::{Moment, Timeout};

hooks! {
    fn poll(fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
        if is_open() && millis != 0 => poll_array(fds, count, from_millis(millis), None)
    }
    fn __poll(fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
        if is_open() => poll(fds, count, millis)
    }
    fn ppoll(
        fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t,
    ) -> c_int {
        if is_open() && may_wait(limit.as_ref())
            => poll_array(fds, count, limit.as_ref().and_then(duration_of), mask.as_ref())
    }
    fn epoll_wait(epoll: c_int, events: *mut epoll_event, most: c_int, millis: c_int) -> c_int {
        if is_open() => epoll_pwait(epoll, events, most, millis, ptr::null())
    }
    fn epoll_pwait(
        epoll: c_int, events: *mut epoll_event, most: c_int, millis: c_int, mask: *const sigset_t,
    ) -> c_int {
        if is_open() && millis != 0 => report(enter(|| false, |call| {
            let entries = || vec![PollFd::from_raw(epoll, Events::IN)];
            let look = || real::epoll_wait(epoll, events, most, 0);
            multiplex(call, entries, from_millis(millis), mask.as_ref(), look)
        }))
    }

    // What `_FORTIFY_SOURCE` calls. If the array is too short, the real one reports that.
    fn __poll_chk(fds: *mut pollfd, count: nfds_t, millis: c_int, room: size_t) -> c_int {
        if is_open() && count as size_t <= room / size_of::<pollfd>() => poll(fds, count, millis)
    }
    fn __ppoll_chk(
        fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t,
        room: size_t,
    ) -> c_int {
        if is_open() && count as size_t <= room / size_of::<pollfd>()
            => ppoll(fds, count, limit, mask)
    }
}

/// The hook of `poll`, whether or not the caller has hooks on. It is C's `co_poll`.
///
/// # Safety
///
/// As for `poll(2)`.
pub unsafe fn poll_from_c(fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        match could_open() && millis != 0 {
            true => poll_array(fds, count, from_millis(millis), None),
            false => real::poll(fds, count, millis),
        }
    }
}

pub(super) const NO_TIME: timespec = timespec { tv_sec: 0, tv_nsec: 0 };

/// Not if the limit is zero or invalid.
pub(super) fn may_wait(limit: Option<&timespec>) -> bool {
    limit.is_none_or(|limit| duration_of(limit).is_some_and(|limit| !limit.is_zero()))
}

fn from_millis(millis: c_int) -> Option<Duration> {
    millis.try_into().ok().map(Duration::from_millis)
}

/// # Safety
///
/// As for `poll`.
unsafe fn poll_array(
    fds: *mut pollfd,
    count: nfds_t,
    limit: Option<Duration>,
    mask: Option<&sigset_t>,
) -> c_int {
    let entries = || match fds.is_null() {
        true => &[],
        // SAFETY: the caller's promise, and `PollFd` is laid out as `pollfd`. The slice is not
        // kept.
        false => unsafe { slice::from_raw_parts(fds.cast::<PollFd>(), count as usize) },
    };
    // SAFETY: the caller's promise.
    let look = || if count == 0 { 0 } else { unsafe { real::poll(fds, count, 0) } };
    // The array may be read only once the kernel has accepted it.
    let has_socket = || look() >= 0 && entries().iter().any(|entry| query::is_socket(entry.fd));
    report(enter(has_socket, |call| multiplex(call, || entries().to_vec(), limit, mask, look)))
}

/// Calls `look` until it finds something, and returns zero if `limit` passes first.
///
/// The thread's own mask stays as it is. A signal that only `mask` lets through stays pending,
/// which ends the wait, and is then delivered by a real call with that mask.
pub(super) fn multiplex(
    call: Call<'_>,
    list_entries: impl FnOnce() -> Vec<PollFd>,
    limit: Option<Duration>,
    mask: Option<&sigset_t>,
    mut look: impl FnMut() -> c_int,
) -> Outcome<c_int> {
    call.begin()?;
    let mut attempt = || match (Errno::result(look()), mask) {
        (Ok(0) | Err(Errno::EINTR), None) => Err(Errno::EAGAIN),
        (Ok(0) | Err(Errno::EINTR), Some(mask)) => {
            // SAFETY: it polls no array.
            Errno::result(unsafe { real::ppoll(ptr::null_mut(), 0, &NO_TIME, mask) })?;
            Err(Errno::EAGAIN)
        }
        (outcome, _) => outcome,
    };
    let mut set = Set {
        call,
        list_entries: Some(list_entries),
        entries: Vec::new(),
        timeout: limit.into(),
        mask,
        signals: None,
    };
    retry(&mut set, &mut attempt)
        .or_else(|errno| (errno == Errno::EAGAIN).then_some(0).ok_or(errno))
}

struct Set<'a, F> {
    call: Call<'a>,
    /// Until the first wait, by which time the kernel has accepted the arguments.
    list_entries: Option<F>,
    entries: Vec<PollFd>,
    timeout: Timeout,
    mask: Option<&'a sigset_t>,
    signals: Option<SignalFd>,
}

impl<F: FnOnce() -> Vec<PollFd>> Obstacle for Set<'_, F> {
    fn wait(&mut self) -> Outcome<Woken> {
        if let Some(list_entries) = self.list_entries.take() {
            self.entries = list_entries();
            self.signals = self.mask.map(signals_let_through).transpose()?.flatten();
            let signals =
                self.signals.iter().map(|it| PollFd::from_raw(it.as_raw_fd(), Events::IN));
            self.entries.extend(signals);
        }
        match self.entries[..] {
            [entry] if self.signals.is_none() && trust::is_for_input(entry) => {
                trust::wait_for_input(self.call, entry, &mut self.timeout)
            }
            _ => self.call.wait_for_any(&self.entries, &mut self.timeout),
        }
    }

    fn pause_if_ready(&mut self, pause: Duration) -> Option<Outcome<Woken>> {
        let is_ready = poll_blocking(&mut self.entries, Some(Moment::PAST)).is_ok_and(|it| it > 0);
        is_ready.then(|| pause_within(self.call, pause, &mut self.timeout))
    }
}

/// Readable while a signal is pending that the thread blocks and `mask` does not.
#[inline(never)]
fn signals_let_through(mask: &sigset_t) -> Outcome<Option<SignalFd>> {
    let (blocked, mut wanted, mut is_any) =
        (SigSet::thread_get_mask()?, *SigSet::empty().as_ref(), false);
    // SAFETY: all three sets are initialised. nix's own know no real-time signals.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            if libc::sigismember(blocked.as_ref(), signal) == 1
                && libc::sigismember(mask, signal) == 0
            {
                is_any |= libc::sigaddset(&mut wanted, signal) == 0;
            }
        }
        let wanted = SigSet::from_sigset_t_unchecked(wanted);
        is_any.then(|| SignalFd::with_flags(&wanted, SfdFlags::SFD_CLOEXEC)).transpose()
    }
}
