//! Fairness: work that could go on for ever makes way for timers and I/O within about 1 ms.

use std::rc::Rc;
use std::thread;
use std::time::Duration;

use super::scheduler::{schedule, with_scheduler};
use crate::coroutine::{Running, Status, with_running};
use crate::time::Moment;

/// For how long a turn goes on resuming coroutines that were woken during it.
pub(super) const SLICE: Duration = Duration::from_micros(500);

/// For how long a coroutine goes on while its operations never have to wait. It gets this even in
/// a turn that has run over, or a busy loop would starve the one that accepts connections.
const QUANTUM: Duration = Duration::from_micros(250);

/// A request that is one read and one write never reads the clock.
const OPERATIONS_PER_CHECK: u8 = 4;

/// The count of operations once the quantum has ended. It is one short of a check, so that if a
/// nested coroutine has yielded to its resumer, the resumer's next operation yields too.
pub(super) const QUANTUM_ENDED: u8 = 3 * OPERATIONS_PER_CHECK - 1;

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
            schedule(Rc::clone(&me));
        }
        me.suspend(Status::Ready);
        me.unwind_if_released();
    } else {
        me.refuse_foreign_stack();
    }
}

/// Counts an operation that need not suspend, and yields if its quantum has ended.
#[inline]
pub(super) fn spend(me: Running<'_>) {
    let is_time_to_check = with_scheduler(|scheduler| {
        scheduler.operations.update(|count| count + 1);
        scheduler.operations.get().is_multiple_of(OPERATIONS_PER_CHECK)
    });
    if is_time_to_check {
        yield_if_quantum_ended(me);
    }
}

#[cold]
fn yield_if_quantum_ended(me: Running<'_>) {
    let must_yield = with_scheduler(|scheduler| {
        let now = scheduler.timers.stamp();
        let is_first_check =
            scheduler.operations.replace(OPERATIONS_PER_CHECK) == OPERATIONS_PER_CHECK;
        if is_first_check {
            scheduler.quantum_end.set(now.plus(QUANTUM));
        }
        // A program that has no use for the loop may never turn it. A released coroutine
        // that runs on has to suspend in order to be unwound again.
        let others_need_it = || scheduler.is_claimed.get() || !scheduler.is_stuck();
        let must_yield =
            now >= scheduler.quantum_end.get() && (others_need_it() || me.is_released());
        if must_yield {
            scheduler.operations.set(QUANTUM_ENDED);
        }
        must_yield
    });
    if must_yield && me.may_suspend() {
        make_way(me);
    }
}

/// How many coroutines to resume between two readings of the clock.
///
/// It starts at one in each turn and grows while they prove quick. It grows past the length of the
/// active list only once the whole list has: a slow coroutine that keeps yielding would otherwise
/// fill a stride that a crowd of quick ones had earned.
pub(super) struct Stride {
    len: usize,
    covers_all: bool,
    began: Moment,
}

impl Stride {
    /// Long enough for the clock to cost under a nanosecond for each switch.
    const LONGEST: usize = 64;
    const QUICK: Duration = Duration::from_micros(100);

    #[inline]
    pub(super) fn first(now: Moment, active: usize) -> Self {
        Self { len: 1, covers_all: active <= 1, began: now }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn next(self, now: Moment, active: usize) -> Self {
        let len = match now < self.began.plus(Self::QUICK) {
            true if self.covers_all => self.len * 2,
            true => active.min(self.len * 2),
            false => active.min(self.len / 2),
        };
        let len = len.clamp(1, Self::LONGEST);
        Self { len, covers_all: len >= active, began: now }
    }
}
