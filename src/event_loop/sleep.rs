//! Waiting for time to pass.

use std::thread;
use std::time::Duration;

use super::wait::{Cancelled, Site, begin_operation, wait};
use super::yielding::yield_now;
use crate::coroutine::{Reason, with_running};
use crate::time::{Moment, Timeout};

/// Suspends the calling coroutine for at least `duration`, which may be anything up to
/// [`Duration::MAX`]. A duration of zero only lets the others run.
///
/// Outside a coroutine it blocks the thread.
///
/// # Errors
///
/// If the task is cancelled, before the call or during it.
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
#[track_caller]
pub fn sleep(duration: Duration) -> Result<(), Cancelled> {
    let site = Site::here(Reason::Time);
    with_running(|running| {
        let Some(me) = running else {
            thread::sleep(duration);
            return Ok(());
        };
        if duration.is_zero() {
            yield_now();
            return begin_operation(me);
        }
        // A sleep always needs the clock, so putting off the reading would only make it late.
        wait(me, [], &mut Timeout::At(Moment::now().plus(duration)), site).map(drop)
    })
}
