//! The epoll instance and the descriptor table: who waits on which number, and for what.
//!
//! | A descriptor that is | is registered | because |
//! |---|---|---|
//! | ours | once, edge-triggered | a wait then costs no system call |
//! | anyone else's | at each wait, one-shot | it may have been closed and its number reused |
//! | waited on again and again by hooks | once, edge-triggered | the hooks see it being closed |
//!
//! Ours is registered for output only from its first wait to write. Unix and UDP sockets would
//! otherwise report an edge for each message that they have sent.
//!
//! Each registration has a fresh generation. epoll keeps reporting a closed number for as long as a
//! duplicate of its file is open, and such events carry an old generation and are dropped.
//!
//! Nothing here calls user code, so a batch of events is never left half delivered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::{io, ptr};

use nix::sys::epoll::EpollEvent;

use super::descriptor::{Descriptor, Watch, Watcher};
use super::poller::Poller;
use crate::coroutine::run_queue;
use crate::sys::cpu::prefetch;
use crate::sys::epoll::{self, Registered, Trigger};
use crate::sys::poll::Events;
use crate::time::{Moment, block_until};

/// Few enough that what epoll touched in the sockets is still in the cache when they are read.
const BATCH_LEN: usize = 64;

pub(super) struct Reactor<W> {
    poller: RefCell<Option<Rc<Poller>>>,
    table: RefCell<Vec<Option<Rc<Descriptor<W>>>>>,
    /// Whether the last batch was full, so that epoll may have more.
    has_backlog: Cell<bool>,
    fired: RefCell<VecDeque<W>>,
    watches: Cell<usize>,
}

impl<W: Watcher> Reactor<W> {
    pub(super) const fn new() -> Self {
        Self {
            poller: RefCell::new(None),
            table: RefCell::new(Vec::new()),
            has_backlog: Cell::new(false),
            fired: RefCell::new(VecDeque::new()),
            watches: Cell::new(0),
        }
    }

    /// The first call creates it.
    pub(super) fn poller(&self) -> io::Result<Rc<Poller>> {
        let poller = match &mut *self.poller.borrow_mut() {
            Some(poller) => Rc::clone(poller),
            slot => Rc::clone(slot.insert(Rc::new(Poller::new()?))),
        };
        self.follow_fork(&poller)?;
        Ok(poller)
    }

    /// False if there is no poller yet.
    #[inline]
    pub(super) fn is_open_and(&self, f: impl FnOnce(&Poller) -> bool) -> bool {
        self.poller.borrow().as_deref().is_some_and(f)
    }

    pub(super) fn poller_if_open(&self) -> Option<Rc<Poller>> {
        self.poller.borrow().clone()
    }

    /// Registers `fd` for input and `interest`. The caller keeps it open until it calls `disown`.
    pub(super) fn own(&self, fd: RawFd, interest: Events) -> io::Result<Rc<Descriptor<W>>> {
        let descriptor = self.descriptor(fd);
        descriptor.owners.update(|count| count + 1);
        self.arm(fd, interest, Trigger::Edge)
            .inspect_err(|_| descriptor.owners.update(|count| count - 1))?;
        // Registering reports anew whatever is the case.
        descriptor.seen.set(Events::empty());
        Ok(descriptor)
    }

    /// Undoes `own`. If the file `may_live_on`, or others wait on it, it is registered as anyone
    /// else's. Otherwise closing ends the registration for free.
    pub(super) fn disown(&self, fd: RawFd, descriptor: &Descriptor<W>, may_live_on: bool) {
        descriptor.owners.update(|count| count - 1);
        if descriptor.owners.get() > 0 {
            return;
        }
        descriptor.standing.set(Events::empty());
        let is_wanted = !descriptor.waiters.is_empty() || !descriptor.watchers.borrow().is_empty();
        // At the end of the thread, registering would open the poller again.
        let is_open = self.is_open_and(|_| true);
        if (may_live_on || is_wanted)
            && is_open
            && self.register(fd, descriptor, Trigger::Once).is_ok()
        {
            return;
        }
        descriptor.generation.update(|generation| generation.wrapping_add(1));
        descriptor.expected.set(Registered::NewFile);
        descriptor.interest.set(Events::empty());
    }

    /// Asks for an event when `fd` meets `interest`, or at once if it does already.
    pub(super) fn arm(
        &self,
        fd: RawFd,
        interest: Events,
        trigger: Trigger,
    ) -> io::Result<Rc<Descriptor<W>>> {
        let descriptor = self.descriptor(fd);
        descriptor.interest.update(|others| others | interest);
        self.register(fd, &descriptor, trigger)?;
        Ok(descriptor)
    }

    /// Has `watcher` fire once, when `fd` meets `interest`. After an error it is as it was.
    pub(super) fn watch(&self, watcher: W, fd: RawFd, interest: Events) -> io::Result<()> {
        let descriptor = self.arm(fd, interest, Trigger::Once)?;
        self.unwatch(watcher.watch());
        let mut watchers = descriptor.watchers.borrow_mut();
        watcher.watch().set(Watch::Waiting { fd, interest, key: watchers.vacant_key() });
        watchers.insert(watcher);
        self.watches.update(|count| count + 1);
        Ok(())
    }

    /// Has a watcher that fired wait on as before. False if its file has been closed.
    pub(super) fn watch_again(&self, watcher: &W) -> bool {
        let Watch::Fired { fd, interest, ready, file } = watcher.watch().get() else { return true };
        !ready.contains(Events::NVAL)
            && self.watch(watcher.clone(), fd, interest).is_ok()
            && self.descriptor(fd).file.get() == file
    }

    #[inline]
    pub(super) fn unwatch(&self, watch: &Cell<Watch>) {
        if let Watch::Waiting { fd, key, .. } = watch.take() {
            self.descriptor(fd).watchers.borrow_mut().remove(key);
            self.watches.update(|count| count - 1);
        }
    }

    pub(super) fn has_watchers(&self) -> bool {
        self.watches.get() > 0
    }

    pub(super) fn has_fired(&self) -> bool {
        !self.fired.borrow().is_empty()
    }

    /// The next watcher that has fired. It may have been changed or switched off since.
    pub(super) fn pop_fired(&self) -> Option<W> {
        self.fired.borrow_mut().pop_front()
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.has_backlog.get()
    }

    /// Waits for events until `deadline`, and delivers a batch: coroutines go to the run queue, and
    /// watchers to `pop_fired`.
    pub(super) fn poll(&self, poller: &Poller, deadline: Option<Moment>) -> io::Result<()> {
        self.follow_fork(poller)?;
        let mut batch = [EpollEvent::empty(); BATCH_LEN];
        let count = block_until(deadline, |timeout| poller.epoll.wait(&mut batch, timeout))?;
        self.has_backlog.set(count == BATCH_LEN);
        let is_next_to_run = run_queue::is_empty();
        let table = self.table.borrow();
        let events = batch[..count].iter().map(epoll::decode).filter_map(|(token, events)| {
            Some((table.get(token.fd as usize)?.as_deref()?, token, events))
        });
        // With many connections none of this is in the cache. Passes that only fetch overlap the
        // misses, which the delivery would take one after another.
        events.clone().for_each(|(descriptor, ..)| prefetch(ptr::from_ref(descriptor).addr(), 2));
        for (descriptor, ..) in events.clone() {
            descriptor.waiters.prefetch();
            prefetch(descriptor.owner_address.get(), 2);
        }
        for (descriptor, token, events) in events {
            if descriptor.generation.get() == token.generation {
                self.deliver(token.fd, descriptor, events);
            }
        }
        #[cfg(feature = "hook")]
        for fd in poller.closes.get().into_iter().flatten() {
            let closed = fd.map_or(Some(&table[..]), |fd| table.get(fd as usize..=fd as usize));
            closed.into_iter().flatten().flatten().for_each(|it| it.waiters.notify_all());
        }
        if is_next_to_run {
            run_queue::prefetch_stack_tops(count);
        }
        Ok(())
    }

    /// Delivers every event that `poll` left behind.
    pub(super) fn clear_backlog(&self, poller: &Poller) -> io::Result<()> {
        // Epoll reports in order of arrival, so this many batches reach every descriptor even if
        // new events come as fast as we take them.
        let mut batches = self.table.borrow().len().div_ceil(BATCH_LEN);
        while self.has_backlog() && batches > 0 {
            self.poll(poller, Some(Moment::PAST))?;
            batches -= 1;
        }
        Ok(())
    }

    /// Closes the epoll instance, frees all memory, and returns the watchers.
    pub(super) fn clear(&self) -> Vec<W> {
        for descriptor in self.table.take().into_iter().flatten() {
            self.fire_watchers(&descriptor, Events::NVAL);
        }
        self.poller.take();
        self.fired.take().into()
    }

    #[inline]
    fn deliver(&self, fd: RawFd, descriptor: &Descriptor<W>, events: Events) {
        let seen = descriptor.seen.replace(descriptor.seen.get() | events);
        let was_awaited = !descriptor.waiters.is_empty();
        let mut remaining = descriptor.wake_waiters(events);
        if self.has_watchers() {
            remaining |= self.fire_watchers(descriptor, events);
        }
        descriptor.interest.set(remaining);
        let must_register = descriptor.owners.get() == 0
            && match descriptor.standing.get().is_empty() {
                // The event used up a one-shot registration that others still need.
                true => !remaining.is_empty(),
                // Its reader has lost interest, and its edges would keep waking the loop.
                false => !was_awaited && seen.contains(Events::IN),
            };
        if must_register && self.register(fd, descriptor, Trigger::Once).is_err() {
            self.report_closed(descriptor);
        }
    }

    /// Returns the interests of the watchers that remain.
    fn fire_watchers(&self, descriptor: &Descriptor<W>, events: Events) -> Events {
        let mut watchers = descriptor.watchers.borrow_mut();
        let mut remaining = Events::empty();
        watchers.retain(|_, watcher| {
            let Watch::Waiting { fd, interest, .. } = watcher.watch().get() else { return false };
            let wanted = interest | Events::ALWAYS_REPORTED;
            if !events.intersects(wanted) {
                remaining |= wanted;
                return true;
            }
            watcher.watch().set(Watch::Fired {
                fd,
                interest,
                ready: events & wanted,
                file: descriptor.file.get(),
            });
            self.fired.borrow_mut().push_back(watcher.clone());
            self.watches.update(|count| count - 1);
            false
        });
        if watchers.is_empty() {
            // Otherwise each event would walk over the vacant entries too.
            watchers.clear();
        }
        remaining
    }

    #[inline]
    fn follow_fork(&self, poller: &Poller) -> io::Result<()> {
        if poller.is_inherited() { self.renew(poller) } else { Ok(()) }
    }

    /// Leaves the parent's epoll instance alone, and registers everything with a new one.
    #[cold]
    fn renew(&self, poller: &Poller) -> io::Result<()> {
        poller.renew()?;
        for (fd, descriptor) in (0..).zip(self.table.borrow().iter()) {
            if let Some(descriptor) = descriptor
                && descriptor.expected.replace(Registered::NewFile) == Registered::SameFile
                && descriptor.register(&poller.epoll, fd, Trigger::Once).is_err()
            {
                // They register again, and so get the error.
                descriptor.standing.set(Events::empty());
                self.report_closed(descriptor);
            }
        }
        Ok(())
    }

    fn report_closed(&self, descriptor: &Descriptor<W>) {
        descriptor.wake_waiters(Events::NVAL);
        self.fire_watchers(descriptor, Events::NVAL);
    }

    pub(super) fn register(
        &self,
        fd: RawFd,
        descriptor: &Descriptor<W>,
        trigger: Trigger,
    ) -> io::Result<()> {
        let found = descriptor.register(&self.poller()?.epoll, fd, trigger)?;
        if found == Registered::NewFile {
            descriptor.file.update(|file| file.wrapping_add(1));
            #[cfg(feature = "hook")]
            descriptor.memo.take();
            // Their file was closed, and the new one's events are not for them.
            self.report_closed(descriptor);
        }
        Ok(())
    }

    /// The entry of `fd`, if it has ever been registered. A hook may call this from anywhere.
    #[cfg(feature = "hook")]
    #[inline]
    pub(super) fn find(&self, fd: RawFd) -> Option<Rc<Descriptor<W>>> {
        self.table.try_borrow().ok()?.get(fd as usize)?.clone()
    }

    fn descriptor(&self, fd: RawFd) -> Rc<Descriptor<W>> {
        let index = usize::try_from(fd).expect("an open descriptor is not negative");
        let mut table = self.table.borrow_mut();
        if index >= table.len() {
            table.resize_with(index + 1, || None);
        }
        Rc::clone(table[index].get_or_insert_with(|| Rc::new(Descriptor::new())))
    }
}
