//! Waiting in spite of cancellation.

use crate::event_loop::{Entered, in_region, is_cancellable};

/// Calls `f` with every cancellation from outside it held back, so that clean-up can wait. What
/// was held back takes effect when `f` returns.
///
/// A [`timeout`](crate::timeout) inside the shield works as usual, and should bound it. A shield
/// does not outlast the grace period of [`run`](crate::run), and does not let a coroutine suspend
/// while it unwinds.
///
/// ```
/// use std::time::Duration;
/// use coloop::{Cancelled, shield, sleep, timeout};
///
/// coloop::run(|| {
///     let task = coloop::spawn(|| {
///         assert_eq!(sleep(Duration::MAX), Err(Cancelled));
///         shield(|| timeout(Duration::from_secs(60), || sleep(Duration::from_millis(1))))
///     });
///     task.cancel();
///     assert_eq!(task.join().unwrap(), Ok(Ok(())));
/// });
/// ```
#[inline]
pub fn shield<T>(f: impl FnOnce() -> T) -> T {
    if !is_cancellable() {
        return f();
    }
    let shielded = |entered: Entered<'_>| {
        entered.record.raise_shield(entered.region);
        let _raised = Raised(entered);
        f()
    };
    in_region(shielded).0
}

struct Raised<'a>(Entered<'a>);

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.record.lower_shield(self.0.region);
    }
}
