//! A coroutine's start, and its release before it has returned. The rules are in `switch`.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use super::outcome::discard;
use super::record::{Cause, Record, Status};
use super::run_queue;
use super::switch::innermost;
use crate::stack::{Reservation, Stack};
use crate::sys::thread_state;

#[derive(Default)]
pub(super) struct Lifecycle {
    reservation: Cell<Option<Reservation>>,
    released: Cell<bool>,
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

    /// Starts a coroutine that has a reservation, if a stack can be had. It is then plain.
    #[inline(always)]
    pub(super) fn start_if_plain(self: &Rc<Self>) -> bool {
        self.try_start().is_ok_and(|has_started| has_started)
    }

    #[inline(always)]
    pub(super) fn try_start(self: &Rc<Self>) -> io::Result<bool> {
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

    #[inline]
    pub(crate) fn is_released(&self) -> bool {
        self.lifecycle.released.get()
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
        self.mark_released();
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

    fn mark_released(&self) {
        if !self.lifecycle.released.replace(true)
            && let Some(extras) = self.extras.get()
        {
            extras.unwinds.set(0);
            extras.discards.set(false);
        }
    }

    /// Has the release free the coroutine's frames as soon as it is `Suspended`.
    ///
    /// # Safety
    ///
    /// Nothing may depend on those frames or on their destructors.
    #[cfg(feature = "hook")]
    pub(super) unsafe fn mark_discarded(&self) {
        self.mark_released();
        self.extras().discards.set(true);
    }

    pub(super) fn is_discarded(&self) -> bool {
        self.is_released() && self.extras.get().is_some_and(|extras| extras.discards.get())
    }

    fn unwind_frames(self: &Rc<Self>) {
        loop {
            if self.status() == Status::Suspended && self.is_discarded() {
                return self.discard_frames();
            }
            let was_granted = self.status() == Status::Ready && self.woken_by() == Cause::Grant;
            let cause = if was_granted { Cause::Forfeit } else { Cause::Cancellation };
            self.context.woken_by.set(cause);
            // SAFETY: it is neither running nor has it ended.
            let status = unsafe { self.switch_in() };
            run_queue::leave_count_if_queued(self);
            if status.has_ended() || self.extras().lingers.get() {
                return;
            }
        }
    }

    fn discard_frames(self: &Rc<Self>) {
        // SAFETY: it is suspended, so it has a fiber and a count of its own, and `self` is another.
        // `mark_discarded` has vouched for the frames.
        unsafe {
            let mut fiber = (*self.context.fiber.get()).take().unwrap_unchecked();
            fiber.force_reset();
            ManuallyDrop::drop(&mut fiber);
            self.shared_stack.take().inspect(|shared| shared.evict(self));
            Rc::decrement_strong_count(Rc::as_ptr(self));
        }
        self.context.status.set(Status::Released);
        self.locals().clear().into_iter().for_each(discard);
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
    pub(super) unsafe fn fail_to_start(self: &Rc<Self>, error: io::Error) -> Status {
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
