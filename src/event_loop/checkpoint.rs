//! What an operation does in place of a wait: it makes way in time, and notices cancellation.

use std::hint;

use super::budget::Cost;
use super::cancelled::Cancelled;
use super::scheduler::with_scheduler;
use super::wait::Cut;
use super::{outside, yielding};
use crate::coroutine::with_running;

/// Starts an operation that may complete without waiting: lets others run if the caller has had
/// its share, and fails if it is cancelled.
#[inline(always)]
pub(crate) fn begin_operation(cost: Cost) -> Result<(), Cancelled> {
    let is_cancelled = with_running(
        #[inline(always)]
        |running| {
            let Some(me) = running else {
                hint::cold_path();
                return spend_outside(cost);
            };
            yielding::spend(cost);
            me.is_cancelled()
        },
    );
    if is_cancelled {
        hint::cold_path();
        return Err(refuse());
    }
    Ok(())
}

/// Returns whether the thread is cancelled.
#[cold]
fn spend_outside(cost: Cost) -> bool {
    if outside::must_block() {
        return false;
    }
    yielding::spend(cost);
    outside::is_cancelled()
}

#[cold]
fn refuse() -> Cancelled {
    yielding::spend_on_failure();
    Cut.blame()
}

/// For a long computation to call now and then: fails if the caller is cancelled, and lets other
/// coroutines run if it has held the loop for a quarter of a millisecond.
///
/// Each call reads the clock, so make one every few microseconds at most.
///
/// # Errors
///
/// If the caller is cancelled. For a [`timeout`](crate::timeout), that counts as a wait cut short.
///
/// # Examples
///
/// ```
/// use std::time::Duration;
///
/// coloop::run(|| {
///     let endless = coloop::timeout(Duration::from_millis(2), || {
///         while coloop::checkpoint().is_ok() {
///             std::hint::black_box((0..10_000_u64).sum::<u64>());
///         }
///     });
///     assert_eq!(endless, Err(coloop::Elapsed));
/// });
/// ```
#[doc(alias = "check_cancelled")]
pub fn checkpoint() -> Result<(), Cancelled> {
    with_running(|running| {
        let Some(me) = running else { return begin_operation(Cost::Unknown) };
        yielding::spend(Cost::Unknown);
        me.expire_deadlines(with_scheduler(|scheduler| scheduler.timers.last_stamp()));
        if me.is_cancelled() { Err(refuse()) } else { Ok(()) }
    })
}
