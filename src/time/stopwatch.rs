//! Starting relative deadlines: from now, unless reading the clock would be most of the work.
//!
//! A deadline covers code that may compute before it waits, so it should count from the call. But
//! in a burst of calls that are a few nanoseconds apart, the clock would triple their cost. There,
//! and only there, it counts from the loop's next reading, as the timeout of a single wait does.

use std::cell::Cell;
use std::time::Duration;

use super::clock::{Moment, Timeout};

/// How many starts make a burst, if they all come within `BURST_TIME`.
const BURST_LEN: u8 = 64;
const BURST_TIME: Duration = Duration::from_micros(16);

pub(crate) struct Stopwatch {
    starts: Cell<u8>,
    /// When `starts` was last zero.
    since: Cell<Moment>,
    in_burst: Cell<bool>,
}

impl Stopwatch {
    pub(crate) const fn new() -> Self {
        Self { starts: Cell::new(0), since: Cell::new(Moment::PAST), in_burst: Cell::new(false) }
    }

    #[inline(always)]
    pub(crate) fn start(&self, duration: Duration) -> Timeout {
        self.starts.update(|starts| starts + 1);
        if self.in_burst.get() && self.starts.get() < BURST_LEN {
            return Timeout::After(duration);
        }
        Timeout::At(self.read_clock().plus(duration))
    }

    /// Ends a burst.
    #[inline]
    pub(crate) fn reset(&self) {
        self.in_burst.set(false);
    }

    #[cold]
    fn read_clock(&self) -> Moment {
        let now = Moment::now();
        if self.starts.get() == BURST_LEN {
            self.starts.set(0);
            self.in_burst.set(now < self.since.replace(now).plus(BURST_TIME));
        }
        now
    }
}
