//! Coroutines that take turns on a few stacks.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::{fmt, io};

use super::builder::{Builder, create_by_hand};
use super::join::JoinHandle;
use crate::coroutine::{self, Coroutine, Driver, Options, SharedStack, StackChoice};
use crate::stack::StackSize;

/// Stacks that any number of coroutines take turns on. One that is suspended then costs only the
/// bytes that its frames take, where a stack of its own costs at least a page.
///
/// Each coroutine is given one of the stacks, in rotation, and keeps to it. Its frames stay there
/// until another needs that stack. Then they are copied to the heap, and later back to the same
/// addresses, so a switch costs time in proportion to their size.
///
/// Every wait works on a shared stack, and so do deadlines, locals and resuming other coroutines.
/// [`scope`](crate::scope) panics there. The stacks are freed when this value and the last of their
/// coroutines are gone.
///
/// # The contract
///
/// **While a coroutine on a shared stack is not the innermost one running, nothing may read or
/// write its stack.** That is from each call that can suspend it, or that resumes or drops another
/// coroutine, until that call returns. Its own references to its own locals are fine across such a
/// call. These are not:
///
/// - a thread that borrows its locals, as in [`std::thread::scope`];
/// - a pointer to a local that other code keeps meanwhile: in a `static` or a thread-local, in a C
///   library, or in the kernel for asynchronous I/O;
/// - a local that is pinned and linked into a list, as some futures and waiters are.
///
/// # Examples
///
/// ```
/// use std::time::Duration;
/// use coloop::{Builder, SharedStacks};
///
/// coloop::run(|| {
///     let stacks = SharedStacks::new(1, 256 << 10)?;
///     let mut tasks = Vec::new();
///     for number in 0..10_000 {
///         let nap = move || coloop::sleep(Duration::from_millis(1)).map(|()| number);
///         // SAFETY: the task lends nothing from its stack.
///         tasks.push(unsafe { Builder::new().spawn_shared(&stacks, nap) }?);
///     }
///     for (number, task) in tasks.into_iter().enumerate() {
///         assert_eq!(task.join()??, number);
///     }
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "co_alloc_sharestack", alias = "stShareStack_t")]
pub struct SharedStacks {
    stacks: Box<[Rc<SharedStack>]>,
    next: Cell<usize>,
}

impl SharedStacks {
    /// `count` guarded stacks of `size` bytes, rounded as by [`Builder::stack_size`].
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) if `count` is zero or `size` is out of range.
    /// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if there is no room for the stacks.
    pub fn new(count: usize, size: usize) -> io::Result<Self> {
        if count == 0 {
            let message = "there must be at least one shared stack";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let size = StackSize::at_least(size)?;
        let stacks = (0..count).map(|_| SharedStack::new(size).map(Rc::new));
        Ok(Self { stacks: stacks.collect::<io::Result<_>>()?, next: Cell::new(0) })
    }

    #[inline]
    fn options(&self, builder: Builder, driver: Driver) -> io::Result<Options> {
        let index = self.next.get();
        self.next.set(if index + 1 == self.stacks.len() { 0 } else { index + 1 });
        let stack = StackChoice::Shared(Rc::clone(&self.stacks[index]));
        Ok(Options { stack, ..builder.options(driver)? })
    }
}

impl fmt::Debug for SharedStacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedStacks").field("count", &self.stacks.len()).finish()
    }
}

impl Builder {
    /// As [`spawn`](Self::spawn), on one of `stacks` and so with their size.
    ///
    /// # Safety
    ///
    /// `f`, and the destructors of its result and its locals, must keep
    /// [the contract](SharedStacks#the-contract).
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    #[inline]
    #[track_caller]
    pub unsafe fn spawn_shared<T: 'static>(
        self,
        stacks: &SharedStacks,
        f: impl FnOnce() -> T + 'static,
    ) -> io::Result<JoinHandle<T>> {
        Ok(JoinHandle::start(coroutine::create(stacks.options(self, Driver::Loop)?, f)?))
    }

    /// As [`co_create`](Self::co_create), on one of `stacks` and so with their size.
    ///
    /// # Safety
    ///
    /// As for [`spawn_shared`](Self::spawn_shared).
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    #[inline]
    #[track_caller]
    pub unsafe fn co_create_shared(
        self,
        stacks: &SharedStacks,
        f: impl FnOnce() + 'static,
    ) -> io::Result<Coroutine> {
        create_by_hand(stacks.options(self, Driver::Hand)?, f)
    }
}
