//! Arms for the channels and join handles of [`coloop::remote`](crate::remote).
//!
//! They give what their local namesakes give, and as with those, only the one arm that takes effect
//! sends or receives anything.
//!
//! ```
//! use std::time::Duration;
//! use coloop::{remote, select};
//!
//! let (sender, receiver) = remote::channel(1);
//! std::thread::spawn(move || sender.send("hello"));
//! let heard = coloop::run(|| select! {
//!     message = select::remote::recv(&receiver) => message,
//!     () = select::after(Duration::from_secs(60)) => None,
//! });
//! assert_eq!(heard, Ok(Some("hello")));
//! ```

use std::mem::ManuallyDrop;

use super::protocol::{Arm, Arms, Plan, impl_debug};
use crate::coroutine::{Place, Reason};
use crate::cross::{Condition, HasMessage, HasRoom, Listener};
use crate::event_loop::Wakeup;
use crate::remote::{JoinHandle, Outcome, Receiver, Sender};
use crate::sync::{SendError, TrySendError};

/// An arm that receives a message. It gives `None` if the channel is closed and empty.
pub fn recv<T>(receiver: &Receiver<T>) -> Recv<'_, T> {
    Recv { receiver, claimed: ManuallyDrop::new(None), waiting: Waiting::new() }
}

/// See [`recv`].
#[must_use = "an arm does nothing outside a select"]
pub struct Recv<'a, T> {
    receiver: &'a Receiver<T>,
    /// Only from `claim` to `take_effect`.
    claimed: ManuallyDrop<Option<T>>,
    waiting: Waiting<HasMessage<'a, T>>,
}

impl<T> Arms for Recv<'_, T> {
    type Output = Option<T>;
}

impl<T> Arm for Recv<'_, T> {
    type Gives = Option<T>;

    fn is_ready(&mut self) -> bool {
        self.receiver.has_message().holds()
    }

    fn claim(&mut self) -> bool {
        let Some(received) = self.receiver.recv_unless_empty() else { return false };
        *self.claimed = received.ok();
        true
    }

    fn take_effect(&mut self, _: bool) -> Option<T> {
        self.claimed.take()
    }

    fn prepare(&mut self, plan: &mut Plan, _: usize) {
        self.waiting.begin(self.receiver.has_message(), plan);
    }

    fn place(&self) -> Option<Place<'_>> {
        self.waiting.place()
    }

    fn withdraw(&mut self) {
        self.waiting.end();
    }
}

/// An arm that sends `message`, which it takes only if it takes effect. It is never ready if there
/// is none. If the channel is closed, it gives the message back in an error.
pub fn send<'a, T>(sender: &'a Sender<T>, message: &'a mut Option<T>) -> Send<'a, T> {
    Send { sender, message, waiting: Waiting::new() }
}

/// See [`send`].
#[must_use = "an arm does nothing outside a select"]
pub struct Send<'a, T> {
    sender: &'a Sender<T>,
    message: &'a mut Option<T>,
    waiting: Waiting<HasRoom<'a, T>>,
}

impl<T> Arms for Send<'_, T> {
    type Output = Result<(), SendError<T>>;
}

impl<T> Arm for Send<'_, T> {
    type Gives = Result<(), SendError<T>>;

    fn is_ready(&mut self) -> bool {
        self.message.is_some() && self.sender.has_room().holds()
    }

    fn claim(&mut self) -> bool {
        let refusal = self.message.take().and_then(|message| self.sender.try_send(message).err());
        let is_claimed = !matches!(refusal, Some(TrySendError::Full(_)));
        *self.message = refusal.map(TrySendError::into_inner);
        is_claimed
    }

    /// The message is still there only if the channel is closed.
    fn take_effect(&mut self, _: bool) -> Self::Gives {
        self.message.take().map_or(Ok(()), |message| Err(SendError::Closed(message)))
    }

    fn prepare(&mut self, plan: &mut Plan, _: usize) {
        if self.message.is_some() {
            self.waiting.begin(self.sender.has_room(), plan);
        }
    }

    fn place(&self) -> Option<Place<'_>> {
        self.waiting.place()
    }

    fn withdraw(&mut self) {
        self.waiting.end();
    }
}

/// An arm that waits for `work` to end. [`join`](JoinHandle::join) then has its result at once.
pub fn finished<T>(work: &JoinHandle<T>) -> Finished<'_, T> {
    Finished { work, waiting: Waiting::new() }
}

/// See [`finished`].
#[must_use = "an arm does nothing outside a select"]
pub struct Finished<'a, T> {
    work: &'a JoinHandle<T>,
    waiting: Waiting<&'a Outcome<T>>,
}

impl<T> Arms for Finished<'_, T> {
    type Output = ();
}

impl<T> Arm for Finished<'_, T> {
    type Gives = ();

    fn is_ready(&mut self) -> bool {
        self.work.is_finished()
    }

    fn take_effect(&mut self, _: bool) {}

    fn prepare(&mut self, plan: &mut Plan, _: usize) {
        self.waiting.begin(self.work.outcome(), plan);
    }

    fn place(&self) -> Option<Place<'_>> {
        self.waiting.place()
    }

    fn withdraw(&mut self) {
        self.waiting.end();
    }
}

/// Full only between `prepare` and `withdraw`. Without drop glue, an arm's borrows end at its last
/// use.
struct Waiting<C: Condition>(ManuallyDrop<Option<(Listener<C>, Wakeup)>>);

impl<C: Condition> Waiting<C> {
    fn new() -> Self {
        Self(ManuallyDrop::new(None))
    }

    /// A wake-up from another thread is delivered by the loop, and so not before the select waits.
    fn begin(&mut self, condition: C, plan: &mut Plan) {
        let (listener, wakeup) = self.0.insert((Listener::new(condition), Wakeup::new()));
        plan.must_look_again |= listener.listen(&wakeup.fresh_waker()).is_ready();
        plan.external = Some(Reason::Thread);
    }

    fn place(&self) -> Option<Place<'_>> {
        Some(self.0.as_ref()?.1.place())
    }

    /// This passes a wake-up on, since another arm may be chosen.
    fn end(&mut self) {
        *self.0 = None;
    }
}

impl_debug!(Recv, Send, Finished);
