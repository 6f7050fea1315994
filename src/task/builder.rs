//! Every way to make a coroutine.

use std::io;

use super::join::JoinHandle;
use super::run::run_to_end;
use crate::coroutine::{self, Coroutine, Driver, Options, StackChoice};
use crate::event_loop;
use crate::stack::StackSize;

/// Runs `f` as a task on this thread's event loop, and returns its result.
///
/// When `f` returns, every other task of the thread is cancelled, so that its waits fail. Any that
/// is still there 100 ms later, even in a [`shield`](crate::shield), is unwound.
/// Either way its destructors run before `run` returns, unless it
/// [cannot be unwound](Coroutine#dropping).
///
/// Coroutines driven by hand and [`Item`](crate::Item)s belong to their handles, and stay, but the
/// children of their scopes are tasks like any other. A [`timeout`](crate::timeout) around the call
/// of `run` does not reach into it.
///
/// # Panics
///
/// If `f` or a callback panics, and wherever [`Builder::run`] returns an error.
///
/// # Examples
///
/// ```
/// let greeting = String::from("hello");
/// let len = coloop::run(|| {
///     let task = coloop::spawn(|| 2);
///     greeting.len() + task.join().unwrap()
/// });
/// assert_eq!(len, 7);
/// ```
#[track_caller]
pub fn run<T>(f: impl FnOnce() -> T) -> T {
    match Builder::new().run(f) {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Starts `f` as a task on this thread's event loop. It first runs when the caller waits or
/// yields, or, outside a coroutine, when the loop is next turned.
///
/// # Panics
///
/// If there is no room for its stack. [`Builder::spawn`] returns that as an error.
///
/// # Examples
///
/// ```
/// use std::{cell::Cell, rc::Rc};
///
/// coloop::run(|| {
///     let shared = Rc::new(Cell::new(1));
///     let copy = Rc::clone(&shared);
///     coloop::spawn(move || copy.set(2)).join().unwrap();
///     assert_eq!(shared.get(), 2);
/// });
/// ```
///
/// A task may outlive its caller, so it cannot borrow:
///
/// ```compile_fail,E0373
/// let local = 1;
/// coloop::spawn(|| local + 1);
/// ```
#[inline]
#[track_caller]
pub fn spawn<T: 'static>(f: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    match Builder::new().spawn(f) {
        Ok(handle) => handle,
        Err(error) => cannot_spawn(error),
    }
}

#[cold]
#[track_caller]
pub(crate) fn cannot_spawn(error: io::Error) -> ! {
    panic!("cannot spawn a task: {error}")
}

/// Creates a coroutine that runs `f` when [`co_resume`](crate::co_resume) says so.
///
/// # Errors
///
/// If there is no room for its stack.
#[inline]
#[track_caller]
pub fn co_create(f: impl FnOnce() + 'static) -> io::Result<Coroutine> {
    Builder::new().co_create(f)
}

#[inline]
#[track_caller]
pub(super) fn create_by_hand(
    options: Options,
    f: impl FnOnce() + 'static,
) -> io::Result<Coroutine> {
    event_loop::expect_coroutine();
    Coroutine::new(options, f)
}

/// Sets the name and stack size of a new task or coroutine, and returns errors in making it.
///
/// ```
/// coloop::run(|| {
///     let task = coloop::Builder::new().name("parser").stack_size(1 << 20).spawn(|| {
///         std::hint::black_box([0_u8; 300 << 10]).len()
///     })?;
///     assert_eq!(task.join()?, 300 << 10);
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "stCoRoutineAttr_t")]
#[derive(Clone, Default, Debug)]
#[must_use]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

impl Builder {
    /// No name, and a stack of 256 KiB.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The name to show in reports of stack overflows and deadlocks.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The size of the stack in bytes: from 32 KiB to 1 GiB, rounded up to a power of two. Only
    /// the pages that are touched take memory. An overflow aborts the process with a report.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: Some(bytes), ..self }
    }

    /// As [`spawn`].
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) if the stack size is out of range.
    /// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if there is no room for the stack.
    #[inline]
    #[track_caller]
    pub fn spawn<T: 'static>(self, f: impl FnOnce() -> T + 'static) -> io::Result<JoinHandle<T>> {
        Ok(JoinHandle::start(coroutine::create(self.options(Driver::Loop)?, f)?))
    }

    /// As [`co_create`].
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    #[inline]
    #[track_caller]
    pub fn co_create(self, f: impl FnOnce() + 'static) -> io::Result<Coroutine> {
        create_by_hand(self.options(Driver::Hand)?, f)
    }

    /// As [`run`]. The name is "main" unless one was set.
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn) and [`co_eventloop`](crate::co_eventloop). Also
    /// [`Deadlock`](io::ErrorKind::Deadlock), with a report of who waits where, if nothing is left
    /// that could wake any coroutine; a timer counts, however distant.
    /// Under `panic = "abort"` that report is a panic.
    #[track_caller]
    pub fn run<T>(mut self, f: impl FnOnce() -> T) -> io::Result<T> {
        self.name.get_or_insert_with(|| "main".into());
        run_to_end(self.options(Driver::Loop)?, f)
    }

    #[inline]
    pub(super) fn options(self, driver: Driver) -> io::Result<Options> {
        let stack_size = self.stack_size.map_or(Ok(StackSize::DEFAULT), StackSize::at_least)?;
        Ok(Options { name: self.name, stack: StackChoice::Own(stack_size), driver })
    }
}
