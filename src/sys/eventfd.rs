//! An eventfd that is only ever written. Edge-triggered epoll reports each write, so a wake-up
//! costs no read, and the 64-bit counter never fills.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{EventfdFlags, eventfd};

use super::{fork, limits};

#[derive(Debug)]
pub(crate) struct EventFd(OwnedFd);

impl EventFd {
    pub(crate) fn new() -> io::Result<Self> {
        let created = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        created.map(Self).map_err(|errno| limits::explain_open(errno.into()))
    }

    /// Async-signal-safe. It fails only if someone has closed the descriptor behind our back.
    pub(crate) fn write(&self) {
        _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Puts a new eventfd under the same number.
    pub(crate) fn renew(&self) -> io::Result<()> {
        fork::replace_file(self.as_fd(), Self::new()?.0)
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
