//! Waiting in spite of cancellation.

use crate::event_loop::Entered;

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
    let _shield = Entered::if_cancellable().map(Shield::raise);
    f()
}

struct Shield(Entered);

impl Shield {
    fn raise(entered: Entered) -> Self {
        entered.record().raise_shield(entered.region());
        Self(entered)
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        self.0.record().lower_shield(self.0.region());
    }
}
