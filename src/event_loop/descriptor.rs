//! One entry of the descriptor table. `reactor` explains how entries are registered.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::RawFd;

use slab::Slab;

use crate::coroutine::{Place, WaitQueue};
use crate::sys::epoll::{Epoll, Registered, Token, Trigger};
use crate::sys::poll::Events;

/// An owned descriptor is always registered for these.
pub(super) const MAY_BE_READABLE: Events =
    Events::IN.union(Events::RDHUP).union(Events::PRI).union(Events::ALWAYS_REPORTED);

/// The room that something other than a coroutine needs in order to wait on a descriptor.
#[derive(Clone, Copy, Default)]
pub(super) enum Watch {
    #[default]
    Off,
    Waiting {
        fd: RawFd,
        interest: Events,
        key: usize,
    },
    Fired {
        fd: RawFd,
        interest: Events,
        ready: Events,
        file: u32,
    },
}

/// A shared handle to the owner of a [`Watch`]. Dropping one must not use the reactor.
pub(super) trait Watcher: Clone {
    fn watch(&self) -> &Cell<Watch>;
}

/// The table's entry for one number. It outlives the files that the number names.
pub(super) struct Descriptor<W> {
    /// Every event since we took ownership, less those that the owner has cleared.
    pub(super) seen: Cell<Events>,
    /// Their tokens are the events that they want.
    pub(super) waiters: WaitQueue,
    /// Where the owner keeps its state. Only for prefetching.
    pub(super) owner_address: Cell<usize>,
    pub(super) watchers: RefCell<Slab<W>>,
    /// At least what the waiters and watchers want; an event makes it exact.
    pub(super) interest: Cell<Events>,
    pub(super) generation: Cell<u32>,
    /// Counts the files that the number has been found to name.
    pub(super) file: Cell<u32>,
    /// Adapters can borrow one descriptor several times over.
    pub(super) owners: Cell<u32>,
    /// What it is registered for while it is ours. Otherwise empty.
    pub(super) standing: Cell<Events>,
    pub(super) expected: Cell<Registered>,
}

impl<W> Descriptor<W> {
    pub(super) fn new() -> Self {
        Self {
            seen: Cell::default(),
            waiters: WaitQueue::new(),
            owner_address: Cell::new(0),
            watchers: RefCell::default(),
            interest: Cell::default(),
            generation: Cell::new(0),
            file: Cell::new(0),
            owners: Cell::new(0),
            standing: Cell::default(),
            expected: Cell::new(Registered::NewFile),
        }
    }

    /// Registers `fd` with a fresh generation, as ours or as anyone else's.
    pub(super) fn register(&self, epoll: &Epoll, fd: RawFd) -> io::Result<Registered> {
        let token = Token { fd, generation: self.generation.get().wrapping_add(1) };
        let (interest, expected) = (self.interest.get(), self.expected.get());
        let found = if self.owners.get() > 0 {
            let events = self.standing.get() | interest | MAY_BE_READABLE;
            let found = epoll.register(token, events, Trigger::Edge, expected)?;
            self.standing.set(events);
            found
        } else {
            epoll.register(token, interest, Trigger::Once, expected)?
        };
        self.generation.set(token.generation);
        self.expected.set(Registered::SameFile);
        Ok(found)
    }

    #[inline]
    pub(super) fn place(&self, interest: Events) -> Place<'_> {
        self.waiters.place_with(interest.bits().into())
    }

    /// Returns the interests of the waiters that remain.
    #[inline]
    pub(super) fn wake_waiters(&self, events: Events) -> Events {
        let mut remaining = Events::empty();
        self.waiters.notify(|token| {
            let interest = Events::from_bits_retain(token as u16);
            let is_met = interest.intersects(events);
            if !is_met {
                remaining |= interest;
            }
            is_met
        });
        remaining
    }
}
