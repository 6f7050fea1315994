//! Descriptors that we own, and the one routine for blocking-style I/O on them: try, wait, retry.
//!
//! # Skipping the read that would fail
//!
//! After a read that did not fill its buffer, the next one would almost always find nothing, so we
//! wait for an edge first. That saves a third of an echo server's system calls. But a short read
//! does not prove a socket drained, and each exception switches the shortcut off for good:
//!
//! - Data and the peer's FIN, or an error, can share one edge. Epoll reports `RDHUP` or `ERR`.
//! - A read stops at TCP's urgent mark. Epoll reports `PRI`.
//! - Whoever has the raw descriptor can hide that mark, or turn on kernel TLS, whose records end
//!   reads early. Nothing reports that, so lending the descriptor is an exception too.
//!
//! On a Unix socket, passed descriptors and credentials end a read early. The read itself says so.

use std::cell::{Cell, OnceCell};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;
use std::{io, ptr};

use socket2::SockRef;

use super::budget::Cost;
use super::checkpoint::begin_operation;
use super::outside::must_block;
use super::poll::{events_now, poll_blocking};
use super::scheduler::{SharedDescriptor, has_run_out, with_open_scheduler, with_scheduler};
use super::wait::{Site, Woken, wait};
use crate::coroutine::{Reason, Running, may_suspend, run_queue, with_running};
use crate::sys::epoll::Trigger;
use crate::sys::limits::explain_open;
use crate::sys::poll::{Events, PollFd};
use crate::time::Timeout;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Read,
    Write,
}

impl Operation {
    fn interest(self) -> Events {
        match self {
            Self::Read => Events::IN | Events::ALWAYS_REPORTED,
            Self::Write => Events::OUT | Events::ALWAYS_REPORTED,
        }
    }
}

/// A file that is registered with this thread's loop from its first wait until it is dropped.
pub(crate) struct Source<T> {
    // Before `file`, so that it is dropped while the descriptor is still open.
    registration: Registration,
    file: T,
}

struct Registration {
    fd: RawFd,
    descriptor: OnceCell<SharedDescriptor>,
    /// Whether code other than ours has had the descriptor.
    lent: Cell<bool>,
    nonblocking: Cell<bool>,
    /// Whether a read may succeed without an edge, as from a buffer of the user's.
    is_opaque: bool,
    /// By `Operation`.
    timeouts: [Cell<Option<Duration>>; 2],
}

impl<T: AsFd> Source<T> {
    pub(crate) fn new(file: T) -> Self {
        let registration = Registration {
            fd: file.as_fd().as_raw_fd(),
            descriptor: OnceCell::new(),
            lent: Cell::new(false),
            nonblocking: Cell::new(false),
            is_opaque: false,
            timeouts: Default::default(),
        };
        Self { registration, file }
    }

    /// For a file whose attempts are the user's code, or a listener of an unusual kind.
    pub(crate) fn opaque(file: T) -> Self {
        let mut source = Self::new(file);
        source.registration.is_opaque = true;
        source.lend();
        source
    }

    /// For the crate's own calls. Users get [`lend`](Self::lend).
    #[inline]
    pub(crate) fn file(&self) -> &T {
        &self.file
    }

    pub(crate) fn lend(&self) -> BorrowedFd<'_> {
        self.registration.lent.set(true);
        self.file.as_fd()
    }

    pub(crate) fn is_opaque(&self) -> bool {
        self.registration.is_opaque
    }

    /// Takes the file out of the loop.
    pub(crate) fn into_inner(self) -> T {
        self.lend();
        self.file
    }

    /// Takes the file out of the loop, or duplicates it if there are other handles.
    pub(crate) fn into_file(self: Rc<Self>) -> io::Result<T>
    where
        T: From<OwnedFd>,
    {
        match Rc::try_unwrap(self) {
            Ok(only) => Ok(only.into_inner()),
            Err(shared) => shared.lend().try_clone_to_owned().map(T::from).map_err(explain_open),
        }
    }

    /// As `into_file`, and keeps the settings for another thread's loop.
    pub(crate) fn detach(self: Rc<Self>) -> io::Result<Detached<T>>
    where
        T: From<OwnedFd>,
    {
        let Registration { lent, nonblocking, timeouts, .. } = &self.registration;
        let lent = lent.get() || Rc::strong_count(&self) > 1;
        let (nonblocking, timeouts) = (nonblocking.get(), timeouts.each_ref().map(Cell::get));
        Ok(Detached { file: self.into_file()?, lent, nonblocking, timeouts })
    }

    /// Shuts the socket down. Epoll would not tell those who wait to write to a Unix socket.
    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        SockRef::from(&self.file).shutdown(how)?;
        self.registration.descriptor.get().inspect(|it| it.waiters.notify_all());
        Ok(())
    }

    /// Whether the socket's input has been shut down, as far as the loop has seen.
    pub(crate) fn is_read_shut(&self) -> io::Result<bool> {
        let events = match self.registration.descriptor.get() {
            Some(descriptor) if !must_block() => descriptor.seen.get(),
            _ => events_now(PollFd::from_raw(self.registration.fd, Events::RDHUP))?,
        };
        Ok(events.contains(Events::RDHUP))
    }

    pub(crate) fn timeout(&self, operation: Operation) -> Option<Duration> {
        self.registration.timeouts[operation as usize].get()
    }

    /// Refuses zero, as std does.
    pub(crate) fn set_timeout(
        &self,
        operation: Operation,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        if timeout == Some(Duration::ZERO) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a timeout cannot be zero"));
        }
        self.registration.timeouts[operation as usize].set(timeout);
        Ok(())
    }

    /// Whether operations return `WouldBlock` instead of waiting.
    pub(crate) fn nonblocking(&self) -> &Cell<bool> {
        &self.registration.nonblocking
    }

    /// Calls `attempt` with the descriptor. It must never block, and is repeated after
    /// `WouldBlock`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn perform<R>(
        &self,
        operation: Operation,
        mut attempt: impl FnMut(RawFd) -> io::Result<R>,
    ) -> io::Result<R> {
        let site = Site::here(Reason::Descriptor);
        let registration = &self.registration;
        let mut timeout = Timeout::from(self.timeout(operation));
        begin_operation(Cost::SystemCall)?;
        loop {
            // Also after a wait: of many that an edge wakes, only one has to find nothing left.
            if operation == Operation::Write || !registration.is_drained() {
                match attempt(registration.fd) {
                    Ok(value) => return Ok(value),
                    Err(error) => match error.kind() {
                        io::ErrorKind::Interrupted => continue,
                        io::ErrorKind::WouldBlock if operation == Operation::Read => {
                            registration.note_drained()
                        }
                        io::ErrorKind::WouldBlock => {}
                        _ => return Err(error),
                    },
                }
            }
            registration.wait(operation, &mut timeout, site)?;
        }
    }

    /// Notes that a read from a stream socket left part of its buffer empty.
    #[inline]
    pub(crate) fn note_short_read(&self) {
        if !self.registration.lent.get() {
            self.registration.note_drained();
        }
    }
}

/// A [`Source`] between two loops.
#[derive(Debug)]
pub(crate) struct Detached<T> {
    file: T,
    lent: bool,
    nonblocking: bool,
    timeouts: [Option<Duration>; 2],
}

impl<T: AsFd> Detached<T> {
    pub(crate) fn attach(self) -> Source<T> {
        let mut source = Source::new(self.file);
        source.registration.lent.set(self.lent);
        source.registration.nonblocking.set(self.nonblocking);
        source.registration.timeouts = self.timeouts.map(Cell::new);
        source
    }
}

/// The four methods for timeouts, of a type whose field `0` leads to a [`Source`].
macro_rules! timeout_methods {
    () => {
        /// Limits how long each read waits. `None` is no limit, and zero is an error.
        pub fn set_read_timeout(&self, limit: Option<std::time::Duration>) -> std::io::Result<()> {
            self.0.set_timeout(crate::event_loop::Operation::Read, limit)
        }

        /// Limits how long each write waits. `None` is no limit, and zero is an error.
        pub fn set_write_timeout(&self, limit: Option<std::time::Duration>) -> std::io::Result<()> {
            self.0.set_timeout(crate::event_loop::Operation::Write, limit)
        }

        /// How long each read waits.
        pub fn read_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
            Ok(self.0.timeout(crate::event_loop::Operation::Read))
        }

        /// How long each write waits.
        pub fn write_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
            Ok(self.0.timeout(crate::event_loop::Operation::Write))
        }
    };
}

pub(crate) use timeout_methods;

impl Registration {
    #[inline]
    fn note_drained(&self) {
        if let Some(descriptor) = self.descriptor.get() {
            descriptor.note_drained();
        }
    }

    /// Whether a read should wait for an edge without trying first.
    #[inline]
    fn is_drained(&self) -> bool {
        self.descriptor.get().is_some_and(|it| it.is_drained())
            && !(self.nonblocking.get() || self.is_opaque)
            && may_suspend()
    }

    #[inline(always)]
    fn wait(&self, operation: Operation, timeout: &mut Timeout, site: Site) -> io::Result<()> {
        if self.nonblocking.get() {
            return Err(io::Error::from_raw_os_error(libc::EAGAIN));
        }
        let interest = operation.interest();
        let timed_out = if has_run_out(*timeout) {
            true
        } else if must_block() {
            self.block(interest, timeout)?
        } else {
            let registered =
                self.descriptor.get().filter(|it| it.standing.get().contains(interest));
            let descriptor = registered.map_or_else(|| self.register(interest), Ok)?;
            with_running(|running| running.map(Running::note_depth));
            let woken = wait(descriptor.place(interest), timeout, site)?;
            // Our system calls leave time for the next coroutine's memory to arrive.
            run_queue::prefetch_next();
            woken == Woken::TimedOut
        };
        if timed_out { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    /// Returns whether it timed out.
    #[cold]
    fn block(&self, interest: Events, timeout: &mut Timeout) -> io::Result<bool> {
        Ok(poll_blocking(&mut [PollFd::from_raw(self.fd, interest)], timeout.stamp())? == 0)
    }

    #[cold]
    fn register(&self, interest: Events) -> io::Result<&SharedDescriptor> {
        if let Some(descriptor) = self.descriptor.get() {
            with_open_scheduler(|scheduler| {
                scheduler.reactor.arm(self.fd, interest, Trigger::Edge)
            })?;
            return Ok(descriptor);
        }
        let descriptor = with_open_scheduler(|it| it.reactor.own(self.fd, interest))?;
        descriptor.owner_address.set(ptr::from_ref(self).addr());
        Ok(self.descriptor.get_or_init(|| descriptor))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(descriptor) = self.descriptor.get() {
            with_scheduler(|it| it.reactor.disown(self.fd, descriptor, self.lent.get()));
        }
    }
}
