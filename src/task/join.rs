//! Waiting for a task's result.

use std::any::Any;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll};
use std::{error, fmt, io};

use crate::coroutine::{Outcome, Panic, Place, Reason};
use crate::event_loop::{self, Cancelled, Site, wait_or_abandon};
use crate::time::Timeout;

/// The right to a task's result. Dropping it detaches the task, which runs on.
///
/// Async code on the same thread can await it, while something turns the loop. It stays on the
/// task's thread:
///
/// ```compile_fail,E0277
/// let task = coloop::spawn(|| ());
/// std::thread::spawn(move || task.is_finished());
/// ```
pub struct JoinHandle<T>(Outcome<T>);

impl<T> JoinHandle<T> {
    /// Schedules a new task.
    #[inline]
    pub(super) fn start(outcome: Outcome<T>) -> Self {
        event_loop::schedule(outcome.record());
        Self(outcome)
    }

    /// Waits for the task to end, and returns what its closure returned.
    ///
    /// Outside a coroutine it turns the event loop until then.
    ///
    /// # Errors
    ///
    /// If the task panicked, or [`run`](crate::run) had to unwind it. Also if the *caller* is
    /// cancelled before the task has ended, which detaches the task; see [`wait`](Self::wait).
    ///
    /// # Panics
    ///
    /// Outside a coroutine, if the loop is deadlocked or cannot be turned, as in a callback.
    ///
    /// # Examples
    ///
    /// ```
    /// coloop::run(|| {
    ///     let error = coloop::spawn(|| panic!("boom")).join().unwrap_err();
    ///     assert_eq!(error.to_string(), "the task panicked: boom");
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        _ = self.wait();
        self.take_result()
    }

    /// Waits for the task to end, and keeps the handle. Unlike with [`join`](Self::join), the
    /// result can still be had after a wait that was cut short.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before the task has ended.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// coloop::run(|| {
    ///     let task = coloop::spawn(|| coloop::sleep(Duration::MAX).is_ok());
    ///     if coloop::timeout(Duration::from_millis(1), || task.wait()).is_err() {
    ///         task.cancel();
    ///     }
    ///     assert!(!task.join().unwrap());
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) -> Result<(), Cancelled> {
        if self.is_finished() {
            return Ok(());
        }
        match wait_or_abandon(self.place(), &mut Timeout::Never, Site::here(Reason::Join), |_| ()) {
            // The task may have ended between the cancellation and now.
            Err(cut) if !self.is_finished() => Err(cut.blame()),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn take_result(&self) -> Result<T, JoinError> {
        self.0.take().ok_or_else(|| JoinError::new(self.0.record().take_panic()))
    }

    /// Where to be notified of the task's end.
    #[inline(always)]
    pub(crate) fn place(&self) -> Place<'_> {
        self.0.record().joiners.place()
    }

    /// Cancels the task: the wait that it is in fails with [`Cancelled`], and so does every later
    /// one, except inside a [`shield`](crate::shield). The children of its scopes are cancelled
    /// too. The task goes on from there, and its result can still be joined.
    ///
    /// ```
    /// coloop::run(|| {
    ///     let task = coloop::spawn(|| coloop::sleep(std::time::Duration::MAX));
    ///     task.cancel();
    ///     assert_eq!(task.join().unwrap(), Err(coloop::Cancelled));
    /// });
    /// ```
    pub fn cancel(&self) {
        self.0.record().cancel();
    }

    /// Whether the task has ended, so that [`join`](Self::join) would not wait.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.0.record().status().has_ended()
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // Cloning is the user's code, so it comes before the look.
        let waker = context.waker().clone();
        if self.is_finished() {
            return Poll::Ready(self.take_result());
        }
        self.0.record().wake_at_end(waker);
        Poll::Pending
    }
}

/// The result is never pinned.
impl<T> Unpin for JoinHandle<T> {}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinHandle({}: {:?})", self.0.record(), self.0.record().status())
    }
}

/// Why [`JoinHandle::join`] has no result: the task panicked, or the join was cancelled.
pub struct JoinError {
    /// The lock makes the error `Sync`, as `Box<dyn Error + Send + Sync>` needs.
    panic: Option<Box<Mutex<Panic>>>,
}

impl JoinError {
    #[cold]
    pub(crate) fn new(panic: Option<Panic>) -> Self {
        Self { panic: panic.map(|panic| Box::new(Mutex::new(panic))) }
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.panic.is_some()
    }

    /// Whether the caller was cancelled, or the task was unwound before it returned.
    pub fn is_cancelled(&self) -> bool {
        self.panic.is_none()
    }

    /// The payload of the task's panic, for [`std::panic::resume_unwind`].
    pub fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        self.panic.map(|panic| panic.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(panic) = &self.panic else { return f.write_str("the join was cancelled") };
        let panic = panic.lock().unwrap_or_else(PoisonError::into_inner);
        let literal = panic.downcast_ref::<&str>().copied();
        match literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str)) {
            Some(message) => write!(f, "the task panicked: {message}"),
            None => f.write_str("the task panicked"),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl error::Error for JoinError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.is_cancelled().then_some(&Cancelled)
    }
}

/// A cancelled join becomes `ECANCELED`, as every cancelled wait does.
impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        if error.is_panic() { Self::other(error) } else { Cancelled.into() }
    }
}
