//! The state of a channel between threads.
//!
//! Senders append to the *back*, and receivers take from the *front*. Each has its own lock and
//! cache line, so the two sides meet only once for each batch: a receiver that finds the front
//! empty swaps the two, and a sender that has used up the room it knew of counts again.
//!
//! The front is always locked first. A waiter is added with both locked, to the side that will
//! wake it: each message wakes one receiver, and each freed place one sender.

use std::collections::VecDeque;
use std::sync::PoisonError;
use std::task::Waker;
use std::{hint, mem, ptr};

use super::listener::{Condition, Ticket, Waiters, wake};
use super::primitives::{Mutex, MutexGuard, prefetch_for_writing};

/// In bytes: as far as a sender of small messages gets while one cache line arrives.
const LOOK_AHEAD: usize = 256;

/// Why a send or a receive did not happen.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Refusal {
    Closed,
    /// The queue is full, or empty.
    NotNow,
}

pub(crate) struct Queue<T> {
    front: Padded<Mutex<Front<T>>>,
    back: Padded<Mutex<Back<T>>>,
    pub(crate) capacity: usize,
}

/// Processors fetch cache lines in pairs.
#[repr(align(128))]
struct Padded<T>(T);

struct Front<T> {
    messages: VecDeque<T>,
    senders: Waiters,
}

struct Back<T> {
    messages: VecDeque<T>,
    /// At most the room that there is.
    known_room: usize,
    is_closed: bool,
    receivers: Waiters,
}

type Locked<'a, T> = (MutexGuard<'a, Front<T>>, MutexGuard<'a, Back<T>>);

impl<T> Queue<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        let front = Front { messages: VecDeque::new(), senders: Waiters::default() };
        let back = Back {
            messages: VecDeque::new(),
            known_room: capacity,
            is_closed: false,
            receivers: Waiters::default(),
        };
        Self { front: Padded(Mutex::new(front)), back: Padded(Mutex::new(back)), capacity }
    }

    #[inline]
    pub(crate) fn try_send(&self, message: T) -> Result<(), (Refusal, T)> {
        let mut back = self.back();
        if back.known_room == 0 {
            drop(back);
            back = self.count_room().1;
        }
        match (back.is_closed, back.known_room) {
            (true, _) => return Err((Refusal::Closed, message)),
            (false, 0) => return Err((Refusal::NotNow, message)),
            _ => back.known_room -= 1,
        }
        // A receiver has had this buffer, and unlocking waits for the store.
        let slot = ptr::from_mut(back.messages.push_back_mut(message));
        prefetch_for_writing(slot.addr() + LOOK_AHEAD);
        let receiver = back.receivers.take_first();
        drop(back);
        if let Some(receiver) = receiver {
            receiver.rouse(&HasMessage(self));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn try_recv(&self) -> Result<T, Refusal> {
        let mut front = self.front();
        if front.messages.is_empty() {
            front = self.refill(front)?;
        }
        let message = front.messages.pop_front().expect("it is not empty");
        let sender = front.senders.take_first();
        drop(front);
        if let Some(sender) = sender {
            sender.rouse(&HasRoom(self));
        }
        Ok(message)
    }

    /// Makes sends fail, and receives once the queue is empty.
    pub(crate) fn close(&self) {
        let (mut front, mut back) = self.both();
        back.is_closed = true;
        let waiters = front.senders.take_all().chain(back.receivers.take_all());
        drop((front, back));
        waiters.for_each(wake);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.back().is_closed
    }

    pub(crate) fn len(&self) -> usize {
        let (front, back) = self.both();
        front.messages.len() + back.messages.len()
    }

    /// For a closed queue. The caller drops them, with nothing locked.
    pub(crate) fn take_messages(&self) -> [VecDeque<T>; 2] {
        let (mut front, mut back) = self.both();
        [mem::take(&mut front.messages), mem::take(&mut back.messages)]
    }

    /// Returns the front with a message in it.
    fn refill<'a>(
        &'a self,
        front: MutexGuard<'a, Front<T>>,
    ) -> Result<MutexGuard<'a, Front<T>>, Refusal> {
        let (mut front, mut back) = match self.back.0.try_lock() {
            Ok(back) => (front, back),
            Err(_) => {
                // A sender is at work. Taking a few messages at a time would cost it a cache miss
                // for each few, so it gets about a microsecond to add more.
                drop(front);
                (0..self.capacity.min(128) / 2).for_each(|_| hint::spin_loop());
                self.both()
            }
        };
        if front.messages.is_empty() {
            if back.messages.is_empty() {
                return Err(if back.is_closed { Refusal::Closed } else { Refusal::NotNow });
            }
            mem::swap(&mut front.messages, &mut back.messages);
            back.known_room = self.capacity - front.messages.len();
        }
        Ok(front)
    }

    fn count_room(&self) -> Locked<'_, T> {
        let (front, mut back) = self.both();
        back.known_room = self.capacity - front.messages.len() - back.messages.len();
        (front, back)
    }

    fn both(&self) -> Locked<'_, T> {
        (self.front(), self.back())
    }

    #[inline]
    fn front(&self) -> MutexGuard<'_, Front<T>> {
        self.front.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn back(&self) -> MutexGuard<'_, Back<T>> {
        self.back.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A receive would not have to wait.
pub(crate) struct HasMessage<'a, T>(pub(crate) &'a Queue<T>);

impl<T> HasMessage<'_, T> {
    /// Both sides, if the condition does not hold.
    fn lock_unless_met(&self) -> Option<Locked<'_, T>> {
        let front = Some(self.0.front()).filter(|front| front.messages.is_empty())?;
        let back = self.0.back();
        (back.messages.is_empty() && !back.is_closed).then_some((front, back))
    }
}

impl<T> Condition for HasMessage<'_, T> {
    fn holds(&self) -> bool {
        self.lock_unless_met().is_none()
    }

    fn add_waiter(&self, waker: Waker) -> Result<Ticket, Waker> {
        match self.lock_unless_met() {
            Some((_front, mut back)) => Ok(back.receivers.add(waker)),
            None => Err(waker),
        }
    }

    fn with_waiters<R>(&self, f: impl FnOnce(&mut Waiters) -> Option<R>) -> Option<R> {
        f(&mut self.0.back().receivers)
    }
}

/// A send would not have to wait.
pub(crate) struct HasRoom<'a, T>(pub(crate) &'a Queue<T>);

impl<T> HasRoom<'_, T> {
    /// Both sides, if the condition does not hold.
    fn lock_unless_met(&self) -> Option<Locked<'_, T>> {
        if self.0.back().known_room > 0 {
            return None;
        }
        Some(self.0.count_room()).filter(|(_, back)| back.known_room == 0 && !back.is_closed)
    }
}

impl<T> Condition for HasRoom<'_, T> {
    fn holds(&self) -> bool {
        self.lock_unless_met().is_none()
    }

    fn add_waiter(&self, waker: Waker) -> Result<Ticket, Waker> {
        match self.lock_unless_met() {
            Some((mut front, _back)) => Ok(front.senders.add(waker)),
            None => Err(waker),
        }
    }

    fn with_waiters<R>(&self, f: impl FnOnce(&mut Waiters) -> Option<R>) -> Option<R> {
        f(&mut self.0.front().senders)
    }
}
