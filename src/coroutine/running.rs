//! Switching out of a coroutine. The rules are in `switch`.
//!
//! The path into `Yielder::suspend` is always inlined. A switch from inside a call upsets the
//! processor's prediction of return addresses, which costs more than the switch itself.
#![allow(unsafe_code)]

use std::any::Any;
use std::io::{self, Write};
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{hint, process, thread};

use super::places::{Place, Queues};
use super::record::{Cause, Driver, Record, Status};
use super::switch::{innermost, resumer_unwinds};
use crate::sys::cpu::stack_pointer;

/// How often a released coroutine may catch the unwind and suspend again before it is leaked.
const UNWIND_ATTEMPTS: u8 = 16;

/// The payload of the unwind that empties a released coroutine's stack.
struct Released;

/// Whether `panic` is the unwind of a released coroutine, not a panic of its own.
pub(crate) fn is_release(panic: &(dyn Any + Send)) -> bool {
    panic.is::<Released>()
}

/// The coroutine that the calling code runs in.
#[derive(Clone, Copy)]
pub(crate) struct Running<'a>(&'a Rc<Record>);

/// Calls `f` with the innermost running coroutine, or `None` on the thread's own stack.
#[inline(always)]
pub(crate) fn with_running<R>(f: impl FnOnce(Option<Running<'_>>) -> R) -> R {
    let record = innermost();
    // SAFETY: the pointer is from `Rc::as_ptr`, rule 2 keeps it valid, and no count is dropped.
    let record = (!record.is_null()).then(|| ManuallyDrop::new(unsafe { Rc::from_raw(record) }));
    f(record.as_deref().map(Running))
}

/// Whether the caller is a coroutine that [may suspend](Running::may_suspend).
#[inline(always)]
pub(crate) fn may_suspend() -> bool {
    with_running(|running| running.is_some_and(Running::may_suspend))
}

impl Running<'_> {
    /// False while the coroutine unwinds. Panic state belongs to the thread, so every coroutine
    /// that ran meanwhile would seem to be panicking too, and would poison its locks. Also false
    /// on a stack that is not the coroutine's own.
    #[inline(always)]
    pub(crate) fn may_suspend(self) -> bool {
        if thread::panicking() {
            hint::cold_path();
            return resumer_unwinds() && !self.is_released() && self.is_on_own_stack();
        }
        self.is_on_own_stack()
    }

    /// For a caller that has to suspend and may not: unless it is unwinding, that is a mistake.
    #[inline(always)]
    pub(crate) fn refuse_foreign_stack(self) {
        if !thread::panicking() {
            self.assert_own_stack();
        }
    }

    #[inline(always)]
    pub(crate) fn assert_own_stack(self) {
        assert!(self.is_on_own_stack(), "cannot suspend on another library's stack");
    }

    #[inline(always)]
    pub(crate) fn is_on_own_stack(self) -> bool {
        self.bytes_below_top() < self.context.reach.get() as usize
    }

    /// How far the caller's frame is below the top of the coroutine's stack.
    #[inline(always)]
    pub(super) fn bytes_below_top(self) -> usize {
        self.stack_top().wrapping_sub(stack_pointer())
    }

    /// Switches to the resumer, leaving `status` behind. The caller must have asked `may_suspend`.
    /// Afterwards it must withdraw whatever it has registered, and call `unwind_if_released`.
    #[inline(always)]
    pub(crate) fn suspend(self, status: Status) {
        assert!(!matches!(status, Status::Running | Status::Finished | Status::Panicked));
        self.switch_out(status);
    }

    #[inline(always)]
    pub(super) fn switch_out(self, status: Status) {
        // SAFETY: the yielder lives at the top of the stack that we run on (rule 3).
        unsafe { &*self.context.yielder.get() }.suspend(status);
    }

    #[inline(always)]
    pub(crate) fn unwind_if_released(self) {
        // The first is on a cache line that every switch needs anyway.
        if !self.is_plain() && self.is_released() {
            unwind();
        }
    }

    /// Waits at `place` even if the coroutine is released, for frames that others still borrow. It
    /// may return early.
    pub(crate) fn linger(self, place: Place<'_>) {
        self.assert_own_stack();
        self.extras().lingers.set(true);
        place.stand_in(&self, || self.suspend(Status::Waiting));
        self.extras().lingers.set(false);
    }

    /// For a caller that has caught the unwind of a release. If the coroutine is being discarded,
    /// this is where it ends.
    #[cfg(feature = "hook")]
    pub(crate) fn stop_if_discarded(self) {
        if self.is_discarded() {
            self.suspend(Status::Suspended);
        }
    }

    /// Ends the coroutine and leaves its frames where they are, for good.
    #[cold]
    pub(crate) fn leak(self) -> ! {
        // Not even a subscriber's panic may unwind the frames.
        let warn = || tracing::warn!("{} cannot be unwound; it is leaked with what it owns", *self);
        mem::forget(panic::catch_unwind(AssertUnwindSafe(warn)));
        // Its scopes will never end their children.
        self.cancel_regions(|_| true);
        self.suspend(Status::Released);
        unreachable!("a coroutine that has ended is never resumed");
    }
}

#[cold]
fn unwind() -> ! {
    with_running(|running| {
        let me = running.expect("only a coroutine is released");
        if cfg!(panic = "unwind") && me.extras().unwinds.get() < UNWIND_ATTEMPTS {
            me.extras().unwinds.update(|count| count + 1);
            panic::resume_unwind(Box::new(Released));
        }
        me.leak()
    })
}

/// For a caller that has lent its frames to `borrower`, which is leaked: other threads may still
/// use what that borrowed, through `std::thread::scope`. So the caller must never return.
#[cold]
pub(crate) fn outlast(borrower: &Record) -> ! {
    with_running(|running| match running {
        Some(me) if me.may_suspend() => me.leak(),
        _ => {
            // `eprintln!` could panic.
            _ = writeln!(io::stderr(), "coloop: {borrower} borrows and cannot be unwound");
            process::abort()
        }
    })
}

impl Record {
    /// Within a few words. It means nothing before the coroutine has started.
    #[inline(always)]
    pub(super) fn stack_top(&self) -> usize {
        self.context.yielder.get().addr()
    }

    /// Calls `f`, and does not count it against the coroutine if that catches its release.
    pub(crate) fn sparing_unwind_attempts<T>(&self, f: impl FnOnce() -> T) -> T {
        let before = self.extras().unwinds.get();
        let value = f();
        self.extras().unwinds.set(before);
        value
    }

    /// What `suspend` is to a coroutine, for the record of a thread: it is `Waiting` while `block`
    /// runs, which must not unwind.
    pub(crate) fn block(self: &Rc<Self>, block: impl FnOnce()) {
        assert!(self.driver.get() == Driver::Thread && self.status() == Status::Running);
        self.context.status.set(Status::Waiting);
        block();
        self.wake(Cause::Cancellation);
        self.context.status.set(Status::Running);
    }
}

impl Deref for Running<'_> {
    type Target = Rc<Record>;

    #[inline(always)]
    fn deref(&self) -> &Rc<Record> {
        self.0
    }
}
