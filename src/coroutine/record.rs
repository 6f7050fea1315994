//! Everything that is known of one coroutine, kept off its stack.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;

use super::outcome::Body;
use super::queue::{Node, WaitQueue};
use super::run_queue::Link;
use super::switch::Context;
use crate::time::Alarm;

/// Where a coroutine is in its life.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Status {
    /// Not started, or stopped in [`co_yield_ct`](crate::co_yield_ct).
    /// [`co_resume`](crate::co_resume) continues it.
    Suspended,
    /// Running, or inside a call that resumed another coroutine.
    Running,
    /// Waiting for a descriptor, a timer or a task. The event loop will resume it.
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
}

/// What a coroutine waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// Nothing but its timeout, if it has one.
    Time,
    Descriptor,
    Join,
}

/// What ended a coroutine's wait.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Queue,
    Timer,
    Cancellation,
}

/// In order of use: by every switch, by every wait, and once in a coroutine's life. That keeps a
/// switch to few cache lines. The fields that the whole crate sees are the event loop's to use.
#[repr(C)]
pub(crate) struct Record {
    pub(super) context: Context,
    pub(super) link: Link,
    pub(super) driver: Cell<Driver>,

    pub(crate) cancelled: Cell<bool>,
    pub(crate) reason: Cell<Reason>,
    pub(crate) woken_by: Cell<Cause>,
    pub(super) registry_index: Cell<u32>,
    pub(crate) waits_at: Cell<&'static Location<'static>>,
    /// Its place in the first queue that it waits in.
    pub(super) node: Node,
    pub(crate) alarm: Alarm,

    pub(super) body: Body,
    pub(crate) joiners: WaitQueue,
    pub(super) created_at: Cell<&'static Location<'static>>,
    pub(super) name: Option<Box<str>>,
}

impl Record {
    /// The record of no coroutine yet.
    pub(super) fn vacant(name: Option<Box<str>>) -> Self {
        Self {
            context: Context::vacant(),
            link: Link::unqueued(),
            body: Body::vacant(),
            node: Node::unlinked(),
            registry_index: Cell::new(0),
            driver: Cell::new(Driver::Hand),
            name,
            created_at: Cell::new(Location::caller()),
            alarm: Alarm::default(),
            joiners: WaitQueue::new(),
            reason: Cell::new(Reason::Time),
            waits_at: Cell::new(Location::caller()),
            woken_by: Cell::new(Cause::Queue),
            cancelled: Cell::new(false),
        }
    }

    #[inline]
    pub(crate) fn is_task(&self) -> bool {
        self.driver.get() == Driver::Loop
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// Does not allocate, so that the overflow handler can use it.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_task() { "task" } else { "coroutine" })?;
        if let Some(name) = self.name() {
            write!(f, " {name:?}")?;
        }
        write!(f, " (created at {})", self.created_at.get())
    }
}
