//! The receiving end of a channel.

use std::rc::Rc;
use std::{fmt, hint, iter};

use super::error::{RecvError, TryRecvError};
use super::state::Channel;
use crate::coroutine::Reason;
use crate::event_loop::{Cost, Cut, Site, Woken, begin_operation, wait_or_abandon};
use crate::time::Timeout;

/// Receives from a [`channel`](super::channel). When the last clone is dropped, the channel is
/// closed and the messages in it are dropped.
pub struct Receiver<T>(pub(crate) Rc<Channel<T>>);

impl<T> Receiver<T> {
    pub(super) fn new(channel: Rc<Channel<T>>) -> Self {
        channel.receivers.update(|count| count + 1);
        Self(channel)
    }

    /// Waits for a message.
    ///
    /// # Errors
    ///
    /// If the channel is closed and empty, or the caller is cancelled before it has been given one.
    #[inline(always)]
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        let (channel, site) = (&*self.0, Site::here(Reason::Receive));
        loop {
            if channel.can_recv() {
                begin_operation(Cost::Memory)?;
                match channel.try_recv() {
                    Ok(message) => return Ok(message),
                    Err(TryRecvError::Closed) => return Err(RecvError::Closed),
                    // It had to let others run first.
                    Err(TryRecvError::Empty) => {}
                }
            }
            let pass_on = move |granted: Option<usize>| {
                if granted.is_some() {
                    channel.pass_promise_on();
                }
            };
            let woken =
                wait_or_abandon(channel.receiver_place(), &mut Timeout::Never, site, pass_on);
            if let Woken::Granted(_) = woken.map_err(Cut::blame)? {
                return Ok(channel.take_promised());
            }
            // The channel has been closed.
            hint::cold_path();
        }
    }

    /// A message, if one is in the channel or a sender waits.
    ///
    /// # Errors
    ///
    /// If there is none.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.try_recv()
    }

    /// Receives until [`recv`](Self::recv) fails: the channel is closed and empty, *or* the caller
    /// is cancelled. [`checkpoint`](crate::checkpoint) afterwards tells which.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Receives for as long as that needs no wait.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        iter::from_fn(|| self.try_recv().ok())
    }

    /// As [`Sender::close`](super::Sender::close).
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether sends fail. There may be messages left.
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
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(Rc::clone(&self.0))
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.receivers.update(|count| count - 1);
        if self.0.receivers.get() == 0 {
            self.close();
            self.0.drop_messages();
        }
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// See [`Receiver::iter`].
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Iter<'a, T>(&'a Receiver<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[inline(always)]
    #[track_caller]
    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

/// As [`Iter`], but it owns the receiver.
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct IntoIter<T>(Receiver<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline(always)]
    #[track_caller]
    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
