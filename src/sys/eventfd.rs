//! An eventfd that is only ever written. Edge-triggered epoll reports each write, so a wake-up
//! costs no read, and the 64-bit counter never fills.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{EventfdFlags, eventfd};

use super::limits;
use super::renewable::Renewable;

#[derive(Debug)]
pub(crate) struct EventFd(Renewable);

impl EventFd {
    pub(crate) fn new() -> io::Result<Self> {
        let created = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        created.map(Renewable::new).map(Self).map_err(|errno| limits::explain_open(errno.into()))
    }

    /// Async-signal-safe. It fails only if someone has closed the descriptor behind our back.
    pub(crate) fn write(&self) {
        if !self.0.is_lost() {
            _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
        }
    }

    /// Replaces it with a new one.
    pub(crate) fn renew(&self) -> io::Result<()> {
        self.0.renew(Self::new()?.0)
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
