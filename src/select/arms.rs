//! The kinds of arm.

use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::protocol::{Arm, Arms, Plan, impl_debug};
use crate::coroutine::{Place, Reason};
use crate::event_loop::{Armed, Cost, events_now, has_passed, spend_later};
use crate::signal::{Signal, Signals};
use crate::sync::{Channel, Parked, Receiver, SendError, Sender};
use crate::sys::poll::{Events, PollFd};
use crate::task::{CancelScope, JoinHandle};
use crate::time::{Moment, Timeout};

/// An arm that receives a message. It gives `None` if the channel is closed and empty.
pub fn recv<T>(receiver: &Receiver<T>) -> Recv<'_, T> {
    Recv(&receiver.0)
}

/// See [`recv`].
#[must_use = "an arm does nothing outside a select"]
pub struct Recv<'a, T>(&'a Channel<T>);

impl<T> Arms for Recv<'_, T> {
    type Output = Option<T>;
}

impl<T> Arm for Recv<'_, T> {
    type Gives = Option<T>;

    #[inline(always)]
    fn is_ready(&mut self) -> bool {
        self.0.can_recv()
    }

    #[inline(always)]
    fn take_effect(&mut self, was_granted: bool) -> Option<T> {
        if was_granted { Some(self.0.take_promised()) } else { self.0.try_recv().ok() }
    }

    #[inline(always)]
    fn place(&self) -> Option<Place<'_>> {
        Some(self.0.receiver_place())
    }

    fn pass_grant_on(&self) {
        self.0.pass_promise_on();
    }
}

/// An arm that sends `message`, which it takes only if it takes effect. It is never ready if there
/// is none. If the channel is closed, it gives the message back in an error.
pub fn send<'a, T>(sender: &'a Sender<T>, message: &'a mut Option<T>) -> Send<'a, T> {
    Send { channel: &sender.0, message, parked: None }
}

/// See [`send`].
#[must_use = "an arm does nothing outside a select"]
pub struct Send<'a, T> {
    channel: &'a Channel<T>,
    message: &'a mut Option<T>,
    /// `withdraw` empties it. Without drop glue, an arm's borrows end at its last use.
    parked: Option<ManuallyDrop<Parked<'a, T>>>,
}

impl<T> Arms for Send<'_, T> {
    type Output = Result<(), SendError<T>>;
}

impl<T> Arm for Send<'_, T> {
    type Gives = Result<(), SendError<T>>;

    #[inline]
    fn is_ready(&mut self) -> bool {
        self.message.is_some() && self.channel.can_send()
    }

    /// After a grant, a receiver has the message already.
    #[inline]
    fn take_effect(&mut self, _: bool) -> Self::Gives {
        let sent = self.message.take().map_or(Ok(()), |message| self.channel.try_send(message));
        sent.map_err(|closed| SendError::Closed(closed.into_inner()))
    }

    #[inline]
    fn prepare(&mut self, _: &mut Plan, _: usize) {
        self.parked = self.message.take().map(|it| ManuallyDrop::new(self.channel.park(it)));
    }

    #[inline]
    fn place(&self) -> Option<Place<'_>> {
        Some(self.parked.as_ref()?.place())
    }

    #[inline]
    fn withdraw(&mut self) {
        if let Some(parked) = self.parked.take() {
            *self.message = ManuallyDrop::into_inner(parked).withdraw();
        }
    }
}

/// An arm that waits for `events` on `fd`, and gives what [`co_poll`](crate::co_poll) would find.
///
/// It costs a system call in every select, and another in one that has to wait.
pub fn ready(fd: &impl AsFd, events: Events) -> Ready<'_> {
    Ready { fd: fd.as_fd(), events, found: Ok(Events::empty()), armed: None }
}

/// See [`ready`].
#[must_use = "an arm does nothing outside a select"]
pub struct Ready<'a> {
    fd: BorrowedFd<'a>,
    events: Events,
    /// An error stays until the arm has given it.
    found: io::Result<Events>,
    armed: Option<Armed>,
}

impl Arms for Ready<'_> {
    type Output = io::Result<Events>;
}

impl Arm for Ready<'_> {
    type Gives = io::Result<Events>;

    fn is_ready(&mut self) -> bool {
        if self.found.is_ok() {
            spend_later(Cost::SystemCall);
            self.found = events_now(PollFd::new(&self.fd, self.events));
        }
        !self.found.as_ref().is_ok_and(Events::is_empty)
    }

    fn take_effect(&mut self, _: bool) -> io::Result<Events> {
        mem::replace(&mut self.found, Ok(Events::empty()))
    }

    fn prepare(&mut self, plan: &mut Plan, _: usize) {
        match Armed::new(&PollFd::new(&self.fd, self.events)) {
            Ok(armed) => self.armed = armed,
            Err(error) => (self.found, plan.must_look_again) = (Err(error), true),
        }
        if self.armed.is_some() {
            plan.external = Some(Reason::Descriptor);
        }
    }

    fn place(&self) -> Option<Place<'_>> {
        Some(self.armed.as_ref()?.place())
    }

    fn withdraw(&mut self) {
        self.armed = None;
    }
}

/// An arm that waits for `task` to end. [`join`](JoinHandle::join) then has its result at once.
#[doc(alias = "join")]
pub fn finished<T>(task: &JoinHandle<T>) -> Finished<'_, T> {
    Finished(task)
}

/// See [`finished`].
#[must_use = "an arm does nothing outside a select"]
pub struct Finished<'a, T>(&'a JoinHandle<T>);

impl<T> Arms for Finished<'_, T> {
    type Output = ();
}

impl<T> Arm for Finished<'_, T> {
    type Gives = ();

    #[inline]
    fn is_ready(&mut self) -> bool {
        self.0.is_finished()
    }

    fn take_effect(&mut self, _: bool) {}

    #[inline]
    fn place(&self) -> Option<Place<'_>> {
        Some(self.0.place())
    }
}

/// An arm that waits for `scope` to be cancelled, without being inside it.
pub fn cancelled(scope: &CancelScope) -> Cancellation<'_> {
    Cancellation(scope)
}

/// See [`cancelled`].
#[derive(Debug)]
#[must_use = "an arm does nothing outside a select"]
pub struct Cancellation<'a>(&'a CancelScope);

impl Arms for Cancellation<'_> {
    type Output = ();
}

impl Arm for Cancellation<'_> {
    type Gives = ();

    #[inline]
    fn is_ready(&mut self) -> bool {
        self.0.is_cancelled()
    }

    fn take_effect(&mut self, _: bool) {}

    #[inline]
    fn place(&self) -> Option<Place<'_>> {
        Some(self.0.place())
    }
}

/// An arm that receives one of `signals`.
pub fn signal(signals: &Signals) -> NextSignal<'_> {
    NextSignal(signals)
}

/// See [`signal`].
#[derive(Debug)]
#[must_use = "an arm does nothing outside a select"]
pub struct NextSignal<'a>(&'a Signals);

impl Arms for NextSignal<'_> {
    type Output = Signal;
}

impl Arm for NextSignal<'_> {
    type Gives = Signal;

    fn is_ready(&mut self) -> bool {
        self.0.has_pending()
    }

    fn take_effect(&mut self, _: bool) -> Signal {
        self.0.try_recv().expect("only this thread takes its signals")
    }

    fn prepare(&mut self, plan: &mut Plan, _: usize) {
        plan.external = Some(Reason::Signal);
    }

    fn place(&self) -> Option<Place<'_>> {
        Some(self.0.place())
    }
}

/// An arm that takes effect if no other has for `duration`, counted anew by each select. With
/// zero, the select never waits.
#[doc(alias = "default", alias = "timeout")]
#[inline]
pub fn after(duration: Duration) -> After {
    After(duration)
}

/// See [`after`].
#[derive(Debug)]
#[must_use = "an arm does nothing outside a select"]
pub struct After(Duration);

impl Arms for After {
    type Output = ();
}

impl Arm for After {
    type Gives = ();

    #[inline]
    fn is_ready(&mut self) -> bool {
        false
    }

    fn take_effect(&mut self, _: bool) {}

    #[inline]
    fn prepare(&mut self, plan: &mut Plan, index: usize) {
        plan.time_out(Timeout::After(self.0), index);
    }
}

/// An arm that is ready from `deadline` on, so that busy channels cannot starve it.
#[inline]
pub fn at(deadline: Instant) -> At {
    At(deadline.into())
}

/// See [`at`].
#[derive(Debug)]
#[must_use = "an arm does nothing outside a select"]
pub struct At(Moment);

impl Arms for At {
    type Output = ();
}

impl Arm for At {
    type Gives = ();

    #[inline]
    fn is_ready(&mut self) -> bool {
        has_passed(self.0)
    }

    fn take_effect(&mut self, _: bool) {}

    #[inline]
    fn prepare(&mut self, plan: &mut Plan, index: usize) {
        plan.time_out(Timeout::At(self.0), index);
    }
}

impl_debug!(Recv, Send);

impl fmt::Debug for Ready<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ready").field("fd", &self.fd).field("events", &self.events).finish()
    }
}

impl<T> fmt::Debug for Finished<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Finished").field(&self.0).finish()
    }
}
