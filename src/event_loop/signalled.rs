//! Waking a loop from a signal handler, which may neither lock nor allocate.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::poller::Poller;
use super::scheduler::open_poller;
use crate::coroutine::Place;
use crate::cross::Doorbell;
use crate::sys::eventfd::EventFd;

/// This thread's loop, as something that waits for signals sees it.
pub(crate) struct Signalled(Rc<Poller>);

impl Signalled {
    pub(crate) fn new() -> io::Result<Self> {
        open_poller().map(Self)
    }

    /// For handlers to ring.
    pub(crate) fn doorbell(&self) -> Arc<Doorbell<EventFd>> {
        Arc::clone(&self.0.doorbell)
    }

    /// Notified after any handler has rung.
    pub(crate) fn place(&self) -> Place<'_> {
        self.0.mail.signal_waiters.place()
    }
}
