//! Waiting on the thread's own stack.
//!
//! There, a wait for a descriptor or for time simply blocks. But one that only a coroutine can end,
//! or that is inside a region, turns the loop until it is over. A record then stands for the
//! thread, so that queues, timers and regions need not know the difference. Callbacks cannot do
//! that, since the loop is already being turned, and they are outside the thread's regions.

use std::rc::Rc;
use std::{fmt, thread};

use super::scheduler::{with_open_scheduler, with_scheduler};
use super::turn::Turner;
use crate::coroutine::{self, Record, with_running};
use crate::time::Moment;

/// Whether a wait for a descriptor or for time has to block the thread.
#[inline(always)]
pub(super) fn must_block() -> bool {
    with_running(|running| running.is_none()) && record_in_use().is_none()
}

/// The thread's record, if the caller, who must not be in a coroutine, is in a region.
#[cold]
fn record_in_use() -> Option<Rc<Record>> {
    with_scheduler(|scheduler| {
        scheduler.thread_record.borrow().upgrade().filter(|_| !scheduler.is_claimed.get())
    })
}

/// The running coroutine, or else the thread if it is in a region.
pub(super) fn caller() -> Option<Rc<Record>> {
    with_running(|running| running.map(|me| Rc::clone(&me))).or_else(record_in_use)
}

/// Whether the caller, who must not be in a coroutine, is cancelled. Nothing turns the loop while
/// the thread runs, so this looks at its deadlines too.
#[cold]
pub(super) fn is_cancelled() -> bool {
    record_in_use().is_some_and(|thread| {
        thread.expire_deadlines(with_scheduler(|scheduler| scheduler.timers.stamp()));
        thread.is_cancelled()
    })
}

/// Turns the loop once without waiting if the caller, who must not be in a coroutine, is in a
/// region and not panicking. Returns whether it has.
pub(super) fn make_way() -> bool {
    let must_turn = record_in_use().is_some() && !thread::panicking();
    if must_turn {
        turn_once();
    }
    must_turn
}

pub(super) fn turn_once() {
    let turned = Turner::claim("a yield").and_then(|turner| turner.turn(Some(Moment::PAST)));
    turned.unwrap_or_else(|error| panic!("{error}"));
}

/// The thread's record, for a caller that is not in a coroutine and wants to do `what`.
///
/// # Panics
///
/// In a callback.
#[cold]
#[track_caller]
pub(super) fn record(what: fmt::Arguments<'_>) -> Rc<Record> {
    assert!(
        !with_scheduler(|scheduler| scheduler.is_claimed.get()),
        "cannot {what} inside a callback: event loops do not nest; spawn a task"
    );
    let create = || {
        with_open_scheduler(|scheduler| {
            let record = coroutine::thread_record()?;
            scheduler.thread_record.replace(Rc::downgrade(&record));
            Ok(record)
        })
    };
    record_in_use().map_or_else(create, Ok).unwrap_or_else(|error| panic!("{error}"))
}
