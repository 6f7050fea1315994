//! What every switch reads and writes: a coroutine's fiber and its status.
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
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ptr;
use std::rc::Rc;

use corosensei::Yielder;

use super::record::{Cause, Record, Status};
use super::run_queue;
use crate::stack::Stack;

/// Dropped only once it has returned. It yields and returns the status to leave it in.
pub(super) type Fiber = ManuallyDrop<corosensei::Coroutine<(), Status, Status, Stack>>;

#[repr(C)]
pub(super) struct Context {
    /// `Some` while there are frames on the coroutine's stack.
    pub(super) fiber: UnsafeCell<Option<Fiber>>,
    /// It lives at the top of the stack, so it also says where that is.
    pub(super) yielder: Cell<*const Yielder<(), Status>>,
    /// How far below the top a frame can be, or fault in the guard.
    pub(super) reach: Cell<u32>,
    pub(super) status: Cell<Status>,
    pub(super) woken_by: Cell<Cause>,
    /// Whether it has started on a stack of its own, and is not released.
    pub(super) is_plain: Cell<bool>,
    pub(super) is_shared: Cell<bool>,
    /// The coroutine that this one runs inside, if it runs and there is one.
    pub(super) resumer: Cell<*const Record>,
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
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.context.is_plain.get()
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        self.context.status.get()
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

    /// Whether there are frames on the coroutine's stack.
    pub(crate) fn holds_stack(&self) -> bool {
        // SAFETY: the fiber is read only if the coroutine is not running.
        self.status() == Status::Running || unsafe { &*self.context.fiber.get() }.is_some()
    }
}
