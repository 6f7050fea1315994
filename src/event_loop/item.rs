//! Items: a descriptor, a timer or both, with callbacks in place of a coroutine.

use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::descriptor::Watch;
use super::scheduler::{
    Callbacks, ItemRecord, Scheduler, TimerOwner, with_open_scheduler, with_scheduler,
};
use crate::sys::poll::Events;
use crate::time::Timeout;

/// Why an [`Item`]'s `process` callback is called.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Activation {
    /// What the descriptor is ready for. Empty if the item timed out.
    pub ready: Events,
    /// The timer expired and the descriptor was not ready.
    #[doc(alias = "bTimeout")]
    pub timed_out: bool,
}

/// A descriptor, a timer or both on this thread's event loop, with callbacks and no coroutine.
///
/// Arm it with [`watch`](Self::watch) and [`set_timeout`](Self::set_timeout). Whichever happens
/// first puts it on the active list. It is then disarmed and its `process` callback is called,
/// which may arm it again. Callbacks may also create, arm and remove any other item, and spawn or
/// resume coroutines. They run on the thread's own stack, so a wait in one blocks the loop.
///
/// Clones name the same item. It lives for as long as it is armed or has a handle, and then its
/// callbacks are dropped. An item whose callback panics is removed.
///
/// # Examples
///
/// ```
/// use std::{cell::Cell, rc::Rc, time::Duration};
/// use coloop::{EventLoop, Item};
///
/// let beats = Rc::new(Cell::new(0));
/// let counter = Rc::clone(&beats);
/// Item::new(move |item, activation| {
///     assert!(activation.timed_out);
///     counter.set(counter.get() + 1);
///     if counter.get() < 3 {
///         item.set_timeout(Duration::from_millis(1));
///     }
/// })
/// .set_timeout(Duration::from_millis(1));
///
/// while beats.get() < 3 {
///     EventLoop::current()?.turn(None)?;
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "stTimeoutItem_t")]
pub struct Item(Rc<ItemRecord>);

impl Item {
    /// A disarmed item that calls `process` each time it is ready or times out.
    #[doc(alias = "pfnProcess")]
    #[must_use = "an item does nothing until it is armed"]
    pub fn new(process: impl FnMut(&Item, Activation) + 'static) -> Self {
        Self::with_prepare(|_, _| true, process)
    }

    /// As [`new`](Self::new), but readiness goes to `prepare` first, before any `process` of that
    /// turn.
    ///
    /// If `prepare` returns true, the item goes on the active list. If not, it stays armed and its
    /// timer runs on, so `prepare` can read a message piece by piece under one deadline. It is
    /// called in every turn while the descriptor stays ready.
    #[doc(alias = "pfnPrepare")]
    #[must_use = "an item does nothing until it is armed"]
    pub fn with_prepare(
        prepare: impl FnMut(&Item, Events) -> bool + 'static,
        process: impl FnMut(&Item, Activation) + 'static,
    ) -> Self {
        let record = Rc::new(ItemRecord::default());
        record.callbacks.set(Some(Box::new(Closures { prepare, process })));
        Self::of(record)
    }

    /// Waits for `fd` to meet `events`, level-triggered, in place of any earlier descriptor.
    ///
    /// Keep `fd` open meanwhile. If it is closed, the item may hear nothing more, or is activated
    /// with [`Events::NVAL`]; it never gets the events of a file that reuses the number.
    ///
    /// # Errors
    ///
    /// If the item was removed, epoll cannot watch this kind of file, or a limit of the system is
    /// reached. The item is then as it was.
    pub fn watch(&self, fd: &impl AsFd, events: Events) -> io::Result<()> {
        if self.0.is_removed.get() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the item was removed"));
        }
        let fd = fd.as_fd().as_raw_fd();
        with_open_scheduler(|scheduler| scheduler.reactor.watch(Rc::clone(&self.0), fd, events))?;
        self.0.ready.take();
        Ok(())
    }

    /// Times the item out after `timeout`, in place of any earlier timer.
    ///
    /// Within a turn, the time counts from the loop's next reading of the clock. Ahead of a long
    /// computation, use [`set_deadline`](Self::set_deadline).
    #[inline]
    pub fn set_timeout(&self, timeout: Duration) {
        self.set_timer(Timeout::After(timeout));
    }

    /// Times the item out at `deadline`, in place of any earlier timer.
    #[inline]
    pub fn set_deadline(&self, deadline: Instant) {
        self.set_timer(Timeout::At(deadline.into()));
    }

    /// Withdraws the descriptor and the timer. No callback runs until the item is armed again, even
    /// if it is on the active list already.
    #[inline]
    pub fn disarm(&self) {
        with_scheduler(|scheduler| {
            scheduler.timers.disarm(&self.0.alarm);
            scheduler.reactor.unwatch(&self.0.watch);
        });
        self.0.ready.take();
        self.0.timed_out.take();
    }

    /// Disarms the item for good and drops its callbacks: now, or when the one that is running
    /// returns. Setting a timer on it has no effect afterwards.
    pub fn remove(&self) {
        self.disarm();
        self.0.is_removed.set(true);
        drop(self.0.callbacks.take());
    }

    fn of(record: Rc<ItemRecord>) -> Self {
        record.handles.update(|count| count + 1);
        Self(record)
    }

    #[inline]
    fn set_timer(&self, timeout: Timeout) {
        if self.0.is_removed.get() {
            return;
        }
        self.0.timed_out.take();
        with_scheduler(|scheduler| {
            scheduler.timers.disarm(&self.0.alarm);
            scheduler.arm_timer(&self.0.alarm, timeout, || TimerOwner::Item(Rc::clone(&self.0)));
        });
    }

    fn is_armed(&self) -> bool {
        let record = &self.0;
        record.alarm.is_armed()
            || !matches!(record.watch.get(), Watch::Off)
            || !record.ready.get().is_empty()
    }

    /// Runs a callback, unless the item was removed.
    fn call<R>(&self, f: impl FnOnce(&mut dyn Callbacks) -> R) -> Option<R> {
        struct RemoveOnPanic<'a>(&'a Item);
        impl Drop for RemoveOnPanic<'_> {
            fn drop(&mut self) {
                self.0.remove();
            }
        }

        let mut callbacks = self.0.callbacks.take()?;
        let guard = RemoveOnPanic(self);
        let result = f(&mut *callbacks);
        std::mem::forget(guard);
        if self.0.is_removed.get() {
            return None;
        }
        self.0.callbacks.set(Some(callbacks));
        Some(result)
    }
}

impl Clone for Item {
    fn clone(&self) -> Self {
        Self::of(Rc::clone(&self.0))
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        self.0.handles.update(|count| count - 1);
        if self.0.handles.get() == 0 && !self.is_armed() {
            drop(self.0.callbacks.take());
        }
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("armed", &self.is_armed())
            .field("removed", &self.0.is_removed.get())
            .finish()
    }
}

struct Closures<Prepare, Process> {
    prepare: Prepare,
    process: Process,
}

impl<Prepare, Process> Callbacks for Closures<Prepare, Process>
where
    Prepare: FnMut(&Item, Events) -> bool,
    Process: FnMut(&Item, Activation),
{
    fn prepare(&mut self, item: &Rc<ItemRecord>, ready: Events) -> bool {
        (self.prepare)(&Item::of(Rc::clone(item)), ready)
    }

    fn process(&mut self, item: &Rc<ItemRecord>, ready: Events, timed_out: bool) {
        (self.process)(&Item::of(Rc::clone(item)), Activation { ready, timed_out });
    }
}

/// Step 2 of a turn, for an item whose descriptor has fired.
pub(super) fn prepare(scheduler: &Scheduler, record: Rc<ItemRecord>) {
    let item = Item::of(record);
    let record = &item.0;
    let Watch::Fired { mut ready, .. } = record.watch.get() else { return };
    let Some(accepted) = item.call(|callbacks| callbacks.prepare(record, ready)) else { return };
    if matches!(record.watch.get(), Watch::Off) {
        // The callback disarmed it.
        return;
    }
    if !accepted {
        if scheduler.reactor.watch_again(record) {
            return;
        }
        ready = Events::NVAL;
    }
    scheduler.reactor.unwatch(&record.watch);
    record.ready.set(ready);
    scheduler.activate_item(record);
}

/// Step 4 of a turn, for an item on the active list.
pub(super) fn process(record: Rc<ItemRecord>) {
    let item = Item::of(record);
    let record = &item.0;
    record.is_active.set(false);
    let ready = record.ready.get();
    let timed_out = record.timed_out.get() && ready.is_empty();
    // Otherwise it was disarmed or armed anew while on the list.
    if timed_out || !ready.is_empty() {
        item.disarm();
        item.call(|callbacks| callbacks.process(record, ready, timed_out));
    }
}
