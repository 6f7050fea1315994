//! The limits that keep timers and I/O from waiting much past 1 ms. This file only does the
//! accounting: `turn` and `yielding` act on it.

use std::cell::Cell;
use std::time::Duration;

use crate::time::Moment;

/// For how long a turn goes on resuming coroutines that were woken during it.
pub(super) const SLICE: Duration = Duration::from_micros(500);

/// How far an operation brings the next reading of the clock nearer.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    /// It takes a few nanoseconds, far less than reading the clock.
    Memory = 1,
    /// A request that is one read and one write never reads the clock.
    SystemCall = 4,
    /// There is no telling what the caller has done since the last.
    Unknown = 64,
}

/// For how long a coroutine goes on while its operations never have to wait.
///
/// It gets this even in a turn that has run over, or a busy loop would starve the one that accepts
/// connections. Coroutines that it resumes by hand share it.
///
/// The first reading of the clock starts it. The second comes soon, to find out how much work lies
/// between the operations, and that sets the pace of the others.
#[repr(C)]
pub(super) struct Quantum {
    /// What operations may cost before the clock is read.
    credit: Cell<i8>,
    phase: Cell<Phase>,
    /// The last reading, and the credit that it gave.
    checked: Cell<(Moment, i8)>,
    end: Cell<Moment>,
    /// How many readings have found the time up and been excused.
    excuses: Cell<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Untimed,
    Timed,
    UsedUp,
}

impl Quantum {
    const LENGTH: Duration = Duration::from_micros(250);
    const BETWEEN_CHECKS: Duration = Duration::from_micros(60);
    const FIRST_CREDIT: i8 = 4 * Cost::SystemCall as i8;
    const MOST_CREDIT: i8 = Cost::Unknown as i8;

    pub(super) const fn new() -> Self {
        Self {
            credit: Cell::new(Self::FIRST_CREDIT),
            phase: Cell::new(Phase::Untimed),
            checked: Cell::new((Moment::PAST, 0)),
            end: Cell::new(Moment::PAST),
            excuses: Cell::new(0),
        }
    }

    #[inline]
    pub(super) fn renew(&self) {
        self.credit.set(Self::FIRST_CREDIT);
        self.phase.set(Phase::Untimed);
    }

    /// Returns whether it is time to read the clock, in which case the caller must `check`.
    #[inline(always)]
    pub(super) fn charge(&self, cost: Cost) -> bool {
        self.credit.update(|credit| credit.wrapping_sub(cost as i8));
        self.credit.get() <= 0
    }

    /// For a caller that cannot yield. The next operation will check if it is time to.
    pub(super) fn charge_later(&self, cost: Cost) {
        self.credit.update(|credit| (credit - cost as i8).max(0));
    }

    /// Returns whether the time is up.
    pub(super) fn check(&self, now: Moment) -> bool {
        let credit = if self.phase.replace(Phase::Timed) == Phase::Untimed {
            self.end.set(now.plus(Self::LENGTH));
            self.excuses.set(0);
            Cost::Memory as i8
        } else {
            let (then, given) = self.checked.get();
            let affordable = given as u64 * Self::BETWEEN_CHECKS.as_nanos() as u64;
            (affordable / now.nanos_since(then).max(1)).clamp(1, Self::MOST_CREDIT as u64) as i8
        };
        self.credit.set(credit);
        self.checked.set((now, credit));
        now >= self.end.get()
    }

    /// Whether a caller whose time is up, and who had better not yield, may go on nevertheless.
    #[cfg(feature = "hook")]
    pub(super) fn excuse(&self) -> bool {
        const MOST_EXCUSES: u16 = 1000;
        self.excuses.update(|count| (count + 1) % MOST_EXCUSES);
        self.excuses.get() > 0
    }

    /// Has the very next operation check, so that if a nested coroutine yields to its resumer, the
    /// resumer yields too.
    pub(super) fn mark_used_up(&self) {
        self.credit.set(0);
        self.phase.set(Phase::UsedUp);
        self.end.set(Moment::PAST);
    }

    #[inline]
    pub(super) fn is_used_up(&self) -> bool {
        self.phase.get() == Phase::UsedUp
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
    const LONGEST: usize = 256;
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
