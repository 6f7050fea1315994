//! Waiting for a condition that another thread brings about.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// A place among [`Waiters`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// Wakers in order of arrival. Waking one can run any code, so it is done after unlocking.
#[derive(Default)]
pub(crate) struct Waiters {
    wakers: BTreeMap<Ticket, Waker>,
    issued: u64,
}

impl Waiters {
    pub(super) fn add(&mut self, waker: Waker) -> Ticket {
        self.issued += 1;
        self.wakers.insert(Ticket(self.issued), waker);
        Ticket(self.issued)
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<Waker> {
        self.wakers.remove(&ticket)
    }

    #[inline]
    pub(super) fn take_first(&mut self) -> Option<Waker> {
        if self.wakers.is_empty() {
            return None;
        }
        self.wakers.pop_first().map(|(_, waker)| waker)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<> {
        std::mem::take(&mut self.wakers).into_values()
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
            next.wake();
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
