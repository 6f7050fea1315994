//! Switching into a coroutine and out again. Only this file changes a coroutine's status.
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
//! 1. `Context::stage` is touched only while the status is not `Running`, so the `&mut` that
//!    corosensei holds across a switch has no rival.
//! 2. A coroutine holds a count of its own record from its start until its stack is empty. So the
//!    record outlives all code on that stack, and a stack that cannot be emptied is never freed.
//! 3. Only the innermost running coroutine suspends: a [`Running`] cannot leave its stack.
//!    Another stackful library could switch behind our back, so both sides of a switch check.
//!
//! The path into `Yielder::suspend` is always inlined. A switch from inside a call upsets the
//! processor's prediction of return addresses, which costs more than the switch itself.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{io, ptr, thread};

use corosensei::stack::Stack as _;
use corosensei::{CoroutineResult, Yielder};

use super::record::{Record, Status};
use crate::stack::{Reservation, Stack, StackSize};
use crate::sys::cpu::stack_pointer;
use crate::sys::{fault, thread_state};

/// How often a released coroutine may catch the unwind and suspend again before it is leaked.
const UNWIND_ATTEMPTS: u8 = 16;

thread_local! {
    static INNERMOST: Cell<*const Record> = const { Cell::new(ptr::null()) };
}

/// The payload of the unwind that empties a released coroutine's stack.
struct Released;

/// Dropped only once it has returned. It yields and returns the status to leave it in.
type Started = ManuallyDrop<corosensei::Coroutine<(), Status, Status, Stack>>;

enum Stage {
    Vacant,
    Reserved(Reservation),
    Started(Started),
}

pub(super) struct Context {
    stage: UnsafeCell<Stage>,
    yielder: Cell<*const Yielder<(), Status>>,
    /// The coroutine that this one runs inside, if any.
    resumer: Cell<*const Record>,
    /// Copies that can be read while `stage` is borrowed.
    pub(super) stack_top: Cell<usize>,
    pub(super) stack_size: Cell<StackSize>,
    /// See `prefetch`.
    pub(super) depth: Cell<u16>,
    unwinds: Cell<u8>,
    status: Cell<Status>,
    released: Cell<bool>,
    resumer_was_unwinding: Cell<bool>,
}

impl Context {
    pub(super) fn vacant() -> Self {
        Self {
            stage: UnsafeCell::new(Stage::Vacant),
            yielder: Cell::new(ptr::null()),
            resumer: Cell::new(ptr::null()),
            stack_top: Cell::new(0),
            stack_size: Cell::new(StackSize::DEFAULT),
            depth: Cell::new(0),
            unwinds: Cell::new(0),
            status: Cell::new(Status::Released),
            released: Cell::new(false),
            resumer_was_unwinding: Cell::new(false),
        }
    }
}

impl Record {
    /// Makes this the record of a coroutine that has not started.
    ///
    /// # Safety
    ///
    /// The record must be vacant, and its body must have been loaded.
    #[inline]
    pub(super) unsafe fn occupy(&self, stack: Reservation, status: Status) {
        // SAFETY: nothing runs on a vacant record, and its stage has nothing to drop.
        unsafe { self.context.stage.get().write(Stage::Reserved(stack)) };
        self.context.unwinds.set(0);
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

    /// Makes a waiting coroutine ready, and says whether it was waiting. The first waker wins.
    #[inline]
    pub(crate) fn wake(&self) -> bool {
        let was_waiting = self.status() == Status::Waiting;
        if was_waiting {
            self.context.status.set(Status::Ready);
        }
        was_waiting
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
    /// next suspends.
    #[cold]
    pub(crate) fn release(self: &Rc<Self>) {
        self.context.released.set(true);
        if self.status() == Status::Running || self.status().has_ended() {
            return;
        }
        if !self.holds_stack() {
            // SAFETY: it is not running.
            unsafe { *self.context.stage.get() = Stage::Vacant };
            self.context.status.set(Status::Released);
            // SAFETY: it never started, so the closure is still there, and now it never will.
            return self.context.status.set(unsafe { self.drop_closure() });
        }
        if thread_state::is_exiting() {
            // Its frames may refer to thread-locals, which are gone.
            return self.context.status.set(Status::Released);
        }
        // SAFETY: it is neither running nor has it ended.
        while !unsafe { self.switch_in() }.has_ended() {}
        if self.holds_stack() {
            tracing::warn!("{self} cannot be unwound; its stack and what it owns are leaked");
        }
    }

    /// Whether there are frames on the coroutine's stack.
    pub(super) fn holds_stack(&self) -> bool {
        // SAFETY: the stage is read only if the coroutine is not running.
        self.status() == Status::Running
            || matches!(unsafe { &*self.context.stage.get() }, Stage::Started(_))
    }

    /// # Safety
    ///
    /// The coroutine must not be running or have ended.
    #[inline(always)]
    unsafe fn switch_in(self: &Rc<Self>) -> Status {
        let context = &self.context;
        // SAFETY: rule 1. The status is `Running` whenever other code runs during this borrow.
        let stage = unsafe { &mut *context.stage.get() };
        let coroutine = match stage {
            Stage::Started(coroutine) => coroutine,
            _ => match self.start(stage) {
                Ok(coroutine) => coroutine,
                // SAFETY: it has not started.
                Err(error) => return unsafe { self.fail_to_start(error) },
            },
        };
        context.status.set(Status::Running);
        context.resumer_was_unwinding.set(thread::panicking());
        context.resumer.set(INNERMOST.replace(Rc::as_ptr(self)));
        let result = coroutine.resume(());
        if INNERMOST.replace(context.resumer.get()) != Rc::as_ptr(self) {
            fault::abort_with(b"coloop: another library switched stacks out of a coroutine\n");
        }
        let status = match result {
            CoroutineResult::Yield(status) => status,
            CoroutineResult::Return(status) => {
                // SAFETY: its stack is empty, and the stage is overwritten at once. The count is
                // the one that `start` took, and `self` is another.
                unsafe {
                    ManuallyDrop::drop(coroutine);
                    context.stage.get().write(Stage::Vacant);
                    Rc::decrement_strong_count(Rc::as_ptr(self));
                }
                status
            }
        };
        context.status.set(status);
        status
    }

    #[inline(always)]
    fn start<'a>(self: &Rc<Self>, stage: &'a mut Stage) -> io::Result<&'a mut Started> {
        let Stage::Reserved(reservation) = mem::replace(stage, Stage::Vacant) else {
            unreachable!("a coroutine has a reservation until it starts");
        };
        let stack = reservation.into_stack()?;
        self.context.stack_top.set(stack.base().get());
        self.context.stack_size.set(stack.size());
        let record = Rc::into_raw(Rc::clone(self));
        let coroutine = corosensei::Coroutine::with_stack(stack, move |yielder, ()| {
            // SAFETY: rule 2.
            let record = unsafe { &*record };
            record.context.yielder.set(yielder);
            // SAFETY: this is the coroutine's one start.
            unsafe { record.run_closure() }
        });
        mem::forget(mem::replace(stage, Stage::Started(ManuallyDrop::new(coroutine))));
        let Stage::Started(coroutine) = stage else { unreachable!() };
        Ok(coroutine)
    }

    /// Ends the coroutine as if its first act had been to panic with `error`.
    ///
    /// # Safety
    ///
    /// The coroutine must not have started or ended.
    #[cold]
    unsafe fn fail_to_start(&self, error: io::Error) -> Status {
        self.context.status.set(Status::Released);
        // SAFETY: the closure is still there, and the status keeps it from being used again.
        let mut status = unsafe { self.drop_closure() };
        if status != Status::Panicked
            && let Err(panic) =
                panic::catch_unwind(AssertUnwindSafe(|| panic!("cannot start {self}: {error}")))
        {
            status = self.keep_panic(panic);
        }
        self.context.status.set(status);
        status
    }
}

/// The coroutine that the calling code runs in.
#[derive(Clone, Copy)]
pub(crate) struct Running<'a>(&'a Rc<Record>);

/// Calls `f` with the innermost running coroutine, or `None` on the thread's own stack.
#[inline(always)]
pub(crate) fn with_running<R>(f: impl FnOnce(Option<Running<'_>>) -> R) -> R {
    let record = INNERMOST.get();
    // SAFETY: the pointer is from `Rc::as_ptr`, rule 2 keeps it valid, and no count is dropped.
    let record = (!record.is_null()).then(|| ManuallyDrop::new(unsafe { Rc::from_raw(record) }));
    f(record.as_deref().map(Running))
}

/// Calls `f` with each running coroutine. Async-signal-safe.
pub(super) fn for_each_running(mut f: impl FnMut(&Record)) {
    let mut next = INNERMOST.get();
    // SAFETY: rule 2.
    while let Some(record) = unsafe { next.as_ref() } {
        f(record);
        next = record.context.resumer.get();
    }
}

impl Running<'_> {
    /// False while the coroutine unwinds. Panic state belongs to the thread, so every coroutine
    /// that ran meanwhile would seem to be panicking too, and would poison its locks. Also false
    /// on a stack that is not the coroutine's own.
    #[inline(always)]
    pub(crate) fn may_suspend(self) -> bool {
        let unwinds = thread::panicking()
            && (!self.context.resumer_was_unwinding.get() || self.is_released());
        !unwinds && self.is_on_own_stack()
    }

    /// For a caller that has to suspend and may not: unless it is unwinding, that is a mistake.
    #[cold]
    pub(crate) fn refuse_foreign_stack(self) {
        assert!(
            self.is_on_own_stack() || thread::panicking(),
            "cannot suspend on another library's stack"
        );
    }

    #[inline(always)]
    fn is_on_own_stack(self) -> bool {
        self.context.stack_size.get().holds(self.bytes_below_top())
    }

    /// How far the caller's frame is below the top of the coroutine's stack.
    #[inline(always)]
    pub(super) fn bytes_below_top(self) -> usize {
        self.context.stack_top.get().wrapping_sub(stack_pointer())
    }

    /// Switches to the resumer, leaving `status` behind. The caller must have asked `may_suspend`.
    /// Afterwards it must withdraw whatever it has registered, and call `unwind_if_released`.
    #[inline(always)]
    pub(crate) fn suspend(self, status: Status) {
        assert!(!matches!(status, Status::Running | Status::Finished | Status::Panicked));
        // SAFETY: the yielder lives at the top of the stack that we run on (rule 3).
        unsafe { &*self.context.yielder.get() }.suspend(status);
    }

    #[inline(always)]
    pub(crate) fn unwind_if_released(self) {
        if self.is_released() {
            self.unwind();
        }
    }

    #[cold]
    fn unwind(self) -> ! {
        if cfg!(panic = "unwind") && self.context.unwinds.get() < UNWIND_ATTEMPTS {
            self.context.unwinds.update(|count| count + 1);
            panic::resume_unwind(Box::new(Released));
        }
        self.suspend(Status::Released);
        unreachable!("a coroutine that has ended is never resumed");
    }
}

impl Deref for Running<'_> {
    type Target = Rc<Record>;

    #[inline(always)]
    fn deref(&self) -> &Rc<Record> {
        self.0
    }
}

/// Whether `panic` is the unwind of a released coroutine, not a panic of its own.
pub(super) fn is_release(panic: &(dyn std::any::Any + Send)) -> bool {
    panic.is::<Released>()
}
