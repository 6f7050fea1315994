//! The one way in which a coroutine waits: register conditions, suspend, withdraw them all.

use std::panic::{self, AssertUnwindSafe, Location};
use std::rc::Rc;
use std::{hint, thread};

use super::cancelled::Cancelled;
use super::scheduler::{TimerOwner, with_scheduler};
use super::turn::Turner;
use super::{outside, yielding};
use crate::coroutine::{Cause, Queues, Reason, Record, Status, with_running};
use crate::time::Timeout;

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

    pub(crate) fn with_reason(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Woken {
    /// The queue at the place of this number has given the caller what it waited for.
    Granted(usize),
    /// A queue says to look again.
    Notified,
    TimedOut,
}

/// A wait has failed, and no region has been blamed for it yet.
pub(crate) struct Cut;

impl Cut {
    #[cold]
    pub(crate) fn blame(self) -> Cancelled {
        outside::caller().inspect(|waiter| waiter.blame_cancellation());
        Cancelled
    }
}

/// Suspends the caller until the first of these: one of `queues` wakes it, `timeout` passes, or it
/// is cancelled. What happens after the first does not change the result.
///
/// On return `timeout` is what is left of it, so a caller that waits again keeps its deadline.
///
/// # Panics
///
/// Outside a coroutine, if the loop is deadlocked or cannot be turned, or a callback panics.
#[inline(always)]
pub(crate) fn wait(
    queues: impl Queues,
    timeout: &mut Timeout,
    site: Site,
) -> Result<Woken, Cancelled> {
    wait_or_abandon(queues, timeout, site, |_| ()).map_err(Cut::blame)
}

/// As `wait`. If the caller will not return from it, because it is unwound or leaked, `abandon` is
/// called first, with the number of the place that has granted it something if one has.
#[inline(always)]
pub(crate) fn wait_or_abandon(
    queues: impl Queues,
    timeout: &mut Timeout,
    site: Site,
    abandon: impl FnOnce(Option<usize>),
) -> Result<Woken, Cut> {
    with_running(
        #[inline(always)]
        move |running| {
            let Some(me) = running.filter(|me| !me.is_cancelled() && me.may_suspend()) else {
                // A copy, so that the caller need not keep the timeout in memory.
                let mut left = *timeout;
                let result = wait_unsuspended(queues, &mut left, site, abandon);
                *timeout = left;
                return result;
            };
            let place = register_during(
                &me,
                queues,
                timeout,
                site,
                #[inline(always)]
                || me.suspend(Status::Waiting),
            );
            if me.woken_by().is_queue() {
                return result_of_wait(&me, place);
            }
            hint::cold_path();
            if me.is_released() {
                abandon((me.woken_by() == Cause::Forfeit).then_some(place));
                me.unwind_if_released();
            }
            result_of_wait(&me, place)
        },
    )
}

/// Returns the number of the place that woke `waiter`, if one did.
#[inline(always)]
fn register_during(
    waiter: &Rc<Record>,
    queues: impl Queues,
    timeout: &mut Timeout,
    site: Site,
    suspend: impl FnOnce(),
) -> usize {
    let is_timed = !matches!(timeout, Timeout::Never);
    let count_external_wait = |change: isize| {
        if site.reason.is_external() {
            with_scheduler(|s| s.external_waits.update(|count| count.wrapping_add_signed(change)));
        }
    };

    waiter.reason.set(site.reason);
    waiter.waits_at.set(site.location);
    if is_timed {
        let owner = move || TimerOwner::Coroutine(Rc::clone(waiter));
        with_scheduler(
            #[inline(always)]
            |s| s.arm_timer(&waiter.alarm, *timeout, owner),
        );
    }
    count_external_wait(1);
    let place = queues.stand_in(waiter, suspend);
    count_external_wait(-1);
    if is_timed && let Some(deadline) = with_scheduler(|s| s.timers.disarm(&waiter.alarm)) {
        *timeout = Timeout::At(deadline);
    }
    place
}

#[inline(always)]
fn result_of_wait(waiter: &Record, place: usize) -> Result<Woken, Cut> {
    match waiter.woken_by() {
        Cause::Grant => Ok(Woken::Granted(place)),
        Cause::Notice => Ok(Woken::Notified),
        Cause::Timer => Ok(Woken::TimedOut),
        Cause::Cancellation | Cause::Forfeit => Err(Cut),
    }
}

/// For a coroutine that must not suspend, and for the thread.
#[cold]
#[inline(never)]
fn wait_unsuspended(
    queues: impl Queues,
    timeout: &mut Timeout,
    site: Site,
    abandon: impl FnOnce(Option<usize>),
) -> Result<Woken, Cut> {
    refuse_unless_thread()?;
    let thread = outside::record(format_args!("wait at {} {}", site.location, site.reason));
    let turner = Turner::claim("a wait").unwrap_or_else(|error| panic!("{error}"));
    let mut turned = Ok(Ok(()));
    let turn = || turner.turn_until(|| thread.status() != Status::Waiting);
    let block = || thread.block(|| turned = panic::catch_unwind(AssertUnwindSafe(turn)));
    let place = register_during(&thread, queues, timeout, site, block);
    if !matches!(turned, Ok(Ok(()))) {
        abandon((thread.woken_by() == Cause::Grant).then_some(place));
    }
    match turned {
        Ok(Ok(())) => result_of_wait(&thread, place),
        Ok(Err(error)) => panic!("{error}"),
        Err(panic) => panic::resume_unwind(panic),
    }
}

fn refuse_unless_thread() -> Result<(), Cut> {
    with_running(|running| match running {
        Some(me) => {
            me.refuse_foreign_stack();
            yielding::spend_on_failure();
            Err(Cut)
        }
        // Whatever ran meanwhile would seem to be panicking too.
        None if thread::panicking() || outside::is_cancelled() => Err(Cut),
        None => Ok(()),
    })
}
