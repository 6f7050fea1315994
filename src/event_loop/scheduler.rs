//! The state of this thread's loop: the active list, the timers and the reactor.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};
use std::{io, iter};

use super::budget::Quantum;
use super::descriptor::{Descriptor, Watch, Watcher};
use super::host::Host;
use super::poller::Poller;
use super::reactor::Reactor;
use crate::coroutine::{Record, Region, Spares, run_queue};
use crate::sys::poll::Events;
use crate::sys::thread_state::{self, ExitHook};
use crate::time::{Alarm, Moment, Stopwatch, Timed, Timeout, Timers};

/// What the loop knows of an [`Item`](super::Item).
#[derive(Default)]
pub(super) struct ItemRecord {
    pub(super) alarm: Alarm,
    pub(super) watch: Cell<Watch>,
    /// What `prepare` accepted and `process` has not seen yet.
    pub(super) ready: Cell<Events>,
    pub(super) timed_out: Cell<bool>,
    pub(super) is_active: Cell<bool>,
    pub(super) is_removed: Cell<bool>,
    pub(super) handles: Cell<usize>,
    /// `None` while one runs. They are dropped before the record is, so that the loop can drop its
    /// counts of the record anywhere without running user code.
    pub(super) callbacks: Cell<Option<Box<dyn Callbacks>>>,
}

pub(super) trait Callbacks {
    fn prepare(&mut self, item: &Rc<ItemRecord>, ready: Events) -> bool;
    fn process(&mut self, item: &Rc<ItemRecord>, ready: Events, timed_out: bool);
}

impl Watcher for Rc<ItemRecord> {
    fn watch(&self) -> &Cell<Watch> {
        &self.watch
    }
}

#[derive(Clone)]
pub(super) enum TimerOwner {
    Coroutine(Rc<Record>),
    Deadline(Rc<Region>),
    Item(Rc<ItemRecord>),
}

impl Timed for TimerOwner {
    #[inline]
    fn alarm(&self) -> &Alarm {
        match self {
            Self::Coroutine(record) => &record.alarm,
            Self::Deadline(region) => &region.alarm,
            Self::Item(item) => &item.alarm,
        }
    }
}

pub(super) type SharedDescriptor = Rc<Descriptor<Rc<ItemRecord>>>;

/// A descriptor that is not ours, registered for one event.
pub(crate) struct Armed {
    pub(super) descriptor: SharedDescriptor,
    pub(super) interest: Events,
}

pub(super) struct Scheduler {
    /// The active list has this lane for items, and `run_queue` for coroutines. Nothing is taken
    /// out of the middle of either: what has been disarmed or has ended is skipped when its turn
    /// comes.
    pub(super) active_items: RefCell<VecDeque<Rc<ItemRecord>>>,
    pub(super) timers: Timers<TimerOwner>,
    pub(super) reactor: Reactor<Rc<ItemRecord>>,
    pub(super) poll_sets: Spares<Armed>,
    /// How many coroutines wait for something outside the loop.
    pub(super) external_waits: Cell<usize>,
    /// Whether some call has claimed the right to turn the loop.
    pub(super) is_claimed: Cell<bool>,
    /// Whether a turn is running callbacks and coroutines, and so will read the clock soon.
    pub(super) is_processing: Cell<bool>,
    pub(super) quantum: Quantum,
    pub(super) stopwatch: Stopwatch,
    pub(super) next_trim: Cell<Option<Moment>>,
    pub(super) host: Host,
    /// See `outside`.
    pub(super) thread_record: RefCell<Weak<Record>>,
}

thread_local! {
    static SCHEDULER: ManuallyDrop<Scheduler> = const {
        ManuallyDrop::new(Scheduler {
            active_items: RefCell::new(VecDeque::new()),
            timers: Timers::new(),
            reactor: Reactor::new(),
            poll_sets: Spares::new(),
            external_waits: Cell::new(0),
            is_claimed: Cell::new(false),
            is_processing: Cell::new(false),
            quantum: Quantum::new(),
            stopwatch: Stopwatch::new(),
            next_trim: Cell::new(None),
            host: Host::new(),
            thread_record: RefCell::new(Weak::new()),
        })
    };
}

static ON_EXIT: ExitHook = ExitHook::new(|| with_scheduler(Scheduler::clear));

#[inline(always)]
pub(super) fn with_scheduler<R>(f: impl FnOnce(&Scheduler) -> R) -> R {
    thread_state::with(&SCHEDULER, f)
}

/// As `with_scheduler`, for calls that may be the first to open or allocate something.
pub(super) fn with_open_scheduler<R>(f: impl FnOnce(&Scheduler) -> io::Result<R>) -> io::Result<R> {
    ON_EXIT.arm()?;
    with_scheduler(|scheduler| {
        let result = f(scheduler);
        if scheduler.reactor.has_fired() {
            scheduler.alert_host();
        }
        result
    })
}

/// The first call on a thread opens its descriptors.
pub(super) fn open_poller() -> io::Result<Rc<Poller>> {
    with_open_scheduler(|scheduler| scheduler.reactor.poller())
}

/// Puts a coroutine that is `Ready` on the active list.
#[inline]
pub(crate) fn schedule(record: &Rc<Record>) {
    run_queue::push(record);
    expect_coroutine();
}

/// Prepares for a new coroutine, which may be left on the active list when the thread ends.
#[inline]
pub(crate) fn expect_coroutine() {
    if !with_scheduler(|scheduler| scheduler.is_processing.get()) {
        free_at_thread_exit();
    }
}

/// Unwinds a task, and if that ends it, tells whoever waits for it.
pub(crate) fn release(record: &Rc<Record>) {
    record.release();
    if record.status().has_ended() {
        record.announce_end();
    }
}

/// Whether `moment` has come. Within a turn, the answer may be out of date by about a quantum.
#[inline]
pub(crate) fn has_passed(moment: Moment) -> bool {
    with_scheduler(|scheduler| match scheduler.is_processing.get() {
        true => moment <= scheduler.timers.last_stamp(),
        false => moment <= Moment::now(),
    })
}

/// For a waiter that is woken in vain. If that happens in every turn, its timer never gets to.
#[inline]
pub(crate) fn has_run_out(timeout: Timeout) -> bool {
    matches!(timeout, Timeout::At(deadline) if has_passed(deadline))
}

impl Scheduler {
    pub(super) fn activate_item(&self, item: &Rc<ItemRecord>) {
        if !item.is_active.replace(true) {
            self.active_items.borrow_mut().push_back(Rc::clone(item));
        }
    }

    #[inline]
    pub(super) fn arm_timer(
        &self,
        alarm: &Alarm,
        timeout: Timeout,
        owner: impl FnOnce() -> TimerOwner,
    ) {
        self.timers.arm(alarm, timeout, owner);
        if !self.is_processing.get() {
            self.start_timers_now();
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !run_queue::is_empty() || !self.active_items.borrow().is_empty() || self.reactor.has_fired()
    }

    /// Whether nothing is left that could ever wake a coroutine or an item.
    pub(super) fn is_stuck(&self) -> bool {
        self.external_waits.get() == 0
            && !self.has_work()
            && !self.reactor.has_watchers()
            && !self.reactor.is_open_and(|poller| poller.mail.expects_calls())
            && self.timers.next_deadline().is_none()
    }

    /// When the next turn is due, if no descriptor becomes ready and no thread rings before.
    pub(super) fn next_deadline(&self) -> Option<Moment> {
        let work = (self.has_work() || self.reactor.has_backlog()).then_some(Moment::PAST);
        [work, self.timers.next_deadline(), self.next_trim.get()].into_iter().flatten().min()
    }

    /// As `next_deadline`, between turns.
    pub(super) fn deadline_for_host(&self) -> Option<Moment> {
        let has_mail = |it: &Poller| it.mail.is_waiting() || it.is_inherited();
        if self.reactor.is_open_and(has_mail) { Some(Moment::PAST) } else { self.next_deadline() }
    }

    /// For whatever may have brought the next turn nearer. See `host`.
    pub(super) fn alert_host(&self) {
        if self.host.is_present.get()
            && !self.is_claimed.get()
            && let Some(poller) = self.reactor.poller_if_open()
        {
            self.host.alert(&poller, self.deadline_for_host());
        }
    }

    /// From here to the next turn, the host may be asleep.
    pub(super) fn leave_to_host(&self, poller: &Poller) {
        if self.host.is_present.get() && !self.is_claimed.get() {
            run_queue::on_first_push(Some(|| with_scheduler(Scheduler::alert_host)));
            // If it has been rung, the deadline says so.
            _ = poller.doorbell.fall_asleep();
            self.alert_host();
        }
    }

    /// Between turns there is no telling when the clock is read next.
    #[cold]
    fn start_timers_now(&self) {
        free_at_thread_exit();
        self.timers.stamp_if_needed();
        self.alert_host();
    }

    /// Runs when the thread ends, which is too late to unwind the coroutines that have started.
    fn clear(&self) {
        self.host.is_present.set(false);
        if let Some(poller) = self.reactor.poller_if_open() {
            poller.mail.close();
            while let Some(call) = poller.mail.next_call() {
                _ = catch_unwind(AssertUnwindSafe(|| drop(call)));
            }
        }
        let mut entries = self.timers.clear();
        entries.extend(self.reactor.clear().into_iter().map(TimerOwner::Item));
        entries.extend(self.active_items.take().into_iter().map(TimerOwner::Item));
        entries.extend(iter::from_fn(run_queue::pop).map(TimerOwner::Coroutine));
        self.poll_sets.clear();
        self.thread_record.take();
        for entry in entries {
            match entry {
                // A destructor that reaches for a thread-local panics by now.
                TimerOwner::Item(item) => {
                    _ = catch_unwind(AssertUnwindSafe(|| drop(item.callbacks.take())))
                }
                TimerOwner::Coroutine(record) => release(&record),
                TimerOwner::Deadline(_) => {}
            }
        }
    }
}

/// For callers that cannot report an error. Without a thread key, the memory is merely not freed.
#[cold]
fn free_at_thread_exit() {
    _ = ON_EXIT.arm();
}
