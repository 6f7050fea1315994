//! What a loop sleeps on: its epoll instance, and the doorbell by which other threads wake it.

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use super::mail::Mail;
use crate::cross::{Bell, Doorbell};
#[cfg(feature = "hook")]
use crate::sys::closes;
use crate::sys::epoll::Epoll;
use crate::sys::eventfd::EventFd;
use crate::sys::fork::Generation;

impl Bell for EventFd {
    fn sound(&self) {
        self.write();
    }
}

pub(super) struct Poller {
    pub(super) epoll: Epoll,
    pub(super) doorbell: Arc<Doorbell<EventFd>>,
    pub(super) mail: Mail,
    #[cfg(feature = "hook")]
    pub(super) closes: closes::Reader,
    generation: Cell<Generation>,
}

impl Poller {
    /// Both descriptors are opened at once, so that a loop which runs can always be reached.
    pub(super) fn new() -> io::Result<Self> {
        let (epoll, bell) = (Epoll::new()?, EventFd::new()?);
        listen(&epoll, &bell)?;
        let doorbell = Arc::new(Doorbell::new(bell));
        let mail = Mail::new(Arc::clone(&doorbell));
        Ok(Self {
            epoll,
            doorbell,
            mail,
            #[cfg(feature = "hook")]
            closes: closes::Reader::new(),
            generation: Cell::new(Generation::current()),
        })
    }

    /// Whether its files are shared with the process that this one was forked from.
    #[inline]
    pub(super) fn is_inherited(&self) -> bool {
        self.generation.get().is_past()
    }

    /// Puts new files under both numbers. Nothing but the bells is registered afterwards.
    pub(super) fn renew(&self) -> io::Result<()> {
        self.epoll.renew()?;
        self.doorbell.bell.renew()?;
        listen(&self.epoll, &self.doorbell.bell)?;
        self.generation.set(Generation::current());
        // It may have been rung to no effect, and the mail has to find out about the fork.
        self.doorbell.ring();
        self.doorbell.bell.sound();
        Ok(())
    }
}

fn listen(epoll: &Epoll, doorbell: &EventFd) -> io::Result<()> {
    #[cfg(feature = "hook")]
    epoll.wake_on_edges_of(closes::bell()?)?;
    epoll.wake_on_edges_of(doorbell.as_fd())
}
