//! What the coroutines of a program share, and the checks on it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use coloop::sync::{Receiver, RwLock, Semaphore, Sender, channel};
use coloop::{CancelScope, Coroutine, JoinHandle, SharedStacks, sleep, yield_now};
use slab::Slab;

use crate::cancellation::{Cancelled, Flag, Region, flag};
use crate::ledger::{Ledger, Message};
use crate::support::{MS, one_shared_stack};

pub const PERMITS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Want {
    Send(usize),
    Receive(usize),
    Permits(u32),
    Read,
    Write,
    Mutex,
}

pub struct Waiter {
    pub wants: Vec<Want>,
    pub region: Rc<Region>,
}

pub struct ByHand {
    pub is_orphan: Rc<Cell<bool>>,
    pub _coroutine: Coroutine,
}

impl Drop for ByHand {
    fn drop(&mut self) {
        self.is_orphan.set(true);
    }
}

pub struct World {
    pub channels: [(Sender<Message>, Receiver<Message>); 4],
    pub semaphore: Semaphore,
    pub permits_held: Cell<u32>,
    pub mutex: coloop::sync::Mutex<()>,
    pub mutex_holders: Cell<u32>,
    pub lock: RwLock<()>,
    pub readers: Cell<u32>,
    pub writers: Cell<u32>,
    pub cancel_scopes: [(CancelScope, Flag); 4],
    pub stacks: SharedStacks,

    pub tasks: RefCell<Vec<(JoinHandle<()>, Flag)>>,
    pub by_hand: RefCell<Vec<ByHand>>,
    pub waiters: RefCell<Slab<Waiter>>,
    pub ledger: Rc<Ledger>,
    /// Counts every step of every coroutine.
    pub clock: Cell<u64>,
    pub alive: Cell<usize>,
    pub is_ending: Cell<bool>,
    /// A coroutine's failed assertion would otherwise end with it.
    pub has_failed: Cell<bool>,
}

impl World {
    pub fn new() -> Self {
        Self {
            channels: [0, 0, 1, 3].map(channel),
            semaphore: Semaphore::new(PERMITS as usize),
            permits_held: Cell::default(),
            mutex: coloop::sync::Mutex::default(),
            mutex_holders: Cell::default(),
            lock: RwLock::default(),
            readers: Cell::default(),
            writers: Cell::default(),
            cancel_scopes: [(); 4].map(|()| (CancelScope::new(), flag(Cancelled::No))),
            stacks: one_shared_stack(),
            tasks: RefCell::default(),
            by_hand: RefCell::default(),
            waiters: RefCell::default(),
            ledger: Rc::default(),
            clock: Cell::default(),
            alive: Cell::default(),
            is_ending: Cell::default(),
            has_failed: Cell::default(),
        }
    }

    pub fn tick(&self) {
        self.clock.update(|clock| clock + 1);
    }

    /// Lets the others run until only a timer could move any.
    pub fn settle(&self) {
        let mut quiet_rounds = 0;
        while quiet_rounds < 8 {
            let before = self.clock.get();
            yield_now();
            quiet_rounds = if self.clock.get() == before { quiet_rounds + 1 } else { 0 };
        }
    }

    pub fn assert_nobody_waits_in_vain(&self) {
        let waiters = self.waiters.borrow();
        for (key, waiter) in waiters.iter() {
            assert!(waiter.region.cancelled() != Cancelled::Yes, "{:?} is cancelled", waiter.wants);
            let others = || waiters.iter().filter(|(other, _)| *other != key).map(|(_, it)| it);
            // Who came first is not known here, since a call may yield before it queues.
            let anyone_wants = |is_it: &dyn Fn(&Want) -> bool| {
                waiters.iter().any(|(_, it)| it.wants.iter().any(is_it))
            };
            let is_too_many = |count: u32| self.permits_held.get() + count > PERMITS;
            for &want in &waiter.wants {
                let must_wait = match want {
                    Want::Send(index) => {
                        let sender = &self.channels[index].0;
                        !sender.is_closed()
                            && Some(sender.len()) >= sender.capacity()
                            && !others().any(|it| it.wants.contains(&Want::Receive(index)))
                    }
                    Want::Receive(index) => {
                        self.channels[index].1.is_empty() && !self.channels[index].1.is_closed()
                    }
                    Want::Permits(_) => anyone_wants(
                        &|it| matches!(it, Want::Permits(count) if is_too_many(*count)),
                    ),
                    Want::Read => self.writers.get() > 0 || anyone_wants(&|it| *it == Want::Write),
                    Want::Write => self.writers.get() + self.readers.get() > 0,
                    Want::Mutex => self.mutex_holders.get() > 0,
                };
                assert!(must_wait, "{want:?} could be served");
            }
        }
    }

    /// Without the help of `run`, which would unwind whoever is left waiting.
    pub fn end_everyone(&self) {
        self.is_ending.set(true);
        while self.alive.get() > 0 {
            drop(self.by_hand.take());
            for (task, cancelled) in self.tasks.take() {
                cancelled.set(Cancelled::Yes);
                task.cancel();
            }
            self.settle();
            self.assert_nobody_waits_in_vain();
            if self.alive.get() > 0 {
                sleep(MS).unwrap();
            }
        }
        drop((self.by_hand.take(), self.tasks.take()));
    }

    pub fn assert_nothing_is_lost_or_left(&self) {
        assert!(!self.has_failed.get() && self.waiters.borrow().is_empty());
        assert_eq!(self.semaphore.available_permits(), PERMITS as usize);
        assert!(self.mutex.try_lock().is_some() && self.lock.try_write().is_some());
        self.channels.iter().flat_map(|(_, it)| it.try_iter()).for_each(Message::receive);
        self.ledger.assert_balanced();
    }
}
