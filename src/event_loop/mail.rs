//! What other threads and signal handlers bring to a loop: wake-ups, and calls to make.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use slab::Slab;

use crate::coroutine::WaitQueue;
use crate::cross::{Doorbell, Flag, Mailbox, Rung, Spinner};
use crate::sys::eventfd::EventFd;
use crate::sys::fork::Generation;

const MOST_SPARE_SLOTS: usize = 1024;

/// Runs on the loop's thread, outside any coroutine.
pub(crate) type Call = Box<dyn FnOnce() + Send>;

/// Closing it asks the loop to stop.
pub(crate) type Inbox = Mailbox<Call, EventFd>;

/// Where coroutines wait for a flag to be raised.
pub(super) struct Slot {
    pub(super) waiters: WaitQueue,
    pub(super) flag: Arc<Flag<EventFd>>,
}

pub(super) struct Mail {
    /// The keys of slots whose flags have been raised.
    wakes: Arc<Mailbox<usize, EventFd>>,
    slots: RefCell<Slab<Rc<Slot>>>,
    spare_slots: RefCell<Vec<Rc<Slot>>>,
    batch: RefCell<Vec<usize>>,
    /// From the first request for a handle until the loop is stopped.
    inbox: RefCell<Option<Arc<Inbox>>>,
    calls: RefCell<VecDeque<Call>>,
    pub(super) must_stop: Cell<bool>,
    /// Whatever waits for any signal.
    pub(super) signal_waiters: WaitQueue,
    /// Whether the last turn had letters, so that more are likely to follow.
    pub(super) is_lively: Cell<bool>,
    pub(super) spinner: Spinner,
    generation: Cell<Generation>,
}

impl Mail {
    pub(super) fn new(doorbell: Arc<Doorbell<EventFd>>) -> Self {
        Self {
            wakes: Arc::new(Mailbox::new(doorbell)),
            slots: RefCell::default(),
            spare_slots: RefCell::default(),
            batch: RefCell::default(),
            inbox: RefCell::default(),
            calls: RefCell::default(),
            must_stop: Cell::new(false),
            signal_waiters: WaitQueue::new(),
            is_lively: Cell::new(false),
            spinner: Spinner::new(),
            generation: Cell::new(Generation::current()),
        }
    }

    /// Wakers of its earlier uses may still raise its flag, so a waiter must look again.
    pub(super) fn take_slot(&self) -> Rc<Slot> {
        self.spare_slots.borrow_mut().pop().unwrap_or_else(|| {
            let mut slots = self.slots.borrow_mut();
            let flag = Arc::new(Flag::new(slots.vacant_key(), Arc::clone(&self.wakes)));
            let slot = Rc::new(Slot { waiters: WaitQueue::new(), flag });
            slots.insert(Rc::clone(&slot));
            slot
        })
    }

    pub(super) fn give_back(&self, slot: &Rc<Slot>) {
        let mut spare = self.spare_slots.borrow_mut();
        if spare.len() < MOST_SPARE_SLOTS {
            spare.push(Rc::clone(slot));
        } else {
            self.slots.borrow_mut().remove(slot.flag.key);
        }
    }

    /// Wakes the waiters of `flag` if it is this loop's, and returns whether it is.
    pub(super) fn deliver_own(&self, flag: &Flag<EventFd>) -> bool {
        let is_own = Arc::ptr_eq(&flag.mailbox, &self.wakes);
        if is_own {
            self.wake(flag.key);
        }
        is_own
    }

    pub(super) fn inbox(&self) -> Arc<Inbox> {
        // It may have been closed since the last turn.
        self.collect_calls();
        let open = || Arc::new(Mailbox::new(Arc::clone(&self.wakes.doorbell)));
        Arc::clone(self.inbox.borrow_mut().get_or_insert_with(open))
    }

    /// Whether a call waits to be made, or a handle may still post one.
    pub(super) fn expects_calls(&self) -> bool {
        self.has_calls() || self.inbox.borrow().as_ref().is_some_and(|inbox| inbox.is_expecting())
    }

    /// Whether there is something for the next turn to do or to report.
    pub(super) fn is_waiting(&self) -> bool {
        self.wakes.doorbell.is_rung() || self.has_calls() || self.must_stop.get()
    }

    #[inline]
    pub(super) fn has_calls(&self) -> bool {
        !self.calls.borrow().is_empty()
    }

    #[inline]
    pub(super) fn next_call(&self) -> Option<Call> {
        self.calls.borrow_mut().pop_front()
    }

    /// Answers the doorbell. Coroutines go to the run queue, and calls to `next_call`.
    #[inline]
    pub(super) fn receive(&self) {
        match self.wakes.doorbell.answer() {
            Rung::No => self.is_lively.set(false),
            rung => self.sort(rung),
        }
    }

    /// Ends the handles that have been given out. What they have posted goes to `next_call`.
    pub(super) fn close_inbox(&self) {
        self.inbox.borrow().iter().for_each(|inbox| inbox.close());
        self.collect_calls();
        self.must_stop.set(false);
    }

    /// For the end of the thread.
    pub(super) fn close(&self) {
        self.wakes.close();
        self.close_inbox();
    }

    fn sort(&self, rung: Rung) {
        let mut batch = self.batch.borrow_mut();
        self.wakes.collect(&mut batch);
        self.collect_calls();
        self.is_lively.set(!batch.is_empty() || self.has_calls());
        batch.drain(..).for_each(|key| self.wake(key));

        // A fork loses the letters that were under way.
        let has_forked = self.generation.get().is_past();
        if has_forked {
            self.generation.set(Generation::current());
            self.slots.borrow().iter().for_each(|(_, slot)| slot.waiters.notify_all());
        }
        if has_forked || rung == Rung::BySignal {
            self.signal_waiters.notify_all();
        }
    }

    fn collect_calls(&self) {
        let (mut inbox, mut calls) = (self.inbox.borrow_mut(), Vec::new());
        if inbox.take_if(|inbox| inbox.collect(&mut calls)).is_some() {
            self.must_stop.set(true);
        }
        self.calls.borrow_mut().extend(calls);
    }

    fn wake(&self, key: usize) {
        if let Some(slot) = self.slots.borrow().get(key) {
            slot.waiters.notify_all();
        }
    }
}
