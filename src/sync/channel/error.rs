//! Why a send or a receive failed.

use std::error::Error;
use std::{fmt, io};

use crate::event_loop::Cancelled;

const CLOSED: &str = "the channel is closed";

/// Why [`Sender::send`](super::Sender::send) failed, with the message that was not sent.
///
/// As an [`io::Error`] it is [`BrokenPipe`](io::ErrorKind::BrokenPipe) or `ECANCELED`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendError<T> {
    /// The channel is closed.
    Closed(T),
    /// The caller is [`Cancelled`].
    Cancelled(T),
}

impl<T> SendError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Closed(message) | Self::Cancelled(message)) = self;
        message
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "Closed(..)",
            Self::Cancelled(_) => "Cancelled(..)",
        })
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => CLOSED,
            Self::Cancelled(_) => "the send was cancelled",
        })
    }
}

impl<T> Error for SendError<T> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        matches!(self, Self::Cancelled(_)).then_some(&Cancelled)
    }
}

impl<T> From<SendError<T>> for io::Error {
    fn from(error: SendError<T>) -> Self {
        match error {
            SendError::Closed(_) => Self::new(io::ErrorKind::BrokenPipe, CLOSED),
            SendError::Cancelled(_) => Cancelled.into(),
        }
    }
}

/// Why [`Sender::try_send`](super::Sender::try_send) failed, with the message that was not sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// The channel is closed.
    Closed(T),
    /// The send would have to wait.
    Full(T),
}

impl<T> TrySendError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Closed(message) | Self::Full(message)) = self;
        message
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "Closed(..)",
            Self::Full(_) => "Full(..)",
        })
    }
}

impl<T> fmt::Display for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => CLOSED,
            Self::Full(_) => "the channel is full",
        })
    }
}

impl<T> Error for TrySendError<T> {}

/// Why [`Receiver::recv`](super::Receiver::recv) failed.
///
/// As an [`io::Error`] it is [`UnexpectedEof`](io::ErrorKind::UnexpectedEof) or `ECANCELED`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum RecvError {
    /// The channel is closed and empty.
    Closed,
    /// The caller is [`Cancelled`].
    Cancelled,
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => CLOSED,
            Self::Cancelled => "the receive was cancelled",
        })
    }
}

impl Error for RecvError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        matches!(self, Self::Cancelled).then_some(&Cancelled)
    }
}

impl From<Cancelled> for RecvError {
    #[inline]
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl From<RecvError> for io::Error {
    fn from(error: RecvError) -> Self {
        match error {
            RecvError::Closed => Self::new(io::ErrorKind::UnexpectedEof, error),
            RecvError::Cancelled => Cancelled.into(),
        }
    }
}

/// Why [`Receiver::try_recv`](super::Receiver::try_recv) failed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum TryRecvError {
    /// The channel is closed and empty.
    Closed,
    /// The receive would have to wait.
    Empty,
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => CLOSED,
            Self::Empty => "the channel is empty",
        })
    }
}

impl Error for TryRecvError {}
