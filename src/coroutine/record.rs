//! Everything that is known of one coroutine, kept off its stack.

use std::cell::{Cell, OnceCell};
use std::panic::Location;
use std::rc::Rc;
use std::task::Waker;
use std::{fmt, ptr};

use super::context::Context;
use super::family::Membership;
use super::lifecycle::Lifecycle;
use super::locals::Locals;
use super::outcome::{Body, Claims};
use super::queue::{Node, WaitQueue};
use super::region::{Depth, NOT_CANCELLED, Regions};
use super::shared::SharedStack;
use crate::cross;
use crate::time::Alarm;

/// Where a coroutine is in its life.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Status {
    /// Not started, or stopped in [`co_yield_ct`](crate::co_yield_ct).
    /// [`co_resume`](crate::co_resume) continues it.
    Suspended,
    /// Running, or inside a call that resumed another coroutine.
    Running,
    /// Waiting, as for a descriptor, a timer or a lock. The event loop will resume it.
    Waiting,
    /// On the event loop's active list, about to be resumed.
    Ready,
    /// Its closure returned.
    Finished,
    /// Its closure panicked.
    Panicked,
    /// It was dropped before its closure returned.
    Released,
}

impl Status {
    /// Whether the coroutine will never run again.
    #[inline]
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Panicked | Self::Released)
    }
}

/// Who continues a coroutine that is [`Status::Suspended`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Hand,
    /// The coroutine is a task.
    Loop,
    /// There is no coroutine: the record stands for code on the thread's own stack.
    Thread,
}

/// What a coroutine waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// Nothing but its timeout, if it has one.
    Time,
    Descriptor,
    Join,
    Scope,
    Condvar,
    Lock,
    Semaphore,
    WaitGroup,
    Send,
    Receive,
    Select,
    Future,
    /// Work on another thread, or a channel to one.
    Thread,
    Signal,
}

impl Reason {
    /// Whether something other than this loop's coroutines and timers may end the wait.
    #[inline(always)]
    pub(crate) fn is_external(self) -> bool {
        matches!(self, Self::Descriptor | Self::Future | Self::Thread | Self::Signal)
    }
}

/// Completes "waits ...".
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Time => "with no descriptor and no timeout",
            Self::Descriptor => "for a descriptor",
            Self::Join => "to join a task",
            Self::Scope => "for the children of a scope",
            Self::Condvar => "for a condition variable",
            Self::Lock => "for a lock",
            Self::Semaphore => "for a semaphore",
            Self::WaitGroup => "for a wait group",
            Self::Send => "to send on a channel",
            Self::Receive => "to receive from a channel",
            Self::Select => "in a select",
            Self::Future => "for a future",
            Self::Thread => "for another thread",
            Self::Signal => "for a signal",
        })
    }
}

/// What ended a coroutine's wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A queue has given it what it waited for.
    Grant,
    /// A queue has told it to look again.
    Notice,
    Timer,
    /// Or its release.
    Cancellation,
    /// It was granted something, and released before it could run.
    Forfeit,
}

impl Cause {
    /// If so, it has left the queue and is not released.
    #[inline(always)]
    pub(crate) fn is_queue(self) -> bool {
        matches!(self, Self::Grant | Self::Notice)
    }
}

/// In order of use: by every switch, by every wait, and once in a coroutine's life. That keeps a
/// switch to few cache lines. The fields that the whole crate sees are the event loop's to use.
#[repr(C)]
pub(crate) struct Record {
    pub(super) context: Context,
    /// In the run queue, or among the vacant records.
    pub(super) next: Cell<*const Record>,

    pub(super) cancelled_at: Cell<Depth>,
    pub(super) driver: Cell<Driver>,
    pub(crate) reason: Cell<Reason>,
    pub(super) claims: Cell<Claims>,
    /// Whether its calls to the C library may suspend it.
    pub(crate) is_hooked: Cell<bool>,
    pub(crate) waits_at: Cell<&'static Location<'static>>,
    /// Its place in the queue that it waits in.
    pub(super) node: Node,
    pub(crate) alarm: Alarm,
    pub(super) extras: OnceCell<Box<Extras>>,

    pub(super) body: Body,
    pub(super) lifecycle: Lifecycle,
    /// See `prefetch`.
    pub(super) depth: Cell<u16>,
    pub(super) registry_index: Cell<u32>,
    pub(crate) joiners: WaitQueue,
    pub(super) created_at: Cell<&'static Location<'static>>,
    pub(super) shared_stack: Cell<Option<Rc<SharedStack>>>,
}

// With its counts and malloc's header, a record takes 224 bytes. A byte more would make that 240,
// which is half of what a coroutine on a shared stack costs.
const _: () = assert!(size_of::<Record>() <= 200);

/// What most coroutines do without. A record that is reused keeps the allocation.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) regions: Regions,
    pub(super) membership: Membership,
    /// How often it has been unwound since its release.
    pub(super) unwinds: Cell<u8>,
    /// Whether its release is to free its frames without unwinding them.
    pub(super) discards: Cell<bool>,
    /// Whether it is released, but has to wait before it unwinds any further.
    pub(super) lingers: Cell<bool>,
    /// See `run_queue`.
    pub(super) queue_has_count: Cell<bool>,
    /// Of the async code that awaits its handle.
    awaiter: Cell<Option<Waker>>,
    locals: Locals,
    name: Option<Box<str>>,
}

impl Record {
    /// The record of no coroutine yet.
    pub(super) fn vacant(name: Option<String>) -> Self {
        let named =
            |name: String| Box::new(Extras { name: Some(name.into()), ..Extras::default() });
        Self {
            context: Context::vacant(),
            next: Cell::new(ptr::null()),
            cancelled_at: Cell::new(NOT_CANCELLED),
            driver: Cell::new(Driver::Hand),
            reason: Cell::new(Reason::Time),
            claims: Cell::new(Claims::empty()),
            is_hooked: Cell::new(false),
            waits_at: Cell::new(Location::caller()),
            node: Node::in_record(),
            alarm: Alarm::default(),
            extras: name.map(named).map_or_else(OnceCell::new, OnceCell::from),
            body: Body::vacant(),
            lifecycle: Lifecycle::default(),
            depth: Cell::new(0),
            registry_index: Cell::new(0),
            joiners: WaitQueue::new(),
            created_at: Cell::new(Location::caller()),
            shared_stack: Cell::new(None),
        }
    }

    #[inline]
    pub(crate) fn is_task(&self) -> bool {
        self.driver.get() == Driver::Loop
    }

    #[inline]
    pub(crate) fn name(&self) -> Option<&str> {
        self.extras.get()?.name.as_deref()
    }

    /// Whoever has it in a scope.
    pub(crate) fn parent(&self) -> Option<Rc<Self>> {
        self.extras.get()?.membership.scope()?.owner()
    }

    /// Whether it is worth keeping for another coroutine.
    #[inline(always)]
    pub(super) fn is_reusable(&self) -> bool {
        self.extras.get().is_none_or(|extras| extras.name.is_none() && !extras.regions.are_many())
    }

    #[inline]
    pub(crate) fn locals(&self) -> &Locals {
        &self.extras().locals
    }

    #[cfg(feature = "hook")]
    #[inline(always)]
    pub(crate) fn tag(&self) -> *const () {
        self.extras.get().map_or(ptr::null(), |extras| extras.locals.tag.get())
    }

    #[inline]
    pub(super) fn has_locals(&self) -> bool {
        self.extras.get().is_some_and(|extras| !extras.locals.is_empty())
    }

    /// Tells those that wait for a coroutine which has ended.
    #[inline]
    pub(crate) fn announce_end(&self) {
        if !self.joiners.is_empty() {
            self.joiners.notify_all();
        }
        if let Some(extras) = self.extras.get() {
            extras.regions.culprit.take();
            extras.membership.end();
            if let Some(awaiter) = extras.awaiter.take() {
                cross::wake(awaiter);
            }
        }
    }

    /// Has `waker`, and no earlier one, woken when the coroutine ends. It must not have ended.
    pub(crate) fn wake_at_end(&self, waker: Waker) {
        self.extras().awaiter.set(Some(waker));
    }

    #[inline(always)]
    pub(super) fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }
}

/// Does not allocate, so that the overflow handler can use it.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.driver.get() {
            Driver::Hand => "coroutine",
            Driver::Loop => "task",
            Driver::Thread => return f.write_str("the thread"),
        })?;
        if let Some(name) = self.name() {
            write!(f, " {name:?}")?;
        }
        write!(f, " (created at {})", self.created_at.get())
    }
}
