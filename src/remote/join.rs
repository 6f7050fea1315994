//! Waiting for the result of work on another thread.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::handle::Guest;
use crate::coroutine::{Panic, Reason, is_release};
use crate::cross::{Condition, Listener, Promise};
use crate::event_loop::{Cancelled, Site, wait_until};
use crate::task::JoinError;

pub(crate) type Outcome<T> = Promise<Result<T, Panic>>;

/// The right to the result of a blocking job, or of a task on another loop. Dropping it detaches
/// the work, which runs on.
///
/// It can move to any thread, and async code can await it.
pub struct JoinHandle<T> {
    listener: Listener<Arc<Outcome<T>>>,
    /// For a task.
    guest: Option<Guest>,
}

impl<T> JoinHandle<T> {
    /// Also returns the side of the worker.
    pub(super) fn new(guest: Option<Guest>) -> (Self, Duty<T>) {
        let outcome = Arc::new(Promise::new());
        (Self { listener: Listener::new(Arc::clone(&outcome)), guest }, Duty(outcome))
    }

    /// Waits for the work to end, and returns what its closure returned.
    ///
    /// # Errors
    ///
    /// If the work panicked, was withdrawn by [`cancel`](Self::cancel), or was dropped with its
    /// loop. Also if the *caller* is cancelled first, which detaches the work; see
    /// [`wait`](Self::wait).
    #[inline]
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        _ = self.wait();
        self.take_result()
    }

    /// Waits for the work to end, and keeps the handle.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled first.
    #[inline]
    #[track_caller]
    pub fn wait(&self) -> Result<(), Cancelled> {
        if self.is_finished() {
            return Ok(());
        }
        wait_until(self.outcome(), Site::here(Reason::Thread))
    }

    /// Cancels a task, as [`coloop::JoinHandle::cancel`](crate::JoinHandle::cancel) does, unless
    /// its loop has been stopped. A blocking job is withdrawn if it has not started, and otherwise
    /// runs to its end.
    pub fn cancel(&self) {
        match &self.guest {
            Some(guest) => guest.cancel(),
            None => _ = self.withdraw(),
        }
    }

    /// Whether the work has ended, so that [`join`](Self::join) would not wait.
    pub fn is_finished(&self) -> bool {
        self.outcome().holds()
    }

    /// For a blocking job. Returns whether it will never run.
    pub(crate) fn withdraw(&self) -> bool {
        let has_claimed = self.outcome().claim();
        if has_claimed {
            self.outcome().settle(None);
        }
        has_claimed
    }

    pub(crate) fn outcome(&self) -> &Outcome<T> {
        self.listener.condition()
    }

    pub(crate) fn take_result(&self) -> Result<T, JoinError> {
        self.outcome().take().ok_or(None).and_then(|it| it.map_err(Some)).map_err(JoinError::new)
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.listener.listen(context.waker()).map(|()| self.take_result())
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("is_finished", &self.is_finished()).finish()
    }
}

/// The worker's side of a [`JoinHandle`]. If it is dropped first, the work counts as cancelled.
pub(super) struct Duty<T>(Arc<Outcome<T>>);

impl<T> Duty<T> {
    /// Something that calls `f` unless the work has been withdrawn, and reports how that ended.
    /// Only the release of a task unwinds from it.
    pub(super) fn work<F: FnOnce() -> T>(&self, f: F) -> impl FnOnce() + use<T, F> {
        let outcome = Arc::clone(&self.0);
        move || {
            if outcome.claim() {
                match panic::catch_unwind(AssertUnwindSafe(f)) {
                    Err(panic) if is_release(&*panic) => panic::resume_unwind(panic),
                    result => outcome.settle(Some(result)),
                }
            }
        }
    }
}

impl<T> Drop for Duty<T> {
    fn drop(&mut self) {
        self.0.settle(None);
    }
}
