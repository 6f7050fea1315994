//! Waiting for a condition that another thread brings about.

use std::collections::BTreeMap;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::primitives::Residence;

/// A waker is anyone's code. Its panic must cost no other waiter a wake-up or a message.
pub(crate) fn wake(waker: Waker) {
    try_wake(waker);
}

/// False if it has panicked.
fn try_wake(waker: Waker) -> bool {
    let wake = move || catch_unwind(AssertUnwindSafe(|| waker.wake())).is_ok();
    // Dropping the payload may panic too.
    catch_unwind(AssertUnwindSafe(wake)).map_err(mem::forget) == Ok(true)
}

/// A place among [`Waiters`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

pub(crate) struct Waiter {
    waker: Waker,
    thread: Residence,
}

impl Waiter {
    /// Gives it the only wake-up for `condition`. One whose thread is gone has probably been leaked
    /// with that, so the next is woken too.
    pub(super) fn rouse(self, condition: &impl Condition) {
        let mut next = Some(self);
        while let Some(Self { waker, thread }) = next.take() {
            if !try_wake(waker) || thread.is_gone() {
                next = condition.with_waiters(Waiters::take_first);
            }
        }
    }
}

/// In order of arrival. Waking one can run any code, so it is done after unlocking.
#[derive(Default)]
pub(crate) struct Waiters {
    waiters: BTreeMap<Ticket, Waiter>,
    issued: u64,
}

impl Waiters {
    pub(super) fn add(&mut self, waker: Waker) -> Ticket {
        self.issued += 1;
        let waiter = Waiter { waker, thread: Residence::of_this_thread() };
        self.waiters.insert(Ticket(self.issued), waiter);
        Ticket(self.issued)
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Waiter> {
        self.waiters.remove(&ticket)
    }

    #[inline]
    pub(super) fn take_first(&mut self) -> Option<Waiter> {
        if self.waiters.is_empty() {
            return None;
        }
        self.waiters.pop_first().map(|(_, waiter)| waiter)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<> {
        mem::take(&mut self.waiters).into_values().map(|waiter| waiter.waker)
    }
}

/// Something to listen for. Whoever makes it hold takes waiters out and wakes them.
pub(crate) trait Condition {
    /// Another thread may change that at once.
    fn holds(&self) -> bool;

    /// Adds `waker` to the waiters, or returns it if the condition holds.
    fn add_waiter(&self, waker: Waker) -> Result<Ticket, Waker>;

    /// Calls `f` with the waiters locked, unless they are out of reach.
    fn with_waiters<R>(&self, f: impl FnOnce(&mut Waiters) -> Option<R>) -> Option<R>;
}

/// Completes when the condition has held. The caller must then act on it without fail, or listen
/// again: it may have had the only wake-up. One that is dropped before passes its wake-up on.
pub(crate) struct Listener<C: Condition> {
    condition: C,
    ticket: Option<Ticket>,
}

impl<C: Condition> Listener<C> {
    pub(crate) fn new(condition: C) -> Self {
        Self { condition, ticket: None }
    }

    pub(crate) fn condition(&self) -> &C {
        &self.condition
    }

    pub(crate) fn listen(&mut self, waker: &Waker) -> Poll<()> {
        // If it leaves its place while it is still listed, it has had no wake-up.
        if let Some(ticket) = self.ticket.take()
            && self.condition.with_waiters(|waiters| waiters.remove(ticket)).is_none()
        {
            return Poll::Ready(());
        }
        self.ticket = self.condition.add_waiter(waker.clone()).ok();
        if self.ticket.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Stops listening.
    pub(crate) fn withdraw(&mut self) {
        if let Some(ticket) = self.ticket.take()
            && self.condition.with_waiters(|waiters| waiters.remove(ticket)).is_none()
            && self.condition.holds()
            && let Some(next) = self.condition.with_waiters(Waiters::take_first)
        {
            next.rouse(&self.condition);
        }
    }
}

impl<C: Condition + Unpin> Future for Listener<C> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.listen(context.waker())
    }
}

impl<C: Condition> Drop for Listener<C> {
    fn drop(&mut self) {
        self.withdraw();
    }
}
