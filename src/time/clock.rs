//! The monotonic clock as a plain integer.

use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::epoll::EpollTimeout;

const NANOS_PER_TICK: u64 = 1_000_000;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Nanoseconds since the process first asked. Arithmetic saturates, 584 years from then.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Moment(pub(super) u64);

impl Moment {
    /// A moment that has always passed.
    pub(crate) const PAST: Self = Self(0);

    #[inline]
    pub(crate) fn now() -> Self {
        Instant::now().into()
    }

    #[inline]
    pub(crate) fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }

    #[cfg(feature = "hook")]
    #[inline]
    pub(crate) fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }

    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The last tick at or before this moment.
    pub(super) fn tick_reached(self) -> u64 {
        self.0 / NANOS_PER_TICK
    }

    /// The first tick at or after this moment.
    #[inline]
    pub(super) fn tick_due(self) -> u64 {
        self.0.saturating_add(NANOS_PER_TICK - 1) / NANOS_PER_TICK
    }

    pub(super) fn of_tick(tick: u64) -> Self {
        Self(tick.saturating_mul(NANOS_PER_TICK))
    }
}

impl From<Instant> for Moment {
    #[inline]
    fn from(instant: Instant) -> Self {
        Self(nanos(instant.saturating_duration_since(*EPOCH)))
    }
}

impl From<Moment> for Instant {
    fn from(moment: Moment) -> Self {
        *EPOCH + Duration::from_nanos(moment.0)
    }
}

#[inline]
pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}

/// When a wait gives up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Timeout {
    Never,
    /// Counted from the next reading of the clock, which a short wait may never need.
    After(Duration),
    At(Moment),
}

impl Timeout {
    /// Fixes a relative timeout to the present, and returns the deadline if there is one.
    pub(crate) fn stamp(&mut self) -> Option<Moment> {
        let deadline = match *self {
            Self::Never => return None,
            Self::After(duration) => Moment::now().plus(duration),
            Self::At(deadline) => deadline,
        };
        *self = Self::At(deadline);
        Some(deadline)
    }
}

impl From<Option<Duration>> for Timeout {
    #[inline]
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Never, Self::After)
    }
}

/// Calls `poll`, a system call that counts events, until it finds some or `deadline` has passed.
/// Each call gets the time left, rounded up, so neither a signal nor rounding ends the wait early.
pub(crate) fn block_until(
    deadline: Option<Moment>,
    mut poll: impl FnMut(EpollTimeout) -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        let millis_left = deadline.map(|deadline| match deadline {
            Moment::PAST => 0,
            _ => deadline.nanos_since(Moment::now()).div_ceil(NANOS_PER_TICK),
        });
        let timeout = millis_left
            .map_or(EpollTimeout::NONE, |millis| millis.try_into().unwrap_or(EpollTimeout::MAX));
        match poll(timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) if timeout == EpollTimeout::MAX => {}
            result => return result,
        }
    }
}
