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
//! 2. A coroutine holds a count of its own record until it has ended with an empty stack. So the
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
use super::{run_queue, shared};
use crate::stack::{Reservation, Stack};
use crate::sys::{fault, thread_state};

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

/// Proof that no coroutine is running, which makes each of a series of resumes cheaper. It must stay
/// in the frame that made it.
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

/// Dropped only once it has returned. It yields and returns the status to leave it in.
pub(super) type Fiber = ManuallyDrop<corosensei::Coroutine<(), Status, Status, Stack>>;

pub(super) type Switched = CoroutineResult<Status, Status>;

#[repr(C)]
pub(super) struct Context {
    /// `Some` while there are frames on the coroutine's stack.
    pub(super) fiber: UnsafeCell<Option<Fiber>>,
    /// It lives at the top of the stack, so it also says where that is.
    pub(super) yielder: Cell<*const Yielder<(), Status>>,
    /// How far below the top a frame can be, or fault in the guard.
    pub(super) reach: Cell<u32>,
    pub(super) status: Cell<Status>,
    woken_by: Cell<Cause>,
    /// Whether it has started on a stack of its own, and is not released.
    is_plain: Cell<bool>,
    is_shared: Cell<bool>,
    /// The coroutine that this one runs inside, if it runs and there is one.
    resumer: Cell<*const Record>,
}

/// What a coroutine needs only at its start and its end.
#[derive(Default)]
pub(super) struct Lifecycle {
    reservation: Cell<Option<Reservation>>,
    released: Cell<bool>,
}

impl Context {
    pub(super) fn vacant() -> Self {
        Self {
            fiber: UnsafeCell::new(None),
            yielder: Cell::new(ptr::null()),
            reach: Cell::new(0),
            status: Cell::new(Status::Released),
            woken_by: Cell::new(Cause::Cancellation),
            is_plain: Cell::new(false),
            is_shared: Cell::new(false),
            resumer: Cell::new(ptr::null()),
        }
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
    pub(super) unsafe fn occupy(self: &Rc<Self>, reservation: Option<Reservation>, status: Status) {
        mem::forget(Rc::clone(self));
        self.context.status.set(status);
        self.context.is_shared.set(reservation.is_none());
        // A vacant record has none.
        mem::forget(self.lifecycle.reservation.replace(reservation));
        self.lifecycle.released.set(false);
    }

    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.context.is_plain.get()
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        self.context.status.get()
    }

    #[inline]
    pub(crate) fn is_released(&self) -> bool {
        self.lifecycle.released.get()
    }

    #[inline]
    pub(crate) fn is_on_shared_stack(&self) -> bool {
        self.context.is_shared.get()
    }

    /// Queues a waiting coroutine to run, and says whether it was waiting. The first waker wins.
    #[inline(always)]
    pub(crate) fn wake(self: &Rc<Self>, cause: Cause) -> bool {
        let was_waiting = self.status() == Status::Waiting;
        if was_waiting {
            self.context.status.set(Status::Ready);
            self.context.woken_by.set(cause);
            run_queue::push(self);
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

    /// Carries out a release that came while the coroutine ran, and returns its status.
    #[inline]
    pub(super) fn release_if_due(self: &Rc<Self>) -> Status {
        if self.is_released() {
            self.release();
        }
        self.status()
    }

    /// Ends the coroutine and runs the destructors on its stack: now, or if it is running, when it
    /// next suspends. One that lingers ends when it has been woken and resumed.
    #[cold]
    pub(crate) fn release(self: &Rc<Self>) {
        if !self.lifecycle.released.replace(true) {
            self.extras.get().inspect(|extras| extras.unwinds.set(0));
        }
        self.context.is_plain.set(false);
        if self.status() == Status::Running || self.status().has_ended() {
            return;
        }
        run_queue::leave_count_if_queued(self);
        if !self.holds_stack() {
            // SAFETY: it never started.
            unsafe { self.end_unstarted() };
        } else if thread_state::is_exiting() {
            // Its frames may refer to thread-locals, which are gone.
            self.context.status.set(Status::Released);
        } else {
            self.unwind_frames();
        }
    }

    fn unwind_frames(self: &Rc<Self>) {
        loop {
            let was_granted = self.status() == Status::Ready && self.woken_by() == Cause::Grant;
            self.context.woken_by.set(if was_granted {
                Cause::Forfeit
            } else {
                Cause::Cancellation
            });
            // SAFETY: it is neither running nor has it ended.
            let status = unsafe { self.switch_in() };
            run_queue::leave_count_if_queued(self);
            if status.has_ended() || self.extras().lingers.get() {
                return;
            }
        }
    }

    /// Whether there are frames on the coroutine's stack.
    pub(crate) fn holds_stack(&self) -> bool {
        // SAFETY: the fiber is read only if the coroutine is not running.
        self.status() == Status::Running || unsafe { &*self.context.fiber.get() }.is_some()
    }

    /// Starts a coroutine that has a reservation, if a stack can be had. It is then plain.
    #[inline(always)]
    pub(super) fn start_if_plain(self: &Rc<Self>) -> bool {
        self.try_start().is_ok_and(|has_started| has_started)
    }

    #[inline(always)]
    fn try_start(self: &Rc<Self>) -> io::Result<bool> {
        let Some(reservation) = self.lifecycle.reservation.take() else { return Ok(false) };
        match reservation.into_stack() {
            // SAFETY: it has a reservation only until it starts or ends.
            Ok(stack) => unsafe { self.start_on(stack) },
            Err((reservation, error)) => {
                self.lifecycle.reservation.set(Some(reservation));
                return Err(error);
            }
        }
        self.context.is_plain.set(true);
        Ok(true)
    }

    /// The switch that suits every case.
    ///
    /// # Safety
    ///
    /// The coroutine must not be running or have ended.
    #[inline(never)]
    unsafe fn switch_in(self: &Rc<Self>) -> Status {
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

    /// Writes the coroutine's first frame to `stack`.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended, and no other may have frames on `stack`.
    #[inline(always)]
    pub(super) unsafe fn start_on(self: &Rc<Self>, stack: Stack) {
        self.context.reach.set(stack.size().reach());
        // It captures nothing, which would add to the frames that a shared stack has to save.
        let fiber = corosensei::Coroutine::with_stack(stack, |yielder, ()| {
            // SAFETY: a fiber is resumed only as the innermost, and rule 2.
            let record = unsafe { &*innermost() };
            record.context.yielder.set(yielder);
            // SAFETY: this is the coroutine's one start.
            unsafe { record.run_closure() }
        });
        // SAFETY: rule 1.
        unsafe { self.context.fiber.get().write(Some(ManuallyDrop::new(fiber))) };
    }

    /// Drops the closure, and returns the status that the coroutine has ended with.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended.
    unsafe fn end_unstarted(self: &Rc<Self>) -> Status {
        self.lifecycle.reservation.take();
        self.shared_stack.take();
        // It has not ended while the closure's destructors use what that borrows.
        self.context.status.set(Status::Running);
        // SAFETY: the closure is still there, and the status keeps it from being used again.
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| unsafe { self.drop_closure() }));
        self.context.status.set(*dropped.as_ref().unwrap_or(&Status::Released));
        // SAFETY: the count is the coroutine's own, and `self` is another.
        unsafe { Rc::decrement_strong_count(Rc::as_ptr(self)) };
        dropped.unwrap_or_else(|release| panic::resume_unwind(release))
    }

    /// Ends the coroutine as if its first act had been to panic with `error`.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended.
    #[cold]
    unsafe fn fail_to_start(self: &Rc<Self>, error: io::Error) -> Status {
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
