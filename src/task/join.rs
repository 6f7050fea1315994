//! Waiting for a task's result.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{error, fmt, io};

use super::run::drive_until_end;
use crate::coroutine::{Outcome, Panic, Reason, Record, with_running};
use crate::event_loop::{self, Cancelled, Site, Turner, wait};
use crate::sys::poll::Events;
use crate::time::Timeout;

/// The right to a task's result. Dropping it detaches the task, which runs on.
///
/// It stays on the task's thread:
///
/// ```compile_fail,E0277
/// let task = coloop::spawn(|| ());
/// std::thread::spawn(move || task.is_finished());
/// ```
pub struct JoinHandle<T>(Outcome<T>);

impl<T> JoinHandle<T> {
    #[inline]
    pub(super) fn new(outcome: Outcome<T>) -> Self {
        Self(outcome)
    }

    /// Waits for the task to end, and returns what its closure returned.
    ///
    /// Outside a coroutine it turns the event loop until then.
    ///
    /// # Errors
    ///
    /// If the task panicked, or [`run`](crate::run) had to unwind it. Also if the *caller* is
    /// cancelled before the task has ended, which detaches the task.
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
        if !self.is_finished() {
            wait_for_end(self.0.record());
        }
        self.0.take().ok_or_else(|| JoinError::of(self.0.record()))
    }

    /// Cancels the task: the wait that it is in fails with [`Cancelled`], and so does every later
    /// one. The task goes on from there, and its result can still be joined.
    ///
    /// ```
    /// coloop::run(|| {
    ///     let task = coloop::spawn(|| coloop::sleep(std::time::Duration::MAX));
    ///     task.cancel();
    ///     assert_eq!(task.join().unwrap(), Err(coloop::Cancelled));
    /// });
    /// ```
    pub fn cancel(&self) {
        event_loop::cancel(self.0.record());
    }

    /// Whether the task has ended, so that [`join`](Self::join) would not wait.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.0.record().status().has_ended()
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinHandle({}: {:?})", self.0.record(), self.0.record().status())
    }
}

/// Returns early if the caller is cancelled.
#[inline(always)]
#[track_caller]
fn wait_for_end(task: &Record) {
    let site = Site::here(Reason::Join);
    let in_coroutine = with_running(
        #[inline(always)]
        |running| {
            let Some(me) = running else { return false };
            _ = wait(me, [(&task.joiners, Events::all())], &mut Timeout::Never, site);
            true
        },
    );
    if !in_coroutine {
        block_until_end(task);
    }
}

#[cold]
#[track_caller]
fn block_until_end(task: &Record) {
    let turner = Turner::claim("JoinHandle::join");
    if let Err(error) = turner.and_then(|turner| drive_until_end(&turner, task)) {
        panic!("{error}");
    }
}

/// Why [`JoinHandle::join`] has no result: the task panicked, or the join was cancelled.
pub struct JoinError {
    /// The lock makes the error `Sync`, as `Box<dyn Error + Send + Sync>` needs.
    panic: Option<Box<Mutex<Panic>>>,
}

impl JoinError {
    #[cold]
    fn of(task: &Record) -> Self {
        Self { panic: task.take_panic().map(|panic| Box::new(Mutex::new(panic))) }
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

impl error::Error for JoinError {}

/// A cancelled join becomes `ECANCELED`, as every cancelled wait does.
impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        if error.is_panic() { Self::other(error) } else { Cancelled.into() }
    }
}
