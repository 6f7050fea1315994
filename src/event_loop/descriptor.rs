//! One entry of the descriptor table. `reactor` explains how entries are registered.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::RawFd;

use slab::Slab;

use crate::coroutine::{Place, WaitQueue};
use crate::sys::epoll::{Epoll, Registered, Token, Trigger};
use crate::sys::poll::Events;

/// An edge-triggered descriptor is always registered for these.
const MAY_BE_READABLE: Events =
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
    /// What it is registered for while that is edge-triggered. Otherwise empty.
    pub(super) standing: Cell<Events>,
    pub(super) expected: Cell<Registered>,
    #[cfg(feature = "hook")]
    pub(super) memo: Cell<super::memo::Memo>,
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
            #[cfg(feature = "hook")]
            memo: Cell::default(),
        }
    }

    /// Registers `fd` with a fresh generation, and edge-triggered in any case if it is ours.
    pub(super) fn register(
        &self,
        epoll: &Epoll,
        fd: RawFd,
        trigger: Trigger,
    ) -> io::Result<Registered> {
        let token = Token { fd, generation: self.generation.get().wrapping_add(1) };
        let (interest, expected) = (self.interest.get(), self.expected.get());
        let (trigger, standing) = match (self.owners.get(), trigger) {
            (0, Trigger::Once) => (Trigger::Once, Events::empty()),
            _ => (Trigger::Edge, self.standing.get() | interest | MAY_BE_READABLE),
        };
        let found = epoll.register(token, interest | standing, trigger, expected)?;
        self.standing.set(standing);
        self.generation.set(token.generation);
        self.expected.set(Registered::SameFile);
        Ok(found)
    }

    /// Notes that a read has left nothing behind.
    #[inline]
    pub(super) fn note_drained(&self) {
        self.seen.update(|seen| seen - Events::IN);
    }

    /// Whether no edge has come since. It means something only while `standing` is not empty.
    #[inline]
    pub(super) fn is_drained(&self) -> bool {
        !self.seen.get().intersects(MAY_BE_READABLE)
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
