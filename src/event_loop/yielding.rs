//! Making way for other coroutines: on request, or because the quantum is used up.

use std::thread;

use super::budget::Cost;
use super::scheduler::{schedule, with_scheduler};
use crate::coroutine::{Running, Status, with_running};

/// Lets every other coroutine that is ready run before the caller goes on.
///
/// It does not fail in a cancelled task, and returns at once while the coroutine unwinds. Outside
/// a coroutine it is [`std::thread::yield_now`].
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
            None => thread::yield_now(),
        },
    );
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
pub(super) fn spend(cost: Cost) {
    if with_scheduler(|scheduler| scheduler.quantum.charge(cost)) {
        yield_if_time_is_up();
    }
}

#[cold]
fn yield_if_time_is_up() {
    with_running(|running| running.map(check_quantum));
}

fn check_quantum(me: Running<'_>) {
    let must_yield = with_scheduler(|scheduler| {
        // A program that has no use for the loop may never turn it. A released coroutine
        // that runs on has to suspend in order to be unwound again.
        let must_yield = scheduler.quantum.check(scheduler.timers.stamp())
            && (scheduler.is_claimed.get() || !scheduler.is_stuck() || me.is_released());
        if must_yield {
            scheduler.quantum.mark_used_up();
        }
        must_yield
    });
    if must_yield && me.may_suspend() {
        make_way(me);
    }
}
