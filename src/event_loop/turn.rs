//! One turn of the loop. `run`, `co_eventloop` and `EventLoop::turn` are thin callers of it.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::budget::{SLICE, Stride};
use super::item;
use super::scheduler::{Entry, Scheduler, with_open_scheduler, with_scheduler};
use crate::coroutine::{self, Cause, Record, Status, with_running};
use crate::stack;
use crate::sys::epoll::Epoll;
use crate::time::Moment;

/// Gives back about 5,000 stacks a second, so that load which comes in waves finds most still warm.
const TRIM_INTERVAL: Duration = Duration::from_millis(50);

/// The right to turn this thread's loop, which only one call has at a time.
pub(crate) struct Turner {
    epoll: Rc<Epoll>,
}

impl Turner {
    /// `caller` is the public function to blame if the loop cannot be turned from here.
    pub(crate) fn claim(caller: &str) -> io::Result<Self> {
        let in_coroutine = with_running(|running| running.is_some());
        with_open_scheduler(|scheduler| {
            if in_coroutine || scheduler.is_claimed.get() {
                let place = if in_coroutine { "a coroutine" } else { "a callback of the loop" };
                let message =
                    format!("{caller} was called inside {place}: event loops do not nest");
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
            }
            let epoll = scheduler.reactor.epoll()?;
            scheduler.is_claimed.set(true);
            Ok(Self { epoll })
        })
    }

    /// Waits until there is something to do or `deadline` passes, and does it.
    pub(crate) fn turn(&self, deadline: Option<Moment>) -> io::Result<()> {
        with_scheduler(|scheduler| {
            let deadline = deadline.into_iter().chain(scheduler.next_deadline()).min();
            scheduler.reactor.poll(&self.epoll, deadline, &mut scheduler.active.borrow_mut())?;

            let _processing = Processing::begin(scheduler);
            while let Some(item) = scheduler.reactor.pop_fired() {
                item::prepare(scheduler, item);
            }
            let now = scheduler.timers.stamp();
            scheduler.slice_end.set(now.plus(SLICE));
            scheduler.expire_timers(now);
            scheduler.process_active(now);
            scheduler.trim_if_due(now);
            Ok(())
        })
    }

    /// Whether nothing is left that could ever wake a coroutine or an item.
    pub(crate) fn is_stuck(&self) -> bool {
        with_scheduler(|scheduler| {
            scheduler.descriptor_waits.get() == 0
                && !scheduler.has_work()
                && !scheduler.reactor.has_watchers()
                && scheduler.timers.next_deadline().is_none()
        })
    }

    /// Gives back at once all the memory that later turns would give back bit by bit.
    pub(crate) fn trim_all(&self) {
        with_scheduler(|scheduler| {
            while stack::has_surplus() {
                scheduler.trim();
            }
        });
    }
}

impl Drop for Turner {
    fn drop(&mut self) {
        with_scheduler(|scheduler| scheduler.is_claimed.set(false));
    }
}

/// The part of a turn that runs user code, and so may end in a panic.
struct Processing<'a>(&'a Scheduler);

impl<'a> Processing<'a> {
    fn begin(scheduler: &'a Scheduler) -> Self {
        scheduler.is_processing.set(true);
        Self(scheduler)
    }
}

impl Drop for Processing<'_> {
    fn drop(&mut self) {
        self.0.is_processing.set(false);
        self.0.timers.stamp_if_needed();
    }
}

impl Scheduler {
    /// When the next turn is due, if no descriptor becomes ready before.
    pub(super) fn next_deadline(&self) -> Option<Moment> {
        if self.has_work() {
            return Some(Moment::PAST);
        }
        self.timers.next_deadline().into_iter().chain(self.next_trim.get()).min()
    }

    /// Whatever a descriptor has already activated stays ready, and has not timed out.
    fn expire_timers(&self, now: Moment) {
        while let Some(entry) = self.timers.pop_expired(now) {
            match entry {
                Entry::Coroutine(record) if record.wake() => {
                    record.woken_by.set(Cause::Timer);
                    self.activate(record.into());
                }
                Entry::Coroutine(_) => {}
                Entry::Item(item) => {
                    item.timed_out.set(true);
                    self.activate_item(&item);
                }
            }
        }
    }

    /// Processes all that is active now, and then what that activates, until the slice ends.
    fn process_active(&self, now: Moment) {
        let mut owed = self.active.borrow().len();
        let mut stride = Stride::first(now);
        loop {
            for _ in 0..stride.len() {
                let next = self.active.borrow_mut().pop_front();
                match next {
                    Some(Entry::Coroutine(record)) => self.resume(record),
                    Some(Entry::Item(item)) => item::process(item),
                    None => return,
                }
            }
            if self.active.borrow().is_empty() {
                return;
            }
            let now = self.timers.stamp();
            owed = owed.saturating_sub(stride.len());
            if owed == 0 && now >= self.slice_end.get() {
                return;
            }
            stride = stride.next(now);
        }
    }

    #[inline(always)]
    fn resume(&self, record: Rc<Record>) {
        match record.resume_if(Status::Ready) {
            Some(Status::Ready) if record.is_task() => self.activate(record.into()),
            Some(status) if status.has_ended() => {
                self.wake_joiners(&record);
                coroutine::recycle(&record);
            }
            _ => {}
        }
    }

    fn trim_if_due(&self, now: Moment) {
        match self.next_trim.get() {
            Some(due) if now < due => return,
            Some(_) => self.trim(),
            None => {}
        }
        self.next_trim.set(stack::has_surplus().then(|| now.plus(TRIM_INTERVAL)));
    }

    #[cold]
    fn trim(&self) {
        stack::trim();
        if !stack::has_surplus() {
            coroutine::shrink();
            self.timers.shrink();
            self.poll_sets.clear();
            self.active.borrow_mut().shrink_to_fit();
        }
    }
}
