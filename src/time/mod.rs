//! Time: the clock, the millisecond wheel, and the timers that join the two.

mod clock;
mod stopwatch;
mod timers;
mod wheel;

pub(crate) use self::clock::{Moment, Timeout, block_until};
pub(crate) use self::stopwatch::Stopwatch;
pub(crate) use self::timers::{Alarm, Timed, Timers};
