//! `poll(2)` and its types. nix's lack `POLLRDHUP` and cannot name a closed descriptor.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use nix::errno::Errno;
use nix::sys::epoll::EpollTimeout;

bitflags::bitflags! {
    /// Conditions of a descriptor, with the values and meanings that `poll(2)` gives them.
    ///
    /// [`ERR`](Self::ERR), [`HUP`](Self::HUP) and [`NVAL`](Self::NVAL) are reported whether or
    /// not they were asked for.
    #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
    #[repr(transparent)]
    pub struct Events: u16 {
        /// A read would not block.
        const IN = libc::POLLIN as u16;
        /// There is an exceptional condition, such as urgent TCP data.
        const PRI = libc::POLLPRI as u16;
        /// A write would not block.
        const OUT = libc::POLLOUT as u16;
        /// An error is pending, or a pipe has lost its reader.
        const ERR = libc::POLLERR as u16;
        /// The other end has hung up.
        const HUP = libc::POLLHUP as u16;
        /// The descriptor is not open.
        const NVAL = libc::POLLNVAL as u16;
        /// Normal data can be read.
        const RDNORM = libc::POLLRDNORM as u16;
        /// Priority-band data can be read.
        const RDBAND = libc::POLLRDBAND as u16;
        /// Normal data can be written.
        const WRNORM = libc::POLLWRNORM as u16;
        /// Priority-band data can be written.
        const WRBAND = libc::POLLWRBAND as u16;
        /// The peer has shut down its sending half.
        const RDHUP = libc::POLLRDHUP as u16;
    }
}

impl Events {
    pub(crate) const ALWAYS_REPORTED: Self = Self::ERR.union(Self::HUP).union(Self::NVAL);
}

/// One entry for [`co_poll`](crate::co_poll), laid out as C's `struct pollfd`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
#[doc(alias = "pollfd")]
pub struct PollFd {
    /// The descriptor. A negative one is skipped, and a closed one reports [`Events::NVAL`].
    pub fd: RawFd,
    /// What to wait for.
    pub events: Events,
    /// What the last poll found.
    pub revents: Events,
}

impl PollFd {
    /// An entry that waits for `events` on `fd`.
    pub fn new(fd: &impl AsFd, events: Events) -> Self {
        Self::from_raw(fd.as_fd().as_raw_fd(), events)
    }

    /// An entry that waits for `events` on whatever the number `fd` names.
    pub const fn from_raw(fd: RawFd, events: Events) -> Self {
        Self { fd, events, revents: Events::empty() }
    }
}

pub(crate) fn poll(fds: &mut [PollFd], timeout: EpollTimeout) -> io::Result<usize> {
    // SAFETY: `PollFd` has the layout of `pollfd`, and any bits are a valid `Events`.
    let count =
        unsafe { libc::poll(fds.as_mut_ptr().cast(), fds.len() as libc::nfds_t, timeout.into()) };
    match Errno::result(count) {
        Ok(count) => Ok(count as usize),
        Err(Errno::EINVAL) => Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("{} poll entries are more than RLIMIT_NOFILE (`ulimit -n`) allows", fds.len()),
        )),
        Err(errno) => Err(errno.into()),
    }
}
