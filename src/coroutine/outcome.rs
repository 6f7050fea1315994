//! A coroutine's closure and its result: the only place that knows their types.
//!
//! One slot holds each in turn:
//!
//! | The coroutine | The slot holds |
//! |---|---|
//! | has not started | the closure |
//! | has lost its shared stack to another | its frames |
//! | is `Finished`, and its result is wanted | the result |
//! | is `Panicked`, and its panic is wanted | the [`Panic`] |
//! | otherwise | nothing |
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe, Location};
use std::rc::Rc;
use std::{io, ptr};

use super::record::{Driver, Record, Status};
use super::region::NOT_CANCELLED;
use super::registry;
use super::running::{is_release, outlast};
use super::shared::SharedStack;
use super::slot::Slot;
use crate::stack::{Reservation, StackSize};

pub(crate) type Panic = Box<dyn Any + Send>;

pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) stack: StackChoice,
    pub(crate) driver: Driver,
}

pub(crate) enum StackChoice {
    Own(StackSize),
    Shared(Rc<SharedStack>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Run,
    Drop,
}

pub(super) struct Body {
    pub(super) slot: Slot,
    /// `consume_closure` for the types of this coroutine.
    consume: Cell<unsafe fn(&Record, Action) -> Status>,
}

impl Body {
    pub(super) fn vacant() -> Self {
        Self {
            slot: Slot::empty(),
            consume: Cell::new(|_, _| unreachable!("a vacant record has no closure")),
        }
    }
}

bitflags::bitflags! {
    /// Who wants what the coroutine ends with. Taking it clears both.
    #[derive(Clone, Copy)]
    pub(super) struct Claims: u8 {
        const HANDLE = 1;
        /// A scope wants only a panic.
        const SCOPE = 2;
    }
}

/// Creates a coroutine: `Suspended` if it is driven by hand, and `Ready` if by the loop. It must be
/// resumed or released, or `f` is leaked.
#[inline]
#[track_caller]
pub(crate) fn create<T: 'static>(
    options: Options,
    f: impl FnOnce() -> T + 'static,
) -> io::Result<Outcome<T>> {
    // SAFETY: `f` borrows nothing.
    unsafe { create_unchecked(options, f) }
}

/// Creates a coroutine that may borrow, lends it to `drive`, and then releases it.
#[track_caller]
pub(crate) fn create_borrowing<T, R>(
    options: Options,
    f: impl FnOnce() -> T,
    drive: impl FnOnce(&Outcome<T>) -> R,
) -> io::Result<R> {
    struct EndOfBorrow<T>(Outcome<T>);

    impl<T> Drop for EndOfBorrow<T> {
        fn drop(&mut self) {
            let record = self.0.record();
            record.release();
            if record.holds_stack() {
                outlast(record);
            }
        }
    }

    // SAFETY: this function does not end before `EndOfBorrow` has emptied the coroutine's stack.
    let coroutine = EndOfBorrow(unsafe { create_unchecked(options, f) }?);
    Ok(drive(&coroutine.0))
}

/// # Safety
///
/// What `f` borrows must stay valid until the coroutine has ended with an empty stack.
#[inline]
#[track_caller]
pub(crate) unsafe fn create_unchecked<F: FnOnce() -> T, T>(
    options: Options,
    f: F,
) -> io::Result<Outcome<T>> {
    let reservation = match options.stack {
        StackChoice::Own(size) => Some(Reservation::new(size)?),
        StackChoice::Shared(_) => None,
    };
    let record = registry::vacant(options.name)?;
    if let StackChoice::Shared(stack) = options.stack {
        record.shared_stack.set(Some(stack));
    }
    record.body.slot.put(f);
    record.body.consume.set(consume_closure::<F, T>);
    record.cancelled_at.set(NOT_CANCELLED);
    record.driver.set(options.driver);
    record.claims.set(Claims::HANDLE);
    record.is_hooked.set(false);
    record.created_at.set(Location::caller());
    let status = if record.is_task() { Status::Ready } else { Status::Suspended };
    // SAFETY: the record is vacant, and its body is loaded.
    unsafe { record.occupy(reservation, status) };
    Ok(Outcome { record, _result: PhantomData })
}

/// # Safety
///
/// The slot must hold an `F`.
unsafe fn consume_closure<F: FnOnce() -> T, T>(record: &Record, action: Action) -> Status {
    // SAFETY: the caller's promise.
    let take = |record: &Record| unsafe { record.body.slot.take::<F>() };
    if action == Action::Drop {
        return record.drop_unused(move |record| drop(take(record)));
    }
    match panic::catch_unwind(AssertUnwindSafe(|| record.keep_result(take(record)()))) {
        Ok(()) => Status::Finished,
        Err(panic) => record.end_unwound(panic),
    }
}

/// Drops the payload of a panic. That may panic too, and it has to stop somewhere.
pub(crate) fn discard(panic: Panic) {
    mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(panic))));
}

impl Record {
    /// Runs the closure to its end, and returns the status to end with. This never unwinds.
    ///
    /// # Safety
    ///
    /// Only one of this and `drop_closure` may be called, once, for each coroutine.
    #[inline]
    pub(super) unsafe fn run_closure(&self) -> Status {
        // SAFETY: the slot still holds the closure that `consume` was made for.
        unsafe { self.body.consume.get()(self, Action::Run) }
    }

    /// Drops the closure, and returns the status to end with. This unwinds only if the coroutine
    /// that calls it is released meanwhile.
    ///
    /// # Safety
    ///
    /// As for `run_closure`.
    pub(super) unsafe fn drop_closure(&self) -> Status {
        // SAFETY: as above.
        unsafe { self.body.consume.get()(self, Action::Drop) }
    }

    /// Destructors run in here may wait or panic. Nothing may once the slot is filled, until the
    /// status says so.
    #[inline]
    fn keep_result<T>(&self, result: T) {
        self.drop_locals();
        if self.is_claimed_by(Claims::HANDLE) {
            self.body.slot.put(result);
        } else if mem::needs_drop::<T>() {
            drop(result);
            self.drop_locals();
        }
    }

    #[inline]
    fn drop_locals(&self) {
        if self.has_locals() {
            self.drop_locals_or_panic();
        }
    }

    #[cold]
    fn drop_locals_or_panic(&self) {
        if let Some(panic) = self.locals().clear() {
            panic::resume_unwind(panic);
        }
    }

    #[cold]
    #[inline(never)]
    fn drop_unused(&self, drop_closure: impl FnOnce(&Self)) -> Status {
        match panic::catch_unwind(AssertUnwindSafe(|| drop_closure(self))) {
            Ok(()) => Status::Released,
            // A closure is dropped on the stack of whoever drops it, and this unwind is that one's.
            Err(panic) if is_release(&*panic) => panic::resume_unwind(panic),
            Err(panic) => self.keep_panic(panic),
        }
    }

    #[cold]
    fn end_unwound(&self, panic: Panic) -> Status {
        while self.has_locals()
            && let Some(second) = self.locals().clear()
        {
            discard(second);
        }
        if self.is_released() && is_release(&*panic) {
            return Status::Released;
        }
        self.keep_panic(panic)
    }

    /// Returns the status that the coroutine must end with.
    #[cold]
    pub(super) fn keep_panic(&self, panic: Panic) -> Status {
        if self.wants_panic() {
            self.body.slot.put(panic);
        } else {
            discard(panic);
            mem::forget(self.has_locals().then(|| self.locals().clear()));
        }
        Status::Panicked
    }

    /// Keeps a panic even if the handle is dropped. Only for a coroutine that has not started, and
    /// the caller must take the panic.
    #[inline]
    pub(super) fn insist_on_panic(&self) {
        self.claims.update(|claims| claims | Claims::SCOPE);
    }

    #[inline]
    fn wants_panic(&self) -> bool {
        self.is_claimed_by(Claims::all())
    }

    #[inline]
    fn is_claimed_by(&self, any_of: Claims) -> bool {
        self.claims.get().intersects(any_of)
    }

    /// The payload of the panic that ended the coroutine, the first time it is asked for.
    #[inline]
    pub(crate) fn take_panic(&self) -> Option<Panic> {
        (self.status() == Status::Panicked && self.wants_panic()).then(|| {
            self.claims.set(Claims::empty());
            // SAFETY: see the table above.
            unsafe { self.body.slot.take() }
        })
    }

    /// Gives up the handle's claim to a panic, whether that has happened or is yet to. An unclaimed
    /// result would be leaked.
    #[inline]
    pub(super) fn abandon_panic(&self) {
        let _unclaimed = (!self.is_claimed_by(Claims::SCOPE)).then(|| self.take_panic());
        self.claims.update(|claims| claims - Claims::HANDLE);
    }
}

/// The claim to a coroutine's result. Without it, the result is dropped.
pub(crate) struct Outcome<T> {
    record: Rc<Record>,
    _result: PhantomData<T>,
}

impl<T> Outcome<T> {
    #[inline]
    pub(crate) fn record(&self) -> &Rc<Record> {
        &self.record
    }

    /// What the closure returned, the first time it is asked for after it has.
    #[inline]
    pub(crate) fn take(&self) -> Option<T> {
        let record = &self.record;
        let present = record.status() == Status::Finished
            && record.claims.replace(Claims::empty()).contains(Claims::HANDLE);
        // SAFETY: see the table above. The record is not reused while we hold a count of it.
        present.then(|| unsafe { record.body.slot.take() })
    }

    #[inline(never)]
    fn abandon(&self) {
        let _unclaimed = self.take();
        self.record.abandon_panic();
    }
}

impl Outcome<()> {
    /// Gives up the result, but not the claim to a panic.
    #[inline]
    pub(super) fn into_record(self) -> Rc<Record> {
        // SAFETY: `self` is not used or dropped after its field is moved out.
        unsafe { ptr::read(&ManuallyDrop::new(self).record) }
    }
}

impl<T> Drop for Outcome<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.record.is_claimed_by(Claims::HANDLE) {
            self.abandon();
        }
        registry::recycle(&self.record);
    }
}
