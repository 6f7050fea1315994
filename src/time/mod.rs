//! Time: the clock, the millisecond wheel, and the timers that join the two.

mod clock;
mod timers;
mod wheel;

pub(crate) use self::clock::{Moment, Timeout, block_until};
pub(crate) use self::timers::{Alarm, Timed, Timers};
