//! Cancelling a stretch of code from elsewhere.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use slab::Slab;

use crate::coroutine::{Place, Region, WaitQueue};
use crate::event_loop::{Cancelled, in_region};

/// Cancels whatever [`run`](Self::run)s inside it, when any clone says so.
///
/// Any number of coroutines may be inside at once. Once cancelled, it stays cancelled.
/// [`select::cancelled`](crate::select::cancelled) waits for that from outside.
///
/// ```
/// use std::time::Duration;
/// use coloop::{CancelScope, Cancelled};
///
/// coloop::run(|| {
///     let stop = CancelScope::new();
///     let handle = stop.clone();
///     coloop::spawn(move || handle.cancel());
///     assert_eq!(stop.run(|| coloop::sleep(Duration::MAX)), Err(Cancelled));
///     assert_eq!(coloop::sleep(Duration::from_millis(1)), Ok(()));
/// });
/// ```
#[doc(alias = "CancellationToken")]
#[derive(Clone, Default)]
pub struct CancelScope(Rc<State>);

#[derive(Default)]
struct State {
    is_cancelled: Cell<bool>,
    /// The region of each `run` that is under way.
    inside: RefCell<Slab<Rc<Region>>>,
    watchers: WaitQueue,
}

impl CancelScope {
    /// A scope that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `f`, and cancels it as [`timeout`](crate::timeout) does when the scope is cancelled.
    ///
    /// # Errors
    ///
    /// Only if this scope made a wait fail; what `f` returned is then dropped.
    ///
    /// # Panics
    ///
    /// In a callback of the loop.
    #[inline]
    pub fn run<T>(&self, f: impl FnOnce() -> T) -> Result<T, Cancelled> {
        let (value, has_cut_a_wait) = in_region(|entered| {
            let _inside = Inside::new(&self.0, entered.share());
            f()
        });
        if has_cut_a_wait { Err(Cancelled) } else { Ok(value) }
    }

    /// Makes every wait inside fail, now and in later calls of [`run`](Self::run).
    pub fn cancel(&self) {
        if !self.0.is_cancelled.replace(true) {
            self.0.inside.borrow().iter().for_each(|(_, region)| region.cancel());
            self.0.watchers.notify_all();
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.get()
    }

    /// Where to be notified of the cancellation.
    #[inline]
    pub(crate) fn place(&self) -> Place<'_> {
        self.0.watchers.place()
    }
}

impl fmt::Debug for CancelScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelScope").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

struct Inside<'a> {
    state: &'a State,
    key: usize,
}

impl<'a> Inside<'a> {
    fn new(state: &'a State, region: Rc<Region>) -> Self {
        if state.is_cancelled.get() {
            region.cancel();
        }
        Self { state, key: state.inside.borrow_mut().insert(region) }
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.state.inside.borrow_mut().remove(self.key);
    }
}
