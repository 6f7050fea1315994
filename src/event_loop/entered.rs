//! Being inside a region: a deadline, a cancel scope, a scope or a shield.

use std::rc::Rc;
use std::time::Duration;

use super::outside;
use super::scheduler::{TimerOwner, with_scheduler};
use crate::coroutine::{Record, Region, with_running};
use crate::time::Timeout;

/// The caller's stay in a region. It must be dropped or left in the frame that entered it.
pub(crate) struct Entered {
    record: Rc<Record>,
    region: Rc<Region>,
}

impl Entered {
    /// # Panics
    ///
    /// In a callback.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new() -> Self {
        let record = match with_running(|running| running.map(|me| Rc::clone(&me))) {
            Some(record) => record,
            None => outside::record(format_args!("enter a timeout or a scope")),
        };
        Self { region: record.enter_region(), record }
    }

    /// `None` if the caller is neither in a coroutine nor in a region, and so cannot be cancelled.
    pub(crate) fn if_cancellable() -> Option<Self> {
        (!outside::must_block()).then(Self::new)
    }

    pub(crate) fn record(&self) -> &Rc<Record> {
        &self.record
    }

    pub(crate) fn region(&self) -> &Rc<Region> {
        &self.region
    }

    /// Has the region cancelled after `duration`.
    #[inline(always)]
    pub(crate) fn set_duration(&self, duration: Duration) {
        self.set_timeout(with_scheduler(|scheduler| scheduler.stopwatch.start(duration)));
    }

    #[inline(always)]
    pub(crate) fn set_timeout(&self, timeout: Timeout) {
        let owner = || TimerOwner::Deadline(Rc::clone(&self.region));
        with_scheduler(
            #[inline(always)]
            |scheduler| scheduler.arm_timer(&self.region.alarm, timeout, owner),
        );
    }

    /// Whether the cancellation of this very region has made a wait fail.
    #[inline(always)]
    pub(crate) fn has_cut_a_wait(&self) -> bool {
        self.region.has_cut_a_wait()
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        with_scheduler(|scheduler| scheduler.timers.disarm(&self.region.alarm));
        self.record.leave_region(&self.region);
    }
}
