//! Waiting for a [`Waker`], which any thread may use. Futures, channels between threads and the
//! blocking pool all wait in this way.

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use super::budget::Cost;
use super::cancelled::Cancelled;
use super::checkpoint::begin_operation;
use super::mail::Slot;
use super::outside::{self, must_block};
use super::poller::Poller;
use super::scheduler::{open_poller, with_scheduler};
use super::wait::{Site, wait};
use super::yielding::yield_now;
use crate::coroutine::Place;
use crate::cross::{Condition, Flag, Listener, Parker};
use crate::sys::eventfd::EventFd;
use crate::time::Timeout;

impl Wake for Flag<EventFd> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.raise(|| with_scheduler(|it| it.reactor.is_open_and(|it| it.mail.deliver_own(self))));
    }
}

/// A waker, and the place in this thread's loop that it wakes.
pub(crate) struct Wakeup {
    /// Weak, so that a task which is leaked does not keep the epoll instance open.
    poller: Weak<Poller>,
    slot: Rc<Slot>,
}

impl Wakeup {
    /// # Panics
    ///
    /// If the loop has never been turned, and there are no descriptors left for it.
    pub(crate) fn new() -> Self {
        let poller = open_poller().unwrap_or_else(|error| panic!("{error}"));
        Self { slot: poller.mail.take_slot(), poller: Rc::downgrade(&poller) }
    }

    /// Forgets earlier wake-ups. The caller must then look at what it waits for.
    pub(crate) fn fresh_waker(&self) -> Waker {
        self.slot.flag.lower();
        Waker::from(Arc::clone(&self.slot.flag))
    }

    /// Must be false at the start of a wait, with no switch in between.
    pub(crate) fn is_woken(&self) -> bool {
        self.slot.flag.is_raised()
    }

    pub(crate) fn place(&self) -> Place<'_> {
        self.slot.waiters.place()
    }
}

impl Drop for Wakeup {
    fn drop(&mut self) {
        self.poller.upgrade().inspect(|poller| poller.mail.give_back(&self.slot));
    }
}

/// Calls `poll` until it is ready, and waits for its waker in between.
///
/// # Panics
///
/// As [`Wakeup::new`] and [`wait`].
#[inline(always)]
pub(crate) fn wait_for_waker<T>(
    site: Site,
    mut poll: impl FnMut(&Waker) -> Poll<T>,
) -> Result<T, Cancelled> {
    if must_park()
        && let Poll::Ready(value) = poll_parking(&mut poll)
    {
        return Ok(value);
    }
    begin_operation(Cost::Memory)?;
    let wakeup = Wakeup::new();
    loop {
        if let Poll::Ready(value) = poll(&wakeup.fresh_waker()) {
            return Ok(value);
        }
        if wakeup.is_woken() {
            // A future that wakes itself does so to let others run.
            make_way()?;
        } else {
            wait(wakeup.place(), &mut Timeout::Never, site)?;
        }
    }
}

/// Waits until `condition` has held. See [`Listener`] for what the caller then owes.
#[cold]
pub(crate) fn wait_until(condition: impl Condition, site: Site) -> Result<(), Cancelled> {
    let mut listener = Listener::new(condition);
    wait_for_waker(site, |waker| listener.listen(waker))
}

#[cold]
fn make_way() -> Result<(), Cancelled> {
    if must_block() {
        outside::turn_once();
        return Ok(());
    }
    yield_now();
    begin_operation(Cost::Memory)
}

/// Whether the caller is a plain thread: its loop has nothing to do, or cannot be turned from here.
#[inline]
fn must_park() -> bool {
    must_block()
        && (thread::panicking() || with_scheduler(|it| it.is_claimed.get() || it.is_stuck()))
}

/// Returns `Pending` if `poll` has given the loop something to do.
#[cold]
fn poll_parking<T>(poll: &mut dyn FnMut(&Waker) -> Poll<T>) -> Poll<T> {
    let parker = Parker::new();
    let waker = Waker::from(Arc::clone(&parker));
    loop {
        let polled = poll(&waker);
        if polled.is_ready() || !must_park() {
            return polled;
        }
        parker.park(Duration::MAX);
    }
}
