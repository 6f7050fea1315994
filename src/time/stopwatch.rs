//! When a relative deadline starts: now, unless reading the clock would be most of the work.
//!
//! A deadline covers code that may compute before it waits, so it should count from the call. But
//! in a burst of calls that are a few nanoseconds apart, the clock would triple their cost. There,
//! and only there, it counts from the loop's next reading, as the timeout of a single wait does.

use std::cell::Cell;
use std::time::Duration;

use super::clock::Moment;

/// How many starts make a burst, if they all come within `BURST_TIME`.
const BURST_LEN: u8 = 128;
const BURST_TIME: Duration = Duration::from_micros(32);

pub(crate) struct Stopwatch {
    skips_left: Cell<u8>,
    /// How many starts there will have been since `since`, once the skips are used up.
    starts: Cell<u8>,
    since: Cell<Moment>,
}

impl Stopwatch {
    pub(crate) const fn new() -> Self {
        Self { skips_left: Cell::new(0), starts: Cell::new(0), since: Cell::new(Moment::PAST) }
    }

    /// Whether this start goes without a reading. If not, the caller must `read`.
    #[inline(always)]
    pub(crate) fn skip(&self) -> bool {
        self.skips_left.get().checked_sub(1).inspect(|&left| self.skips_left.set(left)).is_some()
    }

    pub(crate) fn read(&self) -> Moment {
        let now = Moment::now();
        self.starts.update(|starts| starts + 1);
        if self.starts.get() == BURST_LEN {
            let is_burst = now < self.since.replace(now).plus(BURST_TIME);
            self.skips_left.set(if is_burst { BURST_LEN - 1 } else { 0 });
            self.starts.set(self.skips_left.get());
        }
        now
    }

    /// Ends a burst.
    #[inline]
    pub(crate) fn reset(&self) {
        if self.skips_left.take() > 0 {
            self.starts.set(0);
        }
    }
}
