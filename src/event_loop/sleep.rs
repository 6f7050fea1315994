//! Waiting for time to pass.

use std::thread;
use std::time::{Duration, Instant};

use super::budget::Cost;
use super::cancelled::Cancelled;
use super::checkpoint::begin_operation;
use super::outside::must_block;
use super::wait::{Site, wait};
use super::yielding::yield_now;
use crate::coroutine::Reason;
use crate::time::{Moment, Timeout};

/// Suspends the calling coroutine for at least `duration`, which may be anything up to
/// [`Duration::MAX`]. A duration of zero only lets the others run.
///
/// Outside a coroutine it blocks the thread.
///
/// # Errors
///
/// If the caller is cancelled, before the call or during it.
///
/// # Examples
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// coloop::run(|| coloop::sleep(Duration::from_millis(5)))?;
/// assert!(start.elapsed() >= Duration::from_millis(5));
/// # Ok::<(), coloop::Cancelled>(())
/// ```
#[inline(always)]
#[track_caller]
pub fn sleep(duration: Duration) -> Result<(), Cancelled> {
    match begin_sleep(duration)? {
        Some(end) => wait((), &mut Timeout::At(end), Site::here(Reason::Time)).map(drop),
        None => Ok(()),
    }
}

/// As [`sleep`], until `deadline`.
///
/// # Errors
///
/// If the caller is cancelled, before the call or during it.
#[inline(always)]
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Result<(), Cancelled> {
    sleep(deadline.saturating_duration_since(Instant::now()))
}

/// Returns the deadline to wait for, unless it has done all the sleeping.
fn begin_sleep(duration: Duration) -> Result<Option<Moment>, Cancelled> {
    if must_block() {
        thread::sleep(duration);
        return Ok(None);
    }
    if duration.is_zero() {
        yield_now();
        return begin_operation(Cost::Memory).map(|()| None);
    }
    // A sleep always needs the clock, so putting off the reading would only make it late.
    Ok(Some(Moment::now().plus(duration)))
}
