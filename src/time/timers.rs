//! Timers: the wheel, and the alarms that have been armed since the clock was last read.
//!
//! Reading the clock costs more than switching coroutines, and so does a trip through the wheel.
//! So arming an alarm only notes it, and the next reading of the clock *stamps* it and moves it to
//! the wheel. That makes a relative timeout slightly late and never early, and an alarm that is
//! disarmed before then touches neither the clock nor the wheel.

use std::cell::{Cell, RefCell};
use std::iter;

use super::clock::{Moment, Timeout, nanos};
use super::wheel::{Key, Wheel};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Off,
    NotedDelay,
    NotedDeadline,
    InWheel,
    Expired,
}

/// The room that something needs in order to have a timer.
#[derive(Default)]
pub(crate) struct Alarm {
    /// The delay or the deadline, as the phase says.
    nanos: Cell<u64>,
    key: Cell<Key>,
    phase: Cell<Phase>,
    /// Whether the owner is in `Timers::unstamped`, where disarming leaves it.
    listed: Cell<bool>,
}

impl Alarm {
    /// Whether it has been armed and not disarmed, whether or not it has expired.
    pub(crate) fn is_armed(&self) -> bool {
        self.phase.get() != Phase::Off
    }

    /// If it has been stamped and has not expired. That may have come although its tick has not.
    pub(crate) fn deadline(&self) -> Option<Moment> {
        (self.phase.get() == Phase::InWheel).then(|| Moment(self.nanos.get()))
    }
}

/// A shared handle to the owner of an [`Alarm`]. Dropping one must not use the timers.
pub(crate) trait Timed: Clone {
    fn alarm(&self) -> &Alarm;
}

pub(crate) struct Timers<T> {
    wheel: RefCell<Wheel<T>>,
    unstamped: RefCell<Vec<T>>,
    last_stamp: Cell<Moment>,
}

impl<T: Timed> Timers<T> {
    pub(crate) const fn new() -> Self {
        Self {
            wheel: RefCell::new(Wheel::new()),
            unstamped: RefCell::new(Vec::new()),
            last_stamp: Cell::new(Moment::PAST),
        }
    }

    /// Sets `alarm`, which must be disarmed. `owner` gives the handle to return when it expires.
    #[inline]
    pub(crate) fn arm(&self, alarm: &Alarm, timeout: Timeout, owner: impl FnOnce() -> T) {
        debug_assert!(alarm.phase.get() == Phase::Off);
        let (phase, nanos) = match timeout {
            Timeout::Never => return,
            Timeout::After(delay) => (Phase::NotedDelay, nanos(delay)),
            Timeout::At(deadline) => (Phase::NotedDeadline, deadline.0),
        };
        alarm.phase.set(phase);
        alarm.nanos.set(nanos);
        if !alarm.listed.get() {
            self.list(owner);
        }
    }

    /// Not inlined, to keep it out of the frames that a shared stack has to save.
    #[inline(never)]
    fn list(&self, owner: impl FnOnce() -> T) {
        let owner = owner();
        owner.alarm().listed.set(true);
        self.unstamped.borrow_mut().push(owner);
    }

    /// Switches `alarm` off, and returns its deadline if it has been stamped.
    #[inline]
    pub(crate) fn disarm(&self, alarm: &Alarm) -> Option<Moment> {
        match alarm.phase.replace(Phase::Off) {
            Phase::Off | Phase::NotedDelay | Phase::NotedDeadline => return None,
            Phase::InWheel => self.remove(alarm),
            Phase::Expired => {}
        }
        Some(Moment(alarm.nanos.get()))
    }

    #[inline]
    pub(crate) fn has_unstamped(&self) -> bool {
        !self.unstamped.borrow().is_empty()
    }

    pub(crate) fn stamp_if_needed(&self) {
        if self.has_unstamped() {
            self.stamp();
        }
    }

    /// Reads the clock and moves the noted alarms to the wheel.
    pub(crate) fn stamp(&self) -> Moment {
        let now = Moment::now();
        self.last_stamp.set(now);
        let mut wheel = self.wheel.borrow_mut();
        for owner in self.unstamped.borrow_mut().drain(..) {
            let alarm = owner.alarm();
            alarm.listed.set(false);
            match alarm.phase.get() {
                Phase::NotedDelay => alarm.nanos.update(|delay| now.0.saturating_add(delay)),
                Phase::NotedDeadline => {}
                _ => continue,
            }
            alarm.phase.set(Phase::InWheel);
            alarm.key.set(wheel.insert(Moment(alarm.nanos.get()).tick_due(), owner.clone()));
        }
        now
    }

    /// A moment that has passed, and while the loop turns, not long ago.
    #[inline]
    pub(crate) fn last_stamp(&self) -> Moment {
        self.last_stamp.get()
    }

    /// A moment before which no alarm expires.
    pub(crate) fn next_deadline(&self) -> Option<Moment> {
        self.stamp_if_needed();
        self.wheel.borrow().next_tick().map(Moment::of_tick)
    }

    /// The owner of the next alarm that is due at `now`.
    pub(crate) fn pop_expired(&self, now: Moment) -> Option<T> {
        let owner = self.wheel.borrow_mut().pop_expired(now.tick_reached())?;
        owner.alarm().phase.set(Phase::Expired);
        Some(owner)
    }

    pub(crate) fn has_surplus(&self) -> bool {
        self.wheel.borrow().has_surplus()
    }

    /// Frees the room that a burst of timers left behind.
    pub(crate) fn shrink(&self) {
        if self.has_surplus() {
            self.wheel.borrow_mut().compact(|owner, key| owner.alarm().key.set(key));
        }
        self.unstamped.borrow_mut().shrink_to_fit();
    }

    /// Takes every owner out, as if its alarm had expired, and frees all memory.
    pub(crate) fn clear(&self) -> Vec<T> {
        self.stamp_if_needed();
        self.unstamped.take();
        let mut wheel = self.wheel.replace(Wheel::new());
        let owners: Vec<T> = iter::from_fn(|| wheel.pop_expired(u64::MAX)).collect();
        owners.iter().for_each(|owner| owner.alarm().phase.set(Phase::Expired));
        owners
    }

    fn remove(&self, alarm: &Alarm) {
        self.wheel.borrow_mut().remove(alarm.key.get());
    }
}
