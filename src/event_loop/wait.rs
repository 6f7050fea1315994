//! The one way in which a coroutine waits: register conditions, suspend, withdraw them all.

use std::hint;
use std::panic::{self, AssertUnwindSafe, Location};
use std::rc::Rc;

use super::budget::Cost;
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
    wait_for_grant(queues, timeout, site, |_| ())
}

/// As `wait`. If the caller is granted something and has to unwind before it can take it,
/// `pass_on` is called with the number of the place.
#[inline(always)]
pub(crate) fn wait_for_grant(
    queues: impl Queues,
    timeout: &mut Timeout,
    site: Site,
    pass_on: impl FnOnce(usize),
) -> Result<Woken, Cancelled> {
    with_running(
        #[inline(always)]
        move |running| {
            let Some(me) = running.filter(|me| !me.is_cancelled() && me.may_suspend()) else {
                // A copy, so that the caller need not keep the timeout in memory.
                let mut left = *timeout;
                let result = wait_unsuspended(queues, &mut left, site, pass_on);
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
            if me.woken_by() == Cause::Forfeit {
                pass_on(place);
            }
            me.unwind_if_released();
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
    let count_descriptor_wait = |change: isize| {
        if site.reason == Reason::Descriptor {
            with_scheduler(|s| {
                s.descriptor_waits.update(|count| count.wrapping_add_signed(change))
            });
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
    count_descriptor_wait(1);
    let place = queues.stand_in(waiter, suspend);
    count_descriptor_wait(-1);
    if is_timed && let Some(deadline) = with_scheduler(|s| s.timers.disarm(&waiter.alarm)) {
        *timeout = Timeout::At(deadline);
    }
    place
}

#[inline(always)]
fn result_of_wait(waiter: &Record, place: usize) -> Result<Woken, Cancelled> {
    match waiter.woken_by() {
        Cause::Grant => Ok(Woken::Granted(place)),
        Cause::Notice => Ok(Woken::Notified),
        Cause::Timer => Ok(Woken::TimedOut),
        Cause::Cancellation | Cause::Forfeit => Err(fail(waiter)),
    }
}

/// For a coroutine that must not suspend, and for the thread.
#[cold]
#[inline(never)]
fn wait_unsuspended(
    queues: impl Queues,
    timeout: &mut Timeout,
    site: Site,
    pass_on: impl FnOnce(usize),
) -> Result<Woken, Cancelled> {
    if let Some(cancelled) = refuse() {
        return Err(cancelled);
    }
    let thread = outside::record(format_args!("wait at {} {}", site.location, site.reason));
    let turner = Turner::claim("a wait").unwrap_or_else(|error| panic!("{error}"));
    let mut turned = Ok(Ok(()));
    let turn = || turner.turn_until(|| thread.status() != Status::Waiting);
    let block = || thread.block(|| turned = panic::catch_unwind(AssertUnwindSafe(turn)));
    let place = register_during(&thread, queues, timeout, site, block);
    if !matches!(turned, Ok(Ok(()))) && thread.woken_by() == Cause::Grant {
        pass_on(place);
    }
    match turned {
        Ok(Ok(())) => result_of_wait(&thread, place),
        Ok(Err(error)) => panic!("{error}"),
        Err(panic) => panic::resume_unwind(panic),
    }
}

/// `None` if the caller is the thread, and may wait.
fn refuse() -> Option<Cancelled> {
    with_running(|running| {
        let Some(me) = running else { return check_thread().err() };
        me.refuse_foreign_stack();
        // A failing wait spends budget too, so code that ignores the error cannot freeze the loop.
        yielding::spend(Cost::SystemCall);
        Some(fail(&me))
    })
}

#[inline(always)]
fn check(waiter: &Record) -> Result<(), Cancelled> {
    if waiter.is_cancelled() {
        hint::cold_path();
        return Err(fail(waiter));
    }
    Ok(())
}

#[cold]
fn fail(waiter: &Record) -> Cancelled {
    waiter.blame_cancellation();
    Cancelled
}

/// Starts an operation that may complete without waiting: lets others run if the caller has had
/// its share, and fails if it is cancelled.
#[inline(always)]
pub(crate) fn begin_operation(cost: Cost) -> Result<(), Cancelled> {
    with_running(
        #[inline(always)]
        |running| {
            let Some(me) = running else {
                hint::cold_path();
                return check_thread();
            };
            yielding::spend(cost);
            check(&me)
        },
    )
}

/// Nothing turns the loop while the thread runs, so it has to look at its deadlines itself.
#[cold]
fn check_thread() -> Result<(), Cancelled> {
    let Some(thread) = outside::record_in_use() else { return Ok(()) };
    thread.expire_deadlines(with_scheduler(|scheduler| scheduler.timers.stamp()));
    check(&thread)
}

/// For a long computation to call now and then: fails if the caller is cancelled, and lets other
/// coroutines run if it has held the loop for a quarter of a millisecond.
///
/// Each call reads the clock, so make one every few microseconds at most.
///
/// # Errors
///
/// If the caller is cancelled. For a [`timeout`](crate::timeout), that counts as a wait cut short.
///
/// # Examples
///
/// ```
/// use std::time::Duration;
///
/// coloop::run(|| {
///     let endless = coloop::timeout(Duration::from_millis(2), || {
///         while coloop::checkpoint().is_ok() {
///             std::hint::black_box((0..10_000_u64).sum::<u64>());
///         }
///     });
///     assert_eq!(endless, Err(coloop::Elapsed));
/// });
/// ```
#[doc(alias = "check_cancelled")]
pub fn checkpoint() -> Result<(), Cancelled> {
    with_running(|running| {
        let Some(me) = running else { return check_thread() };
        yielding::spend(Cost::Unknown);
        me.expire_deadlines(with_scheduler(|scheduler| scheduler.timers.last_stamp()));
        check(&me)
    })
}
