//! The limits that keep timers and I/O from waiting much past 1 ms. This file only does the
//! accounting: `turn` and `yielding` act on it.

use std::cell::Cell;
use std::time::Duration;

use crate::time::Moment;

/// For how long a turn goes on resuming coroutines that were woken during it.
pub(super) const SLICE: Duration = Duration::from_micros(500);

/// For how long a coroutine goes on while its operations never have to wait.
///
/// It gets this even in a turn that has run over, or a busy loop would starve the one that accepts
/// connections. Coroutines that it resumes by hand share it.
pub(super) struct Quantum {
    operations: Cell<u8>,
    end: Cell<Moment>,
}

impl Quantum {
    const LENGTH: Duration = Duration::from_micros(250);
    /// A request that is one read and one write never reads the clock.
    const OPERATIONS_PER_CHECK: u8 = 4;
    /// A count that is one short of a check, and that counting alone never reaches.
    const USED_UP: u8 = 3 * Self::OPERATIONS_PER_CHECK - 1;

    pub(super) const fn new() -> Self {
        Self { operations: Cell::new(0), end: Cell::new(Moment::PAST) }
    }

    #[inline]
    pub(super) fn renew(&self) {
        self.operations.set(0);
    }

    /// Returns whether it is time to read the clock, in which case the caller must `check`.
    #[inline]
    pub(super) fn count_operation(&self) -> bool {
        self.operations.update(|count| count + 1);
        self.operations.get().is_multiple_of(Self::OPERATIONS_PER_CHECK)
    }

    /// Returns whether the time is up. It counts from the first check.
    pub(super) fn check(&self, now: Moment) -> bool {
        if self.operations.replace(Self::OPERATIONS_PER_CHECK) == Self::OPERATIONS_PER_CHECK {
            self.end.set(now.plus(Self::LENGTH));
        }
        now >= self.end.get()
    }

    /// Has the very next operation check, so that if a nested coroutine yields to its resumer, the
    /// resumer yields too.
    pub(super) fn mark_used_up(&self) {
        self.operations.set(Self::USED_UP);
    }

    #[inline]
    pub(super) fn is_used_up(&self) -> bool {
        self.operations.get() == Self::USED_UP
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
