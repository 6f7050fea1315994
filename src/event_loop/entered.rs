//! Being inside a region: a deadline, a cancel scope, a scope or a shield.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::outside;
use super::scheduler::{TimerOwner, with_scheduler};
use crate::coroutine::{Record, Region, with_running};
use crate::time::Timeout;

/// The region that the caller has entered.
#[derive(Clone, Copy)]
pub(crate) struct Entered<'a> {
    pub(crate) record: &'a Record,
    pub(crate) region: &'a Region,
}

/// Calls `f` in a new region. Also returns whether cancelling that very region made a wait fail.
///
/// # Panics
///
/// In a callback.
#[inline(always)]
pub(crate) fn in_region<T>(f: impl FnOnce(Entered<'_>) -> T) -> (T, bool) {
    with_running(
        #[inline(always)]
        |running| {
            let thread;
            let record: &Rc<Record> = match &running {
                Some(me) => me,
                None => {
                    thread = outside::record(format_args!("enter a timeout or a scope"));
                    &thread
                }
            };
            let entered = Entered { region: record.enter_region(), record };
            let unwinding = LeaveOnDrop(entered);
            let value = f(entered);
            mem::forget(unwinding);
            (value, entered.leave())
        },
    )
}

/// Whether the caller is in a coroutine or in a region.
#[inline]
pub(crate) fn is_cancellable() -> bool {
    !outside::must_block()
}

/// How long it is until the first timeout that would cancel the caller.
pub(crate) fn time_left() -> Option<Duration> {
    let caller = outside::caller()?;
    let now = with_scheduler(|scheduler| scheduler.timers.stamp());
    Some(Duration::from_nanos(caller.nearest_deadline()?.nanos_since(now)))
}

impl Entered<'_> {
    /// A handle for others to cancel the region with, while the caller is in it.
    pub(crate) fn share(self) -> Rc<Region> {
        self.record.share_region(self.region)
    }

    /// Has the region cancelled after `duration`.
    #[inline(always)]
    pub(crate) fn set_duration(self, duration: Duration) {
        with_scheduler(
            #[inline(always)]
            |scheduler| match scheduler.stopwatch.skip() {
                true => scheduler
                    .timers
                    .arm(&self.region.alarm, Timeout::After(duration), || self.timer_owner()),
                false => self.set_duration_from_now(duration),
            },
        );
    }

    #[cold]
    fn set_duration_from_now(self, duration: Duration) {
        with_scheduler(|scheduler| {
            self.set_timeout(Timeout::At(scheduler.stopwatch.read().plus(duration)));
            if !scheduler.is_processing.get() {
                // There is no telling when the clock is read next.
                scheduler.stopwatch.reset();
            }
        });
    }

    #[inline]
    pub(crate) fn set_timeout(self, timeout: Timeout) {
        with_scheduler(|it| it.arm_timer(&self.region.alarm, timeout, || self.timer_owner()));
    }

    #[cold]
    fn timer_owner(self) -> TimerOwner {
        TimerOwner::Deadline(self.share())
    }

    #[inline(always)]
    fn leave(self) -> bool {
        with_scheduler(
            #[inline(always)]
            |scheduler| scheduler.timers.disarm(&self.region.alarm),
        );
        self.record.leave_region(self.region)
    }
}

struct LeaveOnDrop<'a>(Entered<'a>);

impl Drop for LeaveOnDrop<'_> {
    fn drop(&mut self) {
        self.0.leave();
    }
}
