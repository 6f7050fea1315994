//! An epoll instance that takes descriptors by number, since those we do not own may be closed.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use nix::errno::Errno;
use nix::sys::epoll::{self, EpollCreateFlags, EpollEvent, EpollFlags, EpollOp, EpollTimeout};

use super::limits;
use super::poll::Events;
use super::renewable::Renewable;

/// When a registration reports.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// At every change, for as long as it is registered.
    Edge,
    /// Once, and then not until it is registered again.
    Once,
}

/// What registering found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Registered {
    /// The number named a file that the instance did not know by it.
    NewFile,
    SameFile,
}

/// Names one registration: events of an earlier one carry another generation.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) fd: RawFd,
    pub(crate) generation: u32,
}

#[derive(Debug)]
pub(crate) struct Epoll(Renewable);

impl Epoll {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = epoll::Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC);
        epoll
            .map(|it| Self(Renewable::new(it.0)))
            .map_err(|errno| limits::explain_open(errno.into()))
    }

    /// Adds or replaces the registration of `token.fd`. If the descriptor is ready now, an event
    /// follows. A right guess in `expected` saves a system call.
    pub(crate) fn register(
        &self,
        token: Token,
        events: Events,
        trigger: Trigger,
        expected: Registered,
    ) -> io::Result<Registered> {
        let mode = match trigger {
            Trigger::Edge => EpollFlags::EPOLLET,
            Trigger::Once => EpollFlags::EPOLLONESHOT,
        };
        let event = libc::epoll_event {
            events: u32::from(events.bits()) | mode.bits() as u32,
            u64: u64::from(token.generation) << 32 | token.fd as u64,
        };
        let attempt = |found: Registered| {
            let operation = match found {
                Registered::NewFile => EpollOp::EpollCtlAdd,
                Registered::SameFile => EpollOp::EpollCtlMod,
            };
            self.control(operation, token.fd, event).map(|()| found)
        };
        let result = match attempt(expected) {
            Err(Errno::ENOENT) => attempt(Registered::NewFile),
            Err(Errno::EEXIST) => attempt(Registered::SameFile),
            result => result,
        };
        result.map_err(explain)
    }

    /// Has each edge of `fd` end a wait, with an event whose token has a negative number.
    pub(crate) fn wake_on_edges_of(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let event =
            libc::epoll_event { events: (libc::EPOLLIN | libc::EPOLLET) as u32, u64: u64::MAX };
        self.control(EpollOp::EpollCtlAdd, fd.as_raw_fd(), event).map_err(explain)
    }

    /// Replaces it with a new, empty instance.
    pub(crate) fn renew(&self) -> io::Result<()> {
        self.0.renew(Self::new()?.0)
    }

    pub(crate) fn wait(&self, batch: &mut [EpollEvent], wait: EpollTimeout) -> io::Result<usize> {
        let (epoll, room) = (self.as_fd().as_raw_fd(), batch.len() as i32);
        // SAFETY: `EpollEvent` is a transparent `epoll_event`, and `batch` has that much room.
        match Errno::result(unsafe {
            libc::epoll_wait(epoll, batch.as_mut_ptr().cast(), room, wait.into())
        }) {
            Ok(count) => Ok(count as usize),
            Err(Errno::EBADF | Errno::EINVAL) => {
                Err(io::Error::other("the program has closed the loop's epoll descriptor"))
            }
            Err(errno) => Err(errno.into()),
        }
    }

    fn control(&self, op: EpollOp, fd: RawFd, mut event: libc::epoll_event) -> Result<(), Errno> {
        // SAFETY: `event` is valid, and the kernel checks `fd` and leaves its file unchanged.
        let result = unsafe { libc::epoll_ctl(self.as_fd().as_raw_fd(), op as _, fd, &mut event) };
        Errno::result(result).map(drop)
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[inline]
pub(crate) fn decode(event: &EpollEvent) -> (Token, Events) {
    let token = Token { fd: event.data() as RawFd, generation: (event.data() >> 32) as u32 };
    (token, Events::from_bits_retain(event.events().bits() as u16))
}

fn explain(errno: Errno) -> io::Error {
    match errno {
        Errno::ENOSPC => limits::reached(
            "cannot watch another descriptor: raise the sysctl fs.epoll.max_user_watches",
            errno,
        ),
        Errno::EPERM => io::Error::new(
            io::ErrorKind::Unsupported,
            "epoll cannot watch this kind of file (regular files are always ready)",
        ),
        _ => errno.into(),
    }
}
