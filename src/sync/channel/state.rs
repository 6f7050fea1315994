//! What the ends of a channel share.
//!
//! Every message is in here, and never on a waiter's stack, which may move. So whoever wakes a
//! waiter completes its operation on the spot, and a later cancellation cannot undo half of it.
//!
//! ```text
//! parked, one for each waiting sender --> messages, up to `capacity` --> a receiver that runs
//! a sender that runs --> promised, one for each receiver that has been woken
//! ```
//!
//! Receivers wait only while there is nothing to take, and senders only while there is no room.
//!
//! No message is dropped while a cell is borrowed, since its destructor may use the channel.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem;

use slab::Slab;

use super::error::{TryRecvError, TrySendError};
use super::promised::Promised;
use crate::coroutine::{Place, Token, WaitQueue};

pub(crate) struct Channel<T> {
    messages: RefCell<VecDeque<T>>,
    promised: Promised<T>,
    capacity: usize,
    is_closed: Cell<bool>,
    /// If so, `can_recv` is false. It spares a select over many channels most of its looking.
    is_idle: Cell<bool>,
    /// With more room than `KEPT`.
    times_drained: Cell<u8>,
    waiting_receivers: WaitQueue,
    /// Their tokens are keys of `parked`.
    waiting_senders: WaitQueue,
    /// `None` once a receiver has taken the message. Only its sender frees an entry.
    parked: RefCell<Slab<Option<T>>>,
    pub(super) senders: Cell<usize>,
    pub(super) receivers: Cell<usize>,
}

impl<T> Channel<T> {
    /// How much room an unbounded channel keeps for good: 64 KiB.
    const KEPT: usize = match (64_usize << 10).checked_div(size_of::<T>()) {
        Some(count) => count,
        None => usize::MAX,
    };

    pub(super) fn new(capacity: usize) -> Self {
        Self {
            messages: RefCell::default(),
            promised: Promised::new(),
            capacity,
            is_closed: Cell::new(false),
            is_idle: Cell::new(true),
            times_drained: Cell::new(0),
            waiting_receivers: WaitQueue::new(),
            waiting_senders: WaitQueue::new(),
            parked: RefCell::default(),
            senders: Cell::new(0),
            receivers: Cell::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.messages.borrow().len()
    }

    pub(super) fn capacity(&self) -> Option<usize> {
        (self.capacity != usize::MAX).then_some(self.capacity)
    }

    #[inline(always)]
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub(super) fn close(&self) {
        self.is_closed.set(true);
        self.is_idle.set(false);
        self.waiting_receivers.notify_all();
        self.waiting_senders.notify_all();
    }

    /// For when there are no receivers.
    pub(super) fn drop_messages(&self) {
        drop(self.messages.take());
    }

    /// Whether `try_send` would not say `Full`.
    #[inline]
    pub(crate) fn can_send(&self) -> bool {
        self.len() < self.capacity
            || self.is_closed()
            || self.waiting_receivers.first_token().is_some()
    }

    /// Whether `try_recv` would not say `Empty`.
    #[inline]
    pub(crate) fn can_recv(&self) -> bool {
        if self.is_idle.get() {
            return false;
        }
        if self.len() > 0 || self.is_closed() {
            return true;
        }
        self.is_idle.set(self.parked.borrow().is_empty());
        self.waiting_senders.first_token().is_some()
    }

    #[inline(always)]
    pub(crate) fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        // No receiver waits on a closed channel.
        if self.waiting_receivers.grant_first().is_some() {
            self.promised.push(message);
        } else if self.is_closed() {
            return Err(TrySendError::Closed(message));
        } else if self.len() < self.capacity {
            self.messages.borrow_mut().push_back(message);
            self.is_idle.set(false);
        } else {
            return Err(TrySendError::Full(message));
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn try_recv(&self) -> Result<T, TryRecvError> {
        if !self.waiting_senders.is_empty() {
            self.admit_sender();
        }
        let mut messages = self.messages.borrow_mut();
        match messages.pop_front() {
            Some(message) => {
                if messages.is_empty() && messages.capacity() > Self::KEPT {
                    self.shrink(&mut messages);
                }
                Ok(message)
            }
            None if self.is_closed() => Err(TryRecvError::Closed),
            None => Err(TryRecvError::Empty),
        }
    }

    /// Where to wait for a promise.
    #[inline(always)]
    pub(crate) fn receiver_place(&self) -> Place<'_> {
        self.waiting_receivers.place()
    }

    /// For a receiver that has been granted a message.
    #[inline(always)]
    pub(crate) fn take_promised(&self) -> T {
        self.promised.take_oldest()
    }

    /// For a receiver that has been granted a message and will never take it.
    #[cold]
    pub(crate) fn pass_promise_on(&self) {
        if self.waiting_receivers.grant_first().is_none() {
            self.messages.borrow_mut().push_front(self.promised.take_newest());
            self.is_idle.set(false);
        }
    }

    /// Leaves `message` where a receiver can take it while its sender waits.
    #[inline]
    pub(crate) fn park(&self, message: T) -> Parked<'_, T> {
        self.is_idle.set(false);
        let key = self.parked.borrow_mut().insert(Some(message));
        Parked { channel: self, key: key.try_into().expect("at most 2^32 senders wait") }
    }

    /// Completes the longest waiting send, if there is room once one message has been taken.
    #[inline]
    fn admit_sender(&self) {
        if self.len() <= self.capacity
            && let Some(key) = self.waiting_senders.grant_first()
        {
            let message = self.parked.borrow_mut()[key as usize].take();
            self.messages.borrow_mut().push_back(message.expect("a waiting sender has a message"));
        }
    }

    /// Not at once, since bursts tend to come again, and new pages cost more than their messages.
    #[cold]
    fn shrink(&self, messages: &mut VecDeque<T>) {
        self.times_drained.update(|times| (times + 1) % 16);
        if self.capacity().is_none() && self.times_drained.get() == 0 {
            messages.shrink_to(Self::KEPT);
        }
    }
}

/// The message of a sender that waits. Dropping this drops the message, if no receiver has it.
pub(crate) struct Parked<'a, T> {
    channel: &'a Channel<T>,
    key: Token,
}

impl<'a, T> Parked<'a, T> {
    /// Where to wait for a receiver to take the message.
    #[inline]
    pub(crate) fn place(&self) -> Place<'a> {
        self.channel.waiting_senders.place_with(self.key)
    }

    /// The message, if no receiver has taken it.
    #[inline]
    pub(crate) fn withdraw(self) -> Option<T> {
        mem::ManuallyDrop::new(self).remove()
    }

    #[inline]
    fn remove(&self) -> Option<T> {
        self.channel.parked.borrow_mut().remove(self.key as usize)
    }
}

impl<T> Drop for Parked<'_, T> {
    fn drop(&mut self) {
        drop(self.remove());
    }
}
