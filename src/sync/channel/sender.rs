//! The sending end of a channel.

use std::fmt;
use std::rc::Rc;

use super::error::{SendError, TrySendError};
use super::state::Channel;
use crate::coroutine::Reason;
use crate::event_loop::{Cost, Site, begin_operation, wait};
use crate::time::Timeout;

/// Sends on a [`channel`](super::channel). When the last clone is dropped, the channel is closed.
pub struct Sender<T>(pub(crate) Rc<Channel<T>>);

impl<T> Sender<T> {
    pub(super) fn new(channel: Rc<Channel<T>>) -> Self {
        channel.senders.update(|count| count + 1);
        Self(channel)
    }

    /// Waits until `message` is in the channel or with a receiver.
    ///
    /// # Errors
    ///
    /// If the channel is closed or the caller is cancelled first. The error holds the message.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        if begin_operation(Cost::Memory).is_err() {
            return Err(SendError::Cancelled(message));
        }
        let parked = match self.0.try_send(message) {
            Ok(()) => return Ok(()),
            Err(TrySendError::Closed(message)) => return Err(SendError::Closed(message)),
            Err(TrySendError::Full(message)) => self.0.park(message),
        };
        let woken = wait(parked.place(), &mut Timeout::Never, Site::here(Reason::Send));
        match (parked.withdraw(), woken) {
            (None, _) => Ok(()),
            (Some(message), Ok(_)) => Err(SendError::Closed(message)),
            (Some(message), Err(_)) => Err(SendError::Cancelled(message)),
        }
    }

    /// Sends `message` if there is room or a receiver waits.
    ///
    /// # Errors
    ///
    /// If the channel is full or closed. The error holds the message.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.try_send(message)
    }

    /// Closes the channel for all senders, those that wait too. What is in it can still be
    /// received.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether sends fail.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// How many messages are in the channel.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether no message is in the channel.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many messages it has room for, or `None` if it is unbounded.
    pub fn capacity(&self) -> Option<usize> {
        self.0.capacity()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self::new(Rc::clone(&self.0))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.senders.update(|count| count - 1);
        if self.0.senders.get() == 0 {
            self.close();
        }
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("len", &self.len()).finish_non_exhaustive()
    }
}
