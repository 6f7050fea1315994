//! libco's condition variable.

use std::fmt;
use std::time::Duration;

use crate::coroutine::{Reason, WaitQueue};
use crate::event_loop::{Cancelled, Cut, Site, Woken, wait_or_abandon};
use crate::time::Timeout;

/// A queue of coroutines that wait for a signal.
///
/// It needs no mutex, since nothing else runs between a check and the wait that follows it. To wait
/// for something that a [`Mutex`](super::Mutex) guards, drop the guard, wait, and lock again.
/// A signal that finds no waiter is not remembered.
///
/// ```
/// use std::cell::Cell;
///
/// coloop::run(|| {
///     let (is_open, opened) = (Cell::new(false), coloop::sync::Condvar::new());
///     coloop::scope(|scope| {
///         scope.spawn(|| {
///             is_open.set(true);
///             opened.signal();
///         });
///         opened.wait_while(|| !is_open.get())
///     })
/// })?;
/// # Ok::<(), coloop::Cancelled>(())
/// ```
#[doc(alias = "stCoCond_t", alias = "co_cond_alloc")]
#[derive(Default)]
pub struct Condvar {
    waiters: WaitQueue,
}

/// How a [`Condvar::wait_timeout`] ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct WaitTimeoutResult {
    timed_out: bool,
}

impl WaitTimeoutResult {
    /// Whether the time ran out. If so, the wait has not used up a signal.
    #[inline]
    pub fn timed_out(self) -> bool {
        self.timed_out
    }
}

impl Condvar {
    /// One with no waiters.
    pub const fn new() -> Self {
        Self { waiters: WaitQueue::new() }
    }

    /// Waits for a [`signal`](Self::signal) or a [`broadcast`](Self::broadcast). There are no
    /// spurious wake-ups, but others may run between the signal and the return.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled first. It has then not used up a signal.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) -> Result<(), Cancelled> {
        self.wait_within(Timeout::Never).map(drop)
    }

    /// Waits for signals for as long as `condition` holds.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled while it holds.
    #[inline(always)]
    #[track_caller]
    pub fn wait_while(&self, mut condition: impl FnMut() -> bool) -> Result<(), Cancelled> {
        while condition() {
            self.wait()?;
        }
        Ok(())
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled first.
    #[inline(always)]
    #[track_caller]
    #[doc(alias = "co_cond_timedwait")]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<WaitTimeoutResult, Cancelled> {
        let woken = self.wait_within(Timeout::After(timeout))?;
        Ok(WaitTimeoutResult { timed_out: woken == Woken::TimedOut })
    }

    /// Wakes the coroutine that has waited longest, if any. If that one is dropped before it runs,
    /// the signal goes to the next.
    #[inline(always)]
    #[doc(alias = "co_cond_signal", alias = "notify_one")]
    pub fn signal(&self) {
        self.waiters.grant_first();
    }

    /// Wakes every coroutine that waits now, in the order in which they came.
    #[doc(alias = "co_cond_broadcast", alias = "notify_all")]
    pub fn broadcast(&self) {
        self.waiters.notify_all();
    }

    /// Whether a [`signal`](Self::signal) would wake anyone.
    pub fn has_waiters(&self) -> bool {
        self.waiters.first_token().is_some()
    }

    #[inline(always)]
    #[track_caller]
    fn wait_within(&self, mut timeout: Timeout) -> Result<Woken, Cancelled> {
        let site = Site::here(Reason::Condvar);
        let pass_on = move |granted: Option<usize>| {
            if granted.is_some() {
                self.signal();
            }
        };
        wait_or_abandon(self.waiters.place(), &mut timeout, site, pass_on).map_err(Cut::blame)
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
