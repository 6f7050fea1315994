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
    /// From the first wait of a hook.
    #[cfg(feature = "hook")]
    pub(super) closes: std::cell::OnceCell<closes::Reader>,
    generation: Cell<Generation>,
}

impl Poller {
    /// Both descriptors are opened at once, so that a loop which runs can always be reached.
    pub(super) fn new() -> io::Result<Self> {
        let (epoll, bell) = (Epoll::new()?, EventFd::new()?);
        epoll.wake_on_edges_of(bell.as_fd())?;
        let doorbell = Arc::new(Doorbell::new(bell));
        let mail = Mail::new(Arc::clone(&doorbell));
        Ok(Self {
            epoll,
            doorbell,
            mail,
            #[cfg(feature = "hook")]
            closes: Default::default(),
            generation: Cell::new(Generation::current()),
        })
    }

    #[cfg(feature = "hook")]
    pub(super) fn listen_for_closes(&self) -> io::Result<()> {
        if self.closes.get().is_none() {
            self.epoll.wake_on_edges_of(closes::bell()?)?;
            self.closes.get_or_init(closes::Reader::new);
        }
        Ok(())
    }

    /// Whether its files are shared with the process that this one was forked from.
    #[inline]
    pub(super) fn is_inherited(&self) -> bool {
        self.generation.get().is_past()
    }

    /// Replaces both files. Nothing but the bells is registered afterwards.
    pub(super) fn renew(&self) -> io::Result<()> {
        self.epoll.renew()?;
        self.doorbell.bell.renew()?;
        self.epoll.wake_on_edges_of(self.doorbell.bell.as_fd())?;
        #[cfg(feature = "hook")]
        if self.closes.get().is_some() {
            self.epoll.wake_on_edges_of(closes::bell()?)?;
        }
        self.generation.set(Generation::current());
        // It may have been rung to no effect, and the mail has to find out about the fork.
        self.doorbell.ring();
        self.doorbell.bell.sound();
        Ok(())
    }
}
