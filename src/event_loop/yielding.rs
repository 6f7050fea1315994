//! Making way for other coroutines: on request, or because the quantum is used up.

use std::thread;

use super::budget::Cost;
use super::outside;
use super::scheduler::{schedule, with_scheduler};
use crate::coroutine::{Running, Status, with_running};

/// Lets every other coroutine that is ready run before the caller goes on.
///
/// It does not fail in a cancelled task, and returns at once while the coroutine unwinds. Outside
/// a coroutine it is [`std::thread::yield_now`], or inside a timeout or a scope, a turn of the
/// loop.
///
/// ```
/// coloop::run(|| {
///     let task = coloop::spawn(|| ());
///     coloop::yield_now();
///     assert!(task.is_finished());
/// });
/// ```
#[inline(always)]
pub fn yield_now() {
    with_running(
        #[inline(always)]
        |running| match running {
            Some(me) => make_way(me),
            None => yield_thread(),
        },
    );
}

#[cold]
fn yield_thread() {
    if !outside::make_way() {
        thread::yield_now();
    }
}

#[inline(always)]
fn make_way(me: Running<'_>) {
    if me.may_suspend() {
        // The loop puts back whatever yields to it, but this may yield to `co_resume`.
        if !me.is_task() {
            schedule(&me);
        }
        me.suspend(Status::Ready);
        me.unwind_if_released();
    } else {
        me.refuse_foreign_stack();
    }
}

/// Counts an operation that need not suspend, and yields if the quantum is used up.
#[inline(always)]
pub(crate) fn spend(cost: Cost) {
    if with_scheduler(|scheduler| scheduler.quantum.charge(cost)) {
        yield_if_time_is_up();
    }
}

/// Counts an operation that may be unable to yield, and returns whether it should.
#[cfg(feature = "hook")]
#[inline(always)]
pub(crate) fn is_time_to_yield(cost: Cost) -> bool {
    with_scheduler(|scheduler| scheduler.quantum.charge(cost)) && check_quantum()
}

/// Whether a caller whose time is up may go on: a thousand times, which is thousands of operations.
#[cfg(feature = "hook")]
pub(crate) fn is_excused() -> bool {
    with_scheduler(|scheduler| scheduler.quantum.excuse())
}

/// Counts an operation that has failed, and yields after a few. Code that ignores the error gets
/// nothing done, and must neither freeze the loop nor take up a quantum.
#[cold]
pub(super) fn spend_on_failure() {
    if with_scheduler(|scheduler| scheduler.quantum.charge(Cost::SystemCall)) {
        // The clock is read to start timers, and the check to replenish the credit.
        check_quantum();
        give_up_quantum();
    }
}

/// Counts work for which the caller's next operation may have to yield.
pub(crate) fn spend_later(cost: Cost) {
    with_scheduler(|scheduler| scheduler.quantum.charge_later(cost));
}

#[cold]
fn yield_if_time_is_up() {
    if check_quantum() && give_up_quantum() {
        // It is known to be busy, so its new quantum is timed from the start.
        check_quantum();
    }
}

/// Reads the clock, and returns whether the time is up.
fn check_quantum() -> bool {
    with_scheduler(|scheduler| scheduler.quantum.check(scheduler.timers.stamp()))
}

/// Returns whether it has yielded.
fn give_up_quantum() -> bool {
    with_running(|running| {
        let Some(me) = running else { return outside::make_way() };
        // A program that has no use for the loop may never turn it. A released coroutine that runs
        // on has to suspend in order to be unwound again.
        let must_yield =
            with_scheduler(|it| it.is_claimed.get() || !it.is_stuck()) || me.is_released();
        if must_yield {
            with_scheduler(|scheduler| scheduler.quantum.mark_used_up());
        }
        let yields = must_yield && me.may_suspend();
        if yields {
            make_way(me);
        }
        yields
    })
}
