//! Coroutines driven by hand: libco's `co_resume`, `co_yield_ct` and `co_self`.

use std::ops::Deref;
use std::rc::Rc;
use std::{error, fmt, io, panic};

use super::outcome::{self, Options};
use super::record::{Record, Status};
use super::registry;
use super::running::with_running;

/// The owner of a coroutine that is driven by hand. [`co_create`](crate::co_create) makes one.
///
/// # Dropping
///
/// Dropping it *releases* the coroutine: whatever it waits on is withdrawn, and its stack is
/// unwound as by a panic, so its destructors run. A coroutine that is running, because it drops
/// its own handle or its resumer's, is released when it next suspends. One whose
/// [`scope`](crate::scope) has a descendant that is running is unwound by the loop, after that has.
///
/// A stack that cannot be unwound is leaked and never reused. That happens under
/// `panic = "abort"`, and when the coroutine keeps catching the unwind. If the thread is
/// panicking already, such a coroutine cannot even suspend, and the drop does not return.
///
/// # Threads
///
/// A coroutine stays on the thread that created it:
///
/// ```compile_fail,E0277
/// let coroutine = coloop::co_create(|| ()).unwrap();
/// std::thread::spawn(move || coloop::co_resume(&coroutine));
/// ```
#[doc(alias = "co_release", alias = "co_free", alias = "stCoRoutine_t")]
#[must_use = "dropping a coroutine releases it"]
#[derive(Debug)]
pub struct Coroutine(CoroutineRef);

impl Coroutine {
    #[inline]
    #[track_caller]
    pub(crate) fn new(options: Options, f: impl FnOnce() + 'static) -> io::Result<Self> {
        Ok(Self(CoroutineRef(outcome::create(options, f)?.into_record())))
    }

    /// Releases the coroutine without unwinding it, as libco's `co_release` does. It is for one
    /// that runs C code. Its stack is freed, and its [locals](crate::CoroutineLocal) are dropped by
    /// the caller. If it is running, that happens when it next suspends.
    ///
    /// If it is waiting, it is first unwound as far as the innermost hook or
    /// [`from_c`](crate::hook::from_c).
    ///
    /// # Safety
    ///
    /// The frames that are not unwound vanish as by `longjmp`. They must hold no Rust value with a
    /// destructor, must not be inside a timeout, a scope or a shield, and nothing may use them
    /// afterwards.
    #[cfg(feature = "hook")]
    #[allow(unsafe_code)]
    #[inline]
    pub unsafe fn discard(self) {
        if !self.status().has_ended() {
            // SAFETY: the caller's promise.
            unsafe { self.0.0.mark_discarded() };
        }
    }
}

impl Deref for Coroutine {
    type Target = CoroutineRef;

    #[inline]
    fn deref(&self) -> &CoroutineRef {
        &self.0
    }
}

impl Drop for Coroutine {
    #[inline]
    fn drop(&mut self) {
        let record = &self.0.0;
        if !record.status().has_ended() {
            record.release();
        }
        record.abandon_panic();
        registry::recycle(record);
    }
}

/// Names a coroutine without owning it. [`co_self`] returns one, and a [`Coroutine`] dereferences
/// to one. Two are equal if they name the same coroutine.
#[derive(Clone)]
pub struct CoroutineRef(Rc<Record>);

impl CoroutineRef {
    /// Where the coroutine is in its life.
    #[inline]
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// The name given with [`Builder::name`](crate::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }
}

impl PartialEq for CoroutineRef {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for CoroutineRef {}

impl fmt::Debug for CoroutineRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.0, self.status())
    }
}

/// Why [`co_resume`] refused.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum ResumeError {
    /// The coroutine is the caller, or one of the caller's resumers.
    Running,
    /// Only the event loop may resume the coroutine: it is waiting, or it is a task.
    OnEventLoop,
    /// The coroutine has finished, panicked or been released.
    Ended,
}

impl fmt::Display for ResumeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "cannot resume a coroutine that is already running",
            Self::OnEventLoop => "cannot resume a coroutine that waits for the event loop",
            Self::Ended => "cannot resume a coroutine that has ended",
        })
    }
}

impl error::Error for ResumeError {}

/// Runs `coroutine` until it yields, waits or ends, and returns its status then.
///
/// A coroutine that waits, as in [`co_poll`](crate::co_poll) or [`sleep`](crate::sleep), returns
/// here at once, and the event loop resumes it later. While the loop has other work, so may one
/// whose I/O is always ready: it comes back [`Status::Ready`], so that the other work can run.
///
/// Coroutines may resume others, to any depth.
///
/// # Errors
///
/// If the coroutine is not [`Status::Suspended`].
///
/// # Panics
///
/// A panic that ends the coroutine during this call continues in the caller.
///
/// # Examples
///
/// ```
/// use coloop::{ResumeError, Status, co_create, co_resume, co_yield_ct};
///
/// let coroutine = co_create(|| {
///     println!("first");
///     co_yield_ct();
///     println!("second");
/// })?;
/// assert_eq!(co_resume(&coroutine), Ok(Status::Suspended));
/// assert_eq!(co_resume(&coroutine), Ok(Status::Finished));
/// assert_eq!(co_resume(&coroutine), Err(ResumeError::Ended));
/// # Ok::<(), std::io::Error>(())
/// ```
#[inline(always)]
pub fn co_resume(coroutine: &CoroutineRef) -> Result<Status, ResumeError> {
    // A task is never seen `Suspended`: the loop makes it ready again at once.
    match coroutine.0.resume_if(Status::Suspended) {
        Some(Status::Panicked) => Ok(propagate_panic(&coroutine.0)),
        Some(status) => Ok(status),
        None => Err(match coroutine.status() {
            Status::Running => ResumeError::Running,
            status if status.has_ended() => ResumeError::Ended,
            _ => ResumeError::OnEventLoop,
        }),
    }
}

/// A coroutine whose owner is gone has no panic to pass on.
#[cold]
fn propagate_panic(record: &Record) -> Status {
    record.take_panic().map_or(Status::Panicked, |panic| panic::resume_unwind(panic))
}

/// Suspends the calling coroutine until [`co_resume`], and returns to whoever resumed it.
///
/// The event loop drives a task, so there this is [`yield_now`](crate::yield_now). While the
/// coroutine unwinds, it returns at once.
///
/// # Panics
///
/// Outside a coroutine.
#[doc(alias = "co_yield")]
#[inline(always)]
#[track_caller]
pub fn co_yield_ct() {
    let in_coroutine = with_running(
        #[inline(always)]
        |running| {
            let Some(me) = running else { return false };
            if me.may_suspend() {
                me.suspend(if me.is_task() { Status::Ready } else { Status::Suspended });
                me.unwind_if_released();
            } else {
                me.refuse_foreign_stack();
            }
            true
        },
    );
    assert!(in_coroutine, "co_yield_ct was called outside a coroutine");
}

/// The coroutine or task that the caller runs in, or `None` on the thread's own stack.
///
/// ```
/// assert!(coloop::co_self().is_none());
/// coloop::run(|| assert_eq!(coloop::co_self().unwrap().name(), Some("main")));
/// ```
#[doc(alias = "GetCurrThreadCo")]
pub fn co_self() -> Option<CoroutineRef> {
    with_running(|running| running.map(|me| CoroutineRef(Rc::clone(&me))))
}
