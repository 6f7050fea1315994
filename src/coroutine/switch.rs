//! Switching into a coroutine. Only this file and `running` change a coroutine's status.
//!
//! ```text
//!             resume               suspend               wake
//! Suspended ---------> Running -------------> Waiting --------> Ready
//!     ^                 | | ^                                   ^  |
//!     +---- suspend ----+ | +-------------- resume -------------|--+
//!                         +---------------- suspend ------------+
//!
//! Running -> Finished | Panicked | Released, when the closure ends
//! ```
//!
//! Three rules make it sound:
//!
//! 1. `Context::fiber` is touched only while the coroutine's code is not on the processor or below
//!    a resume, so the `&mut` that corosensei holds across a switch has no rival.
//! 2. A coroutine holds a count of its own record from its start until its stack is empty. So the
//!    record outlives all code on that stack, and a stack that cannot be emptied is never freed.
//! 3. Only the innermost running coroutine suspends: a `Running` cannot leave its stack.
//!    Another stackful library could switch behind our back, so both sides of a switch check.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{hint, io, ptr, thread};

use corosensei::{CoroutineResult, Yielder};

use super::record::{Cause, Record, Status};
use super::shared;
use crate::stack::{Reservation, Stack, StackSize};
use crate::sys::{fault, thread_state};

thread_local! {
    static INNERMOST: Cell<*const Record> = const { Cell::new(ptr::null()) };
}

/// The innermost running coroutine, from `Rc::as_ptr`, or null on the thread's own stack.
#[inline(always)]
pub(super) fn innermost() -> *const Record {
    INNERMOST.get()
}

/// Dropped only once it has returned. It yields and returns the status to leave it in.
pub(super) type Fiber = ManuallyDrop<corosensei::Coroutine<(), Status, Status, Stack>>;

#[repr(C)]
pub(super) struct Context {
    /// `Some` while there are frames on the coroutine's stack.
    pub(super) fiber: UnsafeCell<Option<Fiber>>,
    /// It lives at the top of the stack, so it also says where that is.
    pub(super) yielder: Cell<*const Yielder<(), Status>>,
    /// The coroutine that this one runs inside, if any.
    pub(super) resumer: Cell<*const Record>,
    pub(super) status: Cell<Status>,
    pub(super) woken_by: Cell<Cause>,
    pub(super) released: Cell<bool>,
    pub(super) resumer_was_unwinding: Cell<bool>,
    pub(super) stack_size: Cell<StackSize>,
    pub(super) is_shared: Cell<bool>,
    /// See `prefetch`.
    pub(super) depth: Cell<u16>,
}

/// What a coroutine needs only at its start and when it is released.
pub(super) struct Lifecycle {
    reservation: Cell<Option<Reservation>>,
    pub(super) unwinds: Cell<u8>,
    /// Whether it is released, but has to wait before it unwinds any further.
    pub(super) lingers: Cell<bool>,
}

impl Context {
    pub(super) fn vacant() -> Self {
        Self {
            fiber: UnsafeCell::new(None),
            yielder: Cell::new(ptr::null()),
            resumer: Cell::new(ptr::null()),
            status: Cell::new(Status::Released),
            woken_by: Cell::new(Cause::Cancellation),
            released: Cell::new(false),
            resumer_was_unwinding: Cell::new(false),
            stack_size: Cell::new(StackSize::DEFAULT),
            is_shared: Cell::new(false),
            depth: Cell::new(0),
        }
    }
}

impl Lifecycle {
    pub(super) fn vacant() -> Self {
        Self { reservation: Cell::new(None), unwinds: Cell::new(0), lingers: Cell::new(false) }
    }
}

impl Record {
    /// Makes this the record of a coroutine that has not started. Without a `reservation` it must
    /// have been given a shared stack.
    ///
    /// # Safety
    ///
    /// The record must be vacant, and its body must have been loaded.
    #[inline]
    pub(super) unsafe fn occupy(&self, reservation: Option<Reservation>, status: Status) {
        self.context.is_shared.set(reservation.is_none());
        // A vacant record has none.
        mem::forget(self.lifecycle.reservation.replace(reservation));
        self.lifecycle.unwinds.set(0);
        self.context.released.set(false);
        self.context.status.set(status);
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        self.context.status.get()
    }

    #[inline]
    pub(crate) fn is_released(&self) -> bool {
        self.context.released.get()
    }

    #[inline]
    pub(crate) fn is_on_shared_stack(&self) -> bool {
        self.context.is_shared.get()
    }

    /// Makes a waiting coroutine ready, and says whether it was waiting. The first waker wins.
    #[inline]
    pub(crate) fn wake(&self, cause: Cause) -> bool {
        let was_waiting = self.status() == Status::Waiting;
        if was_waiting {
            self.context.status.set(Status::Ready);
            self.context.woken_by.set(cause);
        }
        was_waiting
    }

    /// What ended its last wait.
    #[inline]
    pub(crate) fn woken_by(&self) -> Cause {
        self.context.woken_by.get()
    }

    /// If its status is `expected`, runs the coroutine until it suspends or ends, and returns its
    /// new status.
    #[inline(always)]
    pub(crate) fn resume_if(self: &Rc<Self>, expected: Status) -> Option<Status> {
        assert!(matches!(expected, Status::Suspended | Status::Ready));
        if self.status() != expected {
            return None;
        }
        // SAFETY: it is neither running nor has it ended.
        let status = unsafe { self.switch_in() };
        if self.is_released() {
            // Its handle was dropped while it ran.
            self.release();
            return Some(self.status());
        }
        Some(status)
    }

    /// Ends the coroutine and runs the destructors on its stack: now, or if it is running, when it
    /// next suspends. One that lingers ends when it has been woken and resumed.
    #[cold]
    pub(crate) fn release(self: &Rc<Self>) {
        self.context.released.set(true);
        if self.status() == Status::Running || self.status().has_ended() {
            return;
        }
        if !self.holds_stack() {
            // SAFETY: it never started.
            unsafe { self.end_unstarted() };
            return;
        }
        if thread_state::is_exiting() {
            // Its frames may refer to thread-locals, which are gone.
            return self.context.status.set(Status::Released);
        }
        loop {
            self.wake(Cause::Cancellation);
            // SAFETY: it is neither running nor has it ended.
            if unsafe { self.switch_in() }.has_ended() || self.lifecycle.lingers.get() {
                return;
            }
        }
    }

    /// Whether there are frames on the coroutine's stack.
    pub(crate) fn holds_stack(&self) -> bool {
        // SAFETY: the fiber is read only if the coroutine is not running.
        self.status() == Status::Running || unsafe { &*self.context.fiber.get() }.is_some()
    }

    /// # Safety
    ///
    /// The coroutine must not be running or have ended.
    #[inline(always)]
    unsafe fn switch_in(self: &Rc<Self>) -> Status {
        // SAFETY: rule 1 for the fiber, rule 2 for the resumer, and the caller's promise.
        unsafe {
            if (*self.context.fiber.get()).is_none() && !self.is_on_shared_stack() {
                let reservation = self.lifecycle.reservation.take();
                match reservation.expect("it has one until it starts").into_stack() {
                    Ok(stack) => self.start_on(stack),
                    Err(error) => return self.fail_to_start(error),
                }
            }
            match innermost().as_ref() {
                Some(resumer) if resumer.is_on_shared_stack() => shared::delegate_switch(self),
                _ => self.switch_from_here(),
            }
        }
    }

    /// # Safety
    ///
    /// As for `switch_in`. The coroutine must have a fiber unless its stack is shared, and the
    /// caller must not be on a shared stack.
    #[inline(always)]
    pub(super) unsafe fn switch_from_here(self: &Rc<Self>) -> Status {
        let context = &self.context;
        context.status.set(Status::Running);
        context.resumer_was_unwinding.set(thread::panicking());
        context.resumer.set(INNERMOST.replace(Rc::as_ptr(self)));
        // SAFETY: the caller's promise.
        let result = unsafe {
            if self.is_on_shared_stack() { shared::resume(self) } else { self.resume_fiber() }
        };
        if INNERMOST.replace(context.resumer.get()) != Rc::as_ptr(self) {
            fault::abort_with(b"coloop: another library switched stacks out of a coroutine\n");
        }
        let status = match result {
            CoroutineResult::Yield(status) => status,
            CoroutineResult::Return(status) => {
                // SAFETY: its stack is empty, and the fiber is overwritten at once. The count is
                // the one that `start_on` took, and `self` is another.
                unsafe {
                    ManuallyDrop::drop((*context.fiber.get()).as_mut().unwrap_unchecked());
                    context.fiber.get().write(None);
                    Rc::decrement_strong_count(Rc::as_ptr(self));
                }
                status
            }
        };
        context.status.set(status);
        status
    }

    /// # Safety
    ///
    /// The coroutine must be the innermost, and have a suspended fiber whose frames are in place.
    #[inline(always)]
    pub(super) unsafe fn resume_fiber(&self) -> CoroutineResult<Status, Status> {
        // SAFETY: rule 1, and the caller's promise. A fiber that has returned is not kept.
        unsafe {
            let fiber = (*self.context.fiber.get()).as_mut().unwrap_unchecked();
            hint::assert_unchecked(!fiber.done());
            fiber.resume(())
        }
    }

    /// Writes the coroutine's first frame to `stack`.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended, and no other may have frames on `stack`.
    #[inline(always)]
    pub(super) unsafe fn start_on(self: &Rc<Self>, stack: Stack) {
        self.context.stack_size.set(stack.size());
        // It captures nothing, which would add to the frames that a shared stack has to save.
        let fiber = corosensei::Coroutine::with_stack(stack, |yielder, ()| {
            // SAFETY: a fiber is resumed only as the innermost, and rule 2.
            let record = unsafe { &*innermost() };
            record.context.yielder.set(yielder);
            // SAFETY: this is the coroutine's one start.
            unsafe { record.run_closure() }
        });
        // SAFETY: `self` keeps the record valid, and rule 1.
        unsafe {
            Rc::increment_strong_count(Rc::as_ptr(self));
            self.context.fiber.get().write(Some(ManuallyDrop::new(fiber)));
        }
    }

    /// Drops the closure, and returns the status that the coroutine has ended with.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended.
    unsafe fn end_unstarted(&self) -> Status {
        self.lifecycle.reservation.take();
        self.tenancy.end();
        // It has not ended while the closure's destructors use what that borrows.
        self.context.status.set(Status::Running);
        // SAFETY: the closure is still there, and the status keeps it from being used again.
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| unsafe { self.drop_closure() }));
        self.context.status.set(*dropped.as_ref().unwrap_or(&Status::Released));
        dropped.unwrap_or_else(|release| panic::resume_unwind(release))
    }

    /// Ends the coroutine as if its first act had been to panic with `error`.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended.
    #[cold]
    unsafe fn fail_to_start(&self, error: io::Error) -> Status {
        // SAFETY: the caller's promise.
        if unsafe { self.end_unstarted() } != Status::Panicked
            && let Err(panic) =
                panic::catch_unwind(AssertUnwindSafe(|| panic!("cannot start {self}: {error}")))
        {
            self.context.status.set(self.keep_panic(panic));
        }
        self.status()
    }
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
