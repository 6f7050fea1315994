//! Channels with any number of senders and receivers.

mod error;
mod promised;
mod receiver;
mod sender;
mod state;

use std::rc::Rc;

pub use self::error::{RecvError, SendError, TryRecvError, TrySendError};
pub use self::receiver::{IntoIter, Iter, Receiver};
pub use self::sender::Sender;
pub(crate) use self::state::{Channel, Parked};

/// A channel that holds up to `capacity` messages. With a capacity of zero it is a rendezvous: a
/// send waits for a receiver.
///
/// Both ends can be cloned, and each message goes to one receiver. The channel is closed when all
/// senders or all receivers have been dropped, or when one calls `close`. Sends then fail, and
/// receives do once it is empty. It takes memory only for the messages that it has held at once.
///
/// ```
/// coloop::run(|| {
///     let (sender, receiver) = coloop::sync::channel(2);
///     coloop::spawn(move || (1..=4).try_for_each(|number| sender.send(number)));
///     assert_eq!(receiver.iter().sum::<u32>(), 10);
/// });
/// ```
#[doc(alias = "bounded", alias = "rendezvous", alias = "sync_channel")]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let channel = Rc::new(Channel::new(capacity));
    (Sender::new(Rc::clone(&channel)), Receiver::new(channel))
}

/// A [`channel`] that is never full.
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    channel(usize::MAX)
}
