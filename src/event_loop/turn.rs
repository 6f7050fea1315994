//! One turn of the loop. `run`, `co_eventloop` and `EventLoop::turn` are thin callers of it.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::budget::{SLICE, Stride};
use super::poller::Poller;
use super::scheduler::{ItemRecord, Scheduler, TimerOwner, with_open_scheduler, with_scheduler};
use super::{deadlock, item};
use crate::coroutine::run_queue::{self, Resumed};
use crate::coroutine::{self, Cause, OnThreadStack, with_running};
use crate::stack;
use crate::time::Moment;

/// Gives back about 5,000 stacks a second, so that load which comes in waves finds most still warm.
const TRIM_INTERVAL: Duration = Duration::from_millis(50);

/// The right to turn this thread's loop, which only one call has at a time.
pub(crate) struct Turner {
    poller: Rc<Poller>,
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
            let poller = scheduler.reactor.poller()?;
            run_queue::on_first_push(None);
            scheduler.host.is_alerted.set(false);
            scheduler.is_claimed.set(true);
            Ok(Self { poller })
        })
    }

    /// Waits until there is something to do or `deadline` passes, and does it.
    #[inline]
    pub(crate) fn turn(&self, deadline: Option<Moment>) -> io::Result<()> {
        with_scheduler(|scheduler| {
            let now = scheduler.poll(&self.poller, deadline)?;
            let _processing = Processing::begin(scheduler);
            while let Some(item) = scheduler.reactor.pop_fired() {
                item::prepare(scheduler, item);
            }
            self.make_calls();
            scheduler.expire_timers(now);
            while let Some(item) = scheduler.next_active_item() {
                item::process(item);
            }
            resume_active(now);
            scheduler.trim_if_due(now);
            Ok(())
        })
    }

    /// Whether a handle has asked the loop to stop since this was last called.
    #[inline]
    pub(crate) fn take_stop_request(&self) -> bool {
        self.poller.mail.must_stop.take()
    }

    /// Stops the loop's handles, and does what they have asked for until now.
    pub(crate) fn end_handles(&self) {
        self.poller.mail.close_inbox();
        self.make_calls();
    }

    #[inline]
    fn make_calls(&self) {
        while let Some(call) = self.poller.mail.next_call() {
            call();
        }
    }

    /// Turns the loop until `is_done`, or reports a deadlock.
    #[inline]
    pub(crate) fn turn_until(&self, is_done: impl Fn() -> bool) -> io::Result<()> {
        while !is_done() {
            if self.is_stuck() {
                return Err(deadlock::report());
            }
            self.turn(None)?;
        }
        Ok(())
    }

    pub(crate) fn is_stuck(&self) -> bool {
        with_scheduler(Scheduler::is_stuck)
    }

    /// Gives back at once all the memory that later turns would give back bit by bit.
    pub(crate) fn trim_all(&self) {
        with_scheduler(|scheduler| {
            while scheduler.has_surplus() {
                scheduler.trim();
            }
            scheduler.next_trim.set(None);
        });
    }
}

impl Drop for Turner {
    fn drop(&mut self) {
        with_scheduler(|scheduler| {
            scheduler.is_claimed.set(false);
            scheduler.leave_to_host(&self.poller);
        });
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
        self.0.quantum.renew();
        self.0.timers.stamp_if_needed();
        self.0.stopwatch.reset();
    }
}

impl Scheduler {
    /// Waits for events and delivers them, and returns the time.
    fn poll(&self, poller: &Poller, deadline: Option<Moment>) -> io::Result<Moment> {
        let had_work = self.has_work() || poller.mail.has_calls();
        let deadline = deadline.into_iter().chain(self.next_deadline()).min();
        if had_work || deadline == Some(Moment::PAST) {
            self.reactor.poll(poller, Some(Moment::PAST))?;
        } else if !(poller.mail.is_lively.get() && self.spin(poller)) {
            let may_sleep = poller.doorbell.fall_asleep();
            self.reactor.poll(poller, if may_sleep { deadline } else { Some(Moment::PAST) })?;
        }
        poller.mail.receive();
        let now = self.timers.stamp();
        // One batch a turn is fastest. But then busy coroutines would get a turn for each batch,
        // and a descriptor that is ready could seem to have timed out.
        if self.reactor.has_backlog()
            && (had_work || self.timers.next_deadline().is_some_and(|due| due <= now))
        {
            self.reactor.clear_backlog(poller)?;
        }
        Ok(now)
    }

    /// Polls without sleeping for a moment, and returns whether that has brought anything.
    #[cold]
    fn spin(&self, poller: &Poller) -> bool {
        poller.mail.spinner.spin(|| {
            // An error comes again in the poll that follows.
            _ = self.reactor.poll(poller, Some(Moment::PAST));
            poller.doorbell.is_rung() || self.has_work()
        })
    }

    /// Whatever a descriptor has already activated stays ready, and has not timed out.
    fn expire_timers(&self, now: Moment) {
        while let Some(entry) = self.timers.pop_expired(now) {
            match entry {
                TimerOwner::Coroutine(record) => _ = record.wake(Cause::Timer),
                TimerOwner::Deadline(region) => region.cancel(),
                TimerOwner::Item(item) => {
                    item.timed_out.set(true);
                    self.activate_item(&item);
                }
            }
        }
    }

    fn next_active_item(&self) -> Option<Rc<ItemRecord>> {
        self.active_items.borrow_mut().pop_front()
    }

    fn has_surplus(&self) -> bool {
        stack::has_surplus() || coroutine::has_surplus() || self.timers.has_surplus()
    }

    fn trim_if_due(&self, now: Moment) {
        match self.next_trim.get() {
            Some(due) if now < due => return,
            Some(_) => self.trim(),
            None => {}
        }
        self.next_trim.set(self.has_surplus().then(|| now.plus(TRIM_INTERVAL)));
    }

    #[cold]
    fn trim(&self) {
        stack::trim();
        if !stack::has_surplus() {
            coroutine::shrink();
            self.timers.shrink();
            self.poll_sets.clear();
            self.active_items.borrow_mut().shrink_to_fit();
        }
    }
}

/// Resumes all that are active now, and then those that they wake, until the slice ends.
///
/// This and its callers are `inline` so that they are compiled into the user's executable, which
/// reaches thread-locals directly. A library keeps their address on the stack, and reloading it
/// after each switch makes every switch wait for the one before.
#[inline]
fn resume_active(now: Moment) {
    with_scheduler(
        #[inline(always)]
        |scheduler| {
            let on_thread_stack = OnThreadStack::new();
            let mut owed = run_queue::len();
            let (slice_end, mut stride) = (now.plus(SLICE), Stride::first(now, owed));
            loop {
                let mut left = stride.len();
                loop {
                    scheduler.quantum.renew();
                    let resumed = run_queue::resume_first(&on_thread_stack);
                    left -= 1;
                    match resumed {
                        Resumed::Nothing => return,
                        Resumed::Yielded if scheduler.quantum.is_used_up() => break,
                        _ if left == 0 => break,
                        _ => {}
                    }
                }
                if run_queue::is_empty() {
                    return;
                }
                owed = owed.saturating_sub(stride.len() - left);
                if owed > 0 && !scheduler.timers.has_unstamped() {
                    // Nothing depends on the time yet.
                    continue;
                }
                let now = scheduler.timers.stamp();
                if owed == 0 && now >= slice_end {
                    return;
                }
                stride = stride.next(now, run_queue::len());
            }
        },
    );
}
