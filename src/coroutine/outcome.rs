//! A coroutine's closure and its result: the only place that knows their types.
//!
//! One slot holds each in turn:
//!
//! | The coroutine | The slot holds |
//! |---|---|
//! | has not started | the closure |
//! | is `Finished`, and its result is wanted | the result |
//! | is `Panicked`, and its result is wanted | the [`Panic`] |
//! | otherwise | nothing |
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe, Location};
use std::rc::Rc;
use std::{io, process, ptr};

use super::record::{Driver, Record, Status};
use super::registry;
use super::slot::Slot;
use super::switch::is_release;
use crate::stack::{Reservation, StackSize};

pub(crate) type Panic = Box<dyn Any + Send>;

pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) stack_size: StackSize,
    pub(crate) driver: Driver,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Run,
    Drop,
}

pub(super) struct Body {
    slot: Slot,
    /// `consume_closure` for the types of this coroutine.
    consume: Cell<unsafe fn(&Record, Action) -> Status>,
    wanted: Cell<bool>,
}

impl Body {
    pub(super) fn vacant() -> Self {
        Self {
            slot: Slot::empty(),
            consume: Cell::new(|_, _| unreachable!("a vacant record has no closure")),
            wanted: Cell::new(false),
        }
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
                // Other threads may still use what it borrowed, through `std::thread::scope`.
                eprintln!("coloop: {record} borrows from its caller and cannot be unwound");
                process::abort();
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
unsafe fn create_unchecked<F: FnOnce() -> T, T>(options: Options, f: F) -> io::Result<Outcome<T>> {
    let stack = Reservation::new(options.stack_size)?;
    let record = registry::vacant(options.name)?;
    record.body.slot.put(f);
    record.body.consume.set(consume_closure::<F, T>);
    record.body.wanted.set(true);
    record.driver.set(options.driver);
    record.created_at.set(Location::caller());
    record.cancelled.set(false);
    let status = if record.is_task() { Status::Ready } else { Status::Suspended };
    // SAFETY: the record is vacant, and its body is loaded.
    unsafe { record.occupy(stack, status) };
    Ok(Outcome { record, _result: PhantomData })
}

/// # Safety
///
/// The slot must hold an `F`.
unsafe fn consume_closure<F: FnOnce() -> T, T>(record: &Record, action: Action) -> Status {
    // SAFETY: the caller's promise.
    let take_closure = || unsafe { record.body.slot.take::<F>() };
    let ending = panic::catch_unwind(AssertUnwindSafe(|| match action {
        Action::Run => {
            // An unwanted result is dropped in here, where its destructor may wait or panic.
            record.keep(take_closure()());
            Status::Finished
        }
        Action::Drop => {
            drop(take_closure());
            Status::Released
        }
    }));
    match ending {
        Ok(status) => status,
        // A closure is dropped on the stack of whoever drops it, and this unwind is that one's.
        Err(panic) if action == Action::Drop && is_release(&*panic) => panic::resume_unwind(panic),
        Err(panic) if record.is_released() && is_release(&*panic) => Status::Released,
        Err(panic) => record.keep_panic(panic),
    }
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

    #[inline]
    fn keep<T>(&self, result: T) {
        if self.body.wanted.get() {
            self.body.slot.put(result);
        }
    }

    /// Returns the status that the coroutine must end with.
    #[cold]
    pub(super) fn keep_panic(&self, panic: Panic) -> Status {
        // Dropping an unwanted payload may panic too. It has to stop somewhere.
        if let Err(second) = panic::catch_unwind(AssertUnwindSafe(|| self.keep(panic))) {
            mem::forget(second);
        }
        Status::Panicked
    }

    /// The payload of the panic that ended the coroutine, the first time it is asked for.
    #[inline]
    pub(crate) fn take_panic(&self) -> Option<Panic> {
        let present = self.status() == Status::Panicked && self.body.wanted.replace(false);
        // SAFETY: see the table above.
        present.then(|| unsafe { self.body.slot.take() })
    }

    /// Drops the payload of a panic, whether that has happened or is yet to. An unclaimed result
    /// would be leaked.
    #[inline]
    pub(super) fn abandon_panic(&self) {
        let _unclaimed = self.take_panic();
        self.body.wanted.set(false);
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
        let body = &self.record.body;
        let present = self.record.status() == Status::Finished && body.wanted.replace(false);
        // SAFETY: see the table above. The record is not reused while we hold a count of it.
        present.then(|| unsafe { body.slot.take() })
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
        if self.record.body.wanted.get() {
            self.abandon();
        }
        registry::recycle(&self.record);
    }
}
