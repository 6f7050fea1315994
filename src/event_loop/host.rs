//! Keeping the promise to a host: it may sleep until our descriptor is readable or the deadline
//! that we told it has come.
//!
//! Between turns, other code of the host's thread may spawn a task, wake one or set a timer, and
//! other threads may ring. Whatever needs a turn before that deadline makes the descriptor
//! readable.

use std::cell::Cell;

use super::poller::Poller;
use crate::cross::Bell;
use crate::time::Moment;

pub(super) struct Host {
    /// Whether the loop's descriptor has ever been asked for.
    pub(super) is_present: Cell<bool>,
    /// By when the host will turn the loop anyway.
    deadline: Cell<Option<Moment>>,
    /// Whether the descriptor has been made readable, since the host was told, and since the last
    /// turn.
    pub(super) is_alerted: Cell<bool>,
}

impl Host {
    pub(super) const fn new() -> Self {
        Self {
            is_present: Cell::new(false),
            deadline: Cell::new(None),
            is_alerted: Cell::new(false),
        }
    }

    pub(super) fn note_told(&self, deadline: Option<Moment>) {
        self.deadline.set(deadline);
        self.is_alerted.set(false);
    }

    /// Wakes the host if it would sleep past `due`.
    pub(super) fn alert(&self, poller: &Poller, due: Option<Moment>) {
        if due.is_some_and(|due| self.deadline.get().is_none_or(|told| due < told))
            && !self.is_alerted.replace(true)
        {
            poller.doorbell.bell.sound();
        }
    }
}
