//! Switching into a coroutine. `running` has the way out.
//!
//! Three rules make it sound:
//!
//! 1. `Context::fiber` is touched only while the coroutine's code is not on the processor or below
//!    a resume, so the `&mut` that corosensei holds across a switch has no rival.
//! 2. A coroutine holds a count of its own record until it has ended with an empty stack. So the
//!    record outlives all code on that stack, and a stack that cannot be emptied is never freed.
//! 3. Only the innermost running coroutine suspends: a `Running` cannot leave its stack.
//!    Another stackful library could switch behind our back, so both sides of a switch check.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::{hint, ptr, thread};

use corosensei::CoroutineResult;

use super::record::{Record, Status};
use super::shared;
use crate::sys::fault;

thread_local! {
    static INNERMOST: Cell<*const Record> = const { Cell::new(ptr::null()) };
    static RESUMER_UNWINDS: Cell<bool> = const { Cell::new(false) };
}

/// Whether the thread was panicking already when the running coroutine was resumed.
#[inline]
pub(super) fn resumer_unwinds() -> bool {
    RESUMER_UNWINDS.get()
}

/// Keeps `resumer_unwinds` true to its word for the resumes that are made while it lives.
struct Resuming {
    was_unwinding: bool,
}

impl Resuming {
    #[inline]
    fn new() -> Self {
        Self { was_unwinding: RESUMER_UNWINDS.replace(thread::panicking()) }
    }
}

impl Drop for Resuming {
    #[inline]
    fn drop(&mut self) {
        RESUMER_UNWINDS.set(self.was_unwinding);
    }
}

/// Proof that no coroutine is running, which makes each of a series of resumes cheaper. It must
/// stay in the frame that made it.
pub(crate) struct OnThreadStack(#[expect(dead_code, reason = "for its destructor")] Resuming);

impl OnThreadStack {
    #[inline]
    pub(crate) fn new() -> Self {
        assert!(innermost().is_null());
        Self(Resuming::new())
    }
}

/// The innermost running coroutine, from `Rc::as_ptr`, or null on the thread's own stack.
#[inline(always)]
pub(super) fn innermost() -> *const Record {
    INNERMOST.get()
}

pub(super) type Switched = CoroutineResult<Status, Status>;

impl Record {
    /// If its status is `expected`, runs the coroutine until it suspends or ends, and returns its
    /// new status.
    #[inline(always)]
    pub(super) fn resume_if(self: &Rc<Self>, expected: Status) -> Option<Status> {
        assert!(matches!(expected, Status::Suspended | Status::Ready));
        if self.status() != expected {
            return None;
        }
        let is_simple = (self.is_plain() || self.start_if_plain())
            && !thread::panicking()
            && !on_shared_stack();
        // SAFETY: it is neither running nor has it ended, and a plain one has a fiber.
        let status =
            unsafe { if is_simple { self.switch_to_own_stack() } else { self.switch_in() } };
        Some(if self.is_plain() { status } else { self.release_if_due() })
    }

    /// The switch that suits every case.
    ///
    /// # Safety
    ///
    /// The coroutine must not be running or have ended.
    #[inline(never)]
    pub(super) unsafe fn switch_in(self: &Rc<Self>) -> Status {
        let _resuming = Resuming::new();
        // SAFETY: the caller's promise.
        unsafe {
            match self.try_start() {
                Err(error) => self.fail_to_start(error),
                Ok(_) if on_shared_stack() => shared::delegate_switch(self),
                Ok(_) if self.is_on_shared_stack() => shared::switch_in(self),
                Ok(_) => self.switch_to_own_stack(),
            }
        }
    }

    /// # Safety
    ///
    /// As for `switch_in`. The coroutine must have started on a stack of its own, and the caller
    /// must not be on a shared one.
    #[inline(always)]
    pub(super) unsafe fn switch_to_own_stack(self: &Rc<Self>) -> Status {
        // SAFETY: the caller's promise.
        unsafe {
            self.enter();
            self.leave(self.resume_fiber())
        }
    }

    /// As `switch_to_own_stack`, but `None` means that the coroutine has ended with an empty stack,
    /// and that the count which it held of its record is now the caller's.
    ///
    /// # Safety
    ///
    /// The coroutine must be plain and ready, and an `OnThreadStack` must be at hand.
    #[inline(always)]
    pub(super) unsafe fn switch_from_thread(self: &Rc<Self>) -> Option<Status> {
        self.context.status.set(Status::Running);
        INNERMOST.set(Rc::as_ptr(self));
        // SAFETY: the caller's promise.
        unsafe { self.return_to(ptr::null(), self.resume_fiber()) }
    }

    /// Makes the coroutine the innermost, ahead of resuming its fiber.
    ///
    /// # Safety
    ///
    /// It must not be running or have ended, and `leave` must follow.
    #[inline(always)]
    pub(super) unsafe fn enter(self: &Rc<Self>) {
        self.context.status.set(Status::Running);
        self.context.resumer.set(INNERMOST.replace(Rc::as_ptr(self)));
    }

    /// Undoes `enter`, and returns the coroutine's new status.
    ///
    /// # Safety
    ///
    /// Its fiber must just have `switched` back, and someone else must hold a count of the record.
    #[inline(always)]
    pub(super) unsafe fn leave(self: &Rc<Self>, switched: Switched) -> Status {
        // SAFETY: the caller's promise. The count is the coroutine's own.
        unsafe {
            self.return_to(self.context.resumer.replace(ptr::null()), switched).unwrap_or_else(
                || {
                    Rc::decrement_strong_count(Rc::as_ptr(self));
                    self.status()
                },
            )
        }
    }

    /// Returns the status, unless the coroutine has ended with an empty stack.
    ///
    /// # Safety
    ///
    /// Its fiber must just have `switched` back to `resumer`.
    #[inline(always)]
    unsafe fn return_to(
        self: &Rc<Self>,
        resumer: *const Self,
        switched: Switched,
    ) -> Option<Status> {
        let context = &self.context;
        if INNERMOST.replace(resumer) != Rc::as_ptr(self) {
            fault::abort_with(b"coloop: another library switched stacks out of a coroutine\n");
        }
        match switched {
            CoroutineResult::Yield(status) => {
                context.status.set(status);
                Some(status)
            }
            CoroutineResult::Return(status) => {
                // SAFETY: its stack is empty, and the fiber is overwritten at once.
                unsafe {
                    ManuallyDrop::drop((*context.fiber.get()).as_mut().unwrap_unchecked());
                    context.fiber.get().write(None);
                }
                context.is_plain.set(false);
                context.status.set(status);
                None
            }
        }
    }

    /// # Safety
    ///
    /// The coroutine must be the innermost, and have a suspended fiber whose frames are in place.
    #[inline(always)]
    pub(super) unsafe fn resume_fiber(&self) -> Switched {
        // SAFETY: rule 1, and the caller's promise. A fiber that has returned is not kept.
        unsafe {
            let fiber = (*self.context.fiber.get()).as_mut().unwrap_unchecked();
            hint::assert_unchecked(!fiber.done());
            fiber.resume(())
        }
    }
}

#[inline(always)]
fn on_shared_stack() -> bool {
    // SAFETY: rule 2.
    unsafe { innermost().as_ref() }.is_some_and(Record::is_on_shared_stack)
}

/// Calls `f` with each running coroutine. Async-signal-safe.
pub(super) fn for_each_running(mut f: impl FnMut(&Record)) {
    let mut next = innermost();
    // SAFETY: rule 2.
    while let Some(record) = unsafe { next.as_ref() } {
        f(record);
        next = record.context.resumer.get();
    }
}
