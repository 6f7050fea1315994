//! The one way in which a coroutine waits: register conditions, suspend, withdraw them all.

use std::panic::Location;
use std::rc::Rc;
use std::{error, fmt, io};

use super::scheduler::{TimerOwner, with_scheduler};
use super::yielding;
use crate::coroutine::{Cause, Reason, Running, WaitQueue};
use crate::sys::poll::Events;
use crate::time::Timeout;

/// A wait was cut short: its task is cancelled, or is unwinding and so cannot suspend.
///
/// As an [`io::Error`] it is `ECANCELED`. It is never
/// [`Interrupted`](io::ErrorKind::Interrupted), which `read_exact` and `write_all` would retry.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the wait was cancelled")
    }
}

impl error::Error for Cancelled {}

impl From<Cancelled> for io::Error {
    fn from(_: Cancelled) -> Self {
        Self::from_raw_os_error(libc::ECANCELED)
    }
}

/// What a wait is for and where the user began it, for reports.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    reason: Reason,
    location: &'static Location<'static>,
}

impl Site {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn here(reason: Reason) -> Self {
        Self { reason, location: Location::caller() }
    }

    pub(super) fn with_reason(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Woken {
    ByQueue,
    TimedOut,
}

/// Suspends `me` until the first of these: one of `queues` wakes it for its interest there,
/// `timeout` passes, or it is cancelled. What happens after the first does not change the result.
///
/// On return `timeout` is what is left of it, so a caller that waits again keeps its deadline.
#[inline(always)]
pub(crate) fn wait<'q>(
    me: Running<'_>,
    queues: impl IntoIterator<Item = (&'q WaitQueue, Events), IntoIter: ExactSizeIterator>,
    timeout: &mut Timeout,
    site: Site,
) -> Result<Woken, Cancelled> {
    if me.cancelled.get() || !me.may_suspend() {
        return Err(refuse(me));
    }
    let is_timed = !matches!(timeout, Timeout::Never);
    let count_descriptor_wait = |change: isize| {
        if site.reason == Reason::Descriptor {
            with_scheduler(|s| {
                s.descriptor_waits.update(|count| count.wrapping_add_signed(change))
            });
        }
    };

    me.reason.set(site.reason);
    me.waits_at.set(site.location);
    me.woken_by.set(Cause::Queue);
    if is_timed {
        with_scheduler(|s| {
            s.arm_timer(&me.alarm, *timeout, || TimerOwner::Coroutine(Rc::clone(&me)))
        });
    }
    count_descriptor_wait(1);
    me.park(queues.into_iter());
    count_descriptor_wait(-1);
    if is_timed && let Some(deadline) = with_scheduler(|s| s.timers.disarm(&me.alarm)) {
        *timeout = Timeout::At(deadline);
    }
    me.unwind_if_released();

    match me.woken_by.get() {
        Cause::Queue => Ok(Woken::ByQueue),
        Cause::Timer => Ok(Woken::TimedOut),
        Cause::Cancellation => Err(Cancelled),
    }
}

/// Starts an operation that may complete without waiting: lets others run if `me` has had its
/// share, and fails if it is cancelled.
#[inline]
pub(super) fn begin_operation(me: Running<'_>) -> Result<(), Cancelled> {
    yielding::spend(me);
    if me.cancelled.get() { Err(Cancelled) } else { Ok(()) }
}

/// A failing wait spends budget too, so that code which ignores the error cannot freeze the loop.
#[cold]
fn refuse(me: Running<'_>) -> Cancelled {
    me.refuse_foreign_stack();
    yielding::spend(me);
    Cancelled
}
