//! Channels between threads.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::{fmt, iter};

use crate::coroutine::Reason;
use crate::cross::{HasMessage, HasRoom, Listener, Queue, Refusal};
use crate::event_loop::{Cost, Site, begin_operation, wait_until};
use crate::sync::{RecvError, SendError, TryRecvError, TrySendError};

/// A channel between threads that holds up to `capacity` messages.
///
/// It is used like [`sync::channel`](crate::sync::channel), and has the same errors. Both ends can
/// be cloned, and can be in coroutines of any loops, on plain threads, in async code and in a
/// [select](crate::select::remote). Each message goes to one receiver, in the order of sending.
/// Waiters are woken in order, but a caller that did not have to wait may overtake them.
///
/// # Panics
///
/// If `capacity` is zero.
///
/// # Examples
///
/// ```
/// let (sender, receiver) = coloop::remote::channel(2);
/// std::thread::spawn(move || (1..=4).try_for_each(|number| sender.send(number)));
/// assert_eq!(coloop::run(|| receiver.iter().sum::<u32>()), 10);
/// ```
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel between threads needs room for at least one message");
    let (senders, receivers) = (AtomicUsize::new(1), AtomicUsize::new(1));
    let shared = Arc::new(Shared { queue: Queue::new(capacity), senders, receivers });
    (Sender(Arc::clone(&shared)), Receiver(shared))
}

/// A [`channel`] that is never full.
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    channel(usize::MAX)
}

struct Shared<T> {
    queue: Queue<T>,
    senders: AtomicUsize,
    receivers: AtomicUsize,
}

/// Sends on a [`channel`]. When the last clone is dropped, the channel is closed.
pub struct Sender<T>(Arc<Shared<T>>);

impl<T> Sender<T> {
    /// Waits until `message` is in the channel.
    ///
    /// # Errors
    ///
    /// If the channel is closed or the caller is cancelled first. The error holds the message.
    #[inline]
    #[track_caller]
    pub fn send(&self, mut message: T) -> Result<(), SendError<T>> {
        let mut may_go_on = begin_operation(Cost::Memory);
        while may_go_on.is_ok() {
            match self.try_send(message) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Closed(message)) => return Err(SendError::Closed(message)),
                Err(TrySendError::Full(unsent)) => message = unsent,
            }
            may_go_on = wait_until(self.has_room(), Site::here(Reason::Thread));
        }
        Err(SendError::Cancelled(message))
    }

    /// As [`send`](Self::send), for async code. Dropping the future drops the message.
    ///
    /// # Errors
    ///
    /// If the channel is closed.
    pub async fn send_async(&self, mut message: T) -> Result<(), SendError<T>> {
        loop {
            match self.try_send(message) {
                Err(TrySendError::Full(unsent)) => message = unsent,
                sent => return sent.map_err(|closed| SendError::Closed(closed.into_inner())),
            }
            Listener::new(self.has_room()).await;
        }
    }

    /// Sends `message` if there is room.
    ///
    /// # Errors
    ///
    /// If the channel is full or closed. The error holds the message.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.queue.try_send(message).map_err(|(refusal, message)| match refusal {
            Refusal::Closed => TrySendError::Closed(message),
            Refusal::NotNow => TrySendError::Full(message),
        })
    }

    pub(crate) fn has_room(&self) -> HasRoom<'_, T> {
        HasRoom(&self.0.queue)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.fetch_sub(1, AcqRel) == 1 {
            self.close();
        }
    }
}

/// Receives from a [`channel`]. When the last clone is dropped, the channel is closed and the
/// messages in it are dropped.
pub struct Receiver<T>(Arc<Shared<T>>);

impl<T> Receiver<T> {
    /// Waits for a message.
    ///
    /// # Errors
    ///
    /// If the channel is closed and empty, or the caller is cancelled first.
    #[inline]
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        begin_operation(Cost::Memory)?;
        loop {
            if let Some(received) = self.recv_unless_empty() {
                return received;
            }
            wait_until(self.has_message(), Site::here(Reason::Thread))?;
        }
    }

    /// As [`recv`](Self::recv), for async code. Dropping the future loses no message.
    ///
    /// # Errors
    ///
    /// If the channel is closed and empty.
    pub async fn recv_async(&self) -> Result<T, RecvError> {
        loop {
            if let Some(received) = self.recv_unless_empty() {
                return received;
            }
            Listener::new(self.has_message()).await;
        }
    }

    /// A message, if one is in the channel.
    ///
    /// # Errors
    ///
    /// If there is none.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.queue.try_recv().map_err(|refusal| match refusal {
            Refusal::Closed => TryRecvError::Closed,
            Refusal::NotNow => TryRecvError::Empty,
        })
    }

    /// Receives until [`recv`](Self::recv) fails: the channel is closed and empty, *or* the caller
    /// is cancelled. [`checkpoint`](crate::checkpoint) afterwards tells which.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        iter::from_fn(|| self.recv().ok())
    }

    /// Receives for as long as that needs no wait.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        iter::from_fn(|| self.try_recv().ok())
    }

    /// `None` if a receive has to wait.
    #[inline]
    pub(crate) fn recv_unless_empty(&self) -> Option<Result<T, RecvError>> {
        match self.try_recv() {
            Err(TryRecvError::Empty) => None,
            received => Some(received.map_err(|_| RecvError::Closed)),
        }
    }

    pub(crate) fn has_message(&self) -> HasMessage<'_, T> {
        HasMessage(&self.0.queue)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.0.receivers.fetch_sub(1, AcqRel) == 1 {
            self.close();
            drop(self.0.queue.take_messages());
        }
    }
}

macro_rules! impl_end {
    ($end:ident, $count:ident) => {
        impl<T> $end<T> {
            /// Closes the channel for all senders, those that wait too. What is in it can still be
            /// received.
            pub fn close(&self) {
                self.0.queue.close();
            }

            /// Whether sends fail. There may be messages left.
            pub fn is_closed(&self) -> bool {
                self.0.queue.is_closed()
            }

            /// How many messages are in the channel.
            pub fn len(&self) -> usize {
                self.0.queue.len()
            }

            /// Whether no message is in the channel.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many messages it has room for, or `None` if it is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                Some(self.0.queue.capacity).filter(|&capacity| capacity < usize::MAX)
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                self.0.$count.fetch_add(1, Relaxed);
                Self(Arc::clone(&self.0))
            }
        }

        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    };
}

impl_end!(Sender, senders);
impl_end!(Receiver, receivers);
