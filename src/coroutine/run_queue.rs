//! This thread's coroutines that are ready to run, first in, first out, linked through their
//! records. It is the event loop's active list.
//!
//! The queue holds no count of a record, because a coroutine holds one of its own until it ends.
//! Only a release can end one that is queued, and that leaves a count for the queue.
//!
//! A hand-off takes about as many cycles as it makes stores, so a queue of one makes few.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::{hint, iter, ptr};

use super::record::{Record, Status};
use super::registry::recycle;
use super::switch::OnThreadStack;
use crate::sys::cpu::prefetch;
use crate::sys::thread_state;

struct Queue {
    head: Cell<*const Record>,
    /// Means nothing while there is none behind the head.
    tail: Cell<*const Record>,
    behind_head: Cell<usize>,
    on_first_push: Cell<Option<fn()>>,
}

thread_local! {
    static QUEUE: ManuallyDrop<Queue> = const {
        ManuallyDrop::new(Queue {
            head: Cell::new(ptr::null()),
            tail: Cell::new(ptr::null()),
            behind_head: Cell::new(0),
            on_first_push: Cell::new(None),
        })
    };
}

#[inline(always)]
fn with_queue<R>(f: impl FnOnce(&Queue) -> R) -> R {
    thread_state::with(&QUEUE, f)
}

impl Queue {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.head.get().is_null()
    }

    #[inline(always)]
    fn last(&self) -> *const Record {
        if self.behind_head.get() == 0 { self.head.get() } else { self.tail.get() }
    }

    /// The thread's record seems to be in the queue for good, which keeps it out.
    #[inline(always)]
    fn contains(&self, record: &Record) -> bool {
        !record.next.get().is_null() || (!self.is_empty() && ptr::eq(self.last(), record))
    }

    #[inline(always)]
    fn unlink_first(&self) -> Option<*const Record> {
        let first = self.head.get();
        // SAFETY: a queued record is valid.
        let next = &unsafe { first.as_ref() }?.next;
        self.head.set(next.get());
        if !self.is_empty() {
            hint::cold_path();
            next.set(ptr::null());
            self.behind_head.update(|count| count - 1);
        }
        Some(first)
    }

    /// The queue must not be popped while this is in use.
    #[inline]
    fn records(&self) -> impl Iterator<Item = &Record> {
        // SAFETY: a queued record is valid.
        let record_at = |pointer: *const Record| unsafe { pointer.as_ref() };
        iter::successors(record_at(self.head.get()), move |record| record_at(record.next.get()))
    }
}

#[inline]
pub(crate) fn len() -> usize {
    with_queue(|queue| usize::from(!queue.is_empty()) + queue.behind_head.get())
}

#[inline]
pub(crate) fn is_empty() -> bool {
    with_queue(Queue::is_empty)
}

/// Appends a coroutine that has not ended, unless it is queued already.
#[inline(always)]
pub(crate) fn push(record: &Rc<Record>) {
    assert!(!record.status().has_ended());
    with_queue(
        #[inline(always)]
        |queue| {
            if queue.contains(record) {
                return hint::cold_path();
            }
            if queue.is_empty() {
                queue.head.set(Rc::as_ptr(record));
                if let Some(hook) = queue.on_first_push.get() {
                    hint::cold_path();
                    hook();
                }
                return;
            }
            hint::cold_path();
            // SAFETY: a queued record is valid.
            unsafe { &*queue.last() }.next.set(Rc::as_ptr(record));
            queue.behind_head.update(|count| count + 1);
            queue.tail.set(Rc::as_ptr(record));
        },
    );
}

/// Sets what to call whenever the queue stops being empty. It must not change any queue.
pub(crate) fn on_first_push(hook: Option<fn()>) {
    with_queue(|queue| queue.on_first_push.set(hook));
}

pub(crate) fn pop() -> Option<Rc<Record>> {
    // SAFETY: it has just left the queue.
    with_queue(Queue::unlink_first).map(|record| unsafe { count_of_unlinked(record) })
}

/// For a record that is released, and so may end while it is queued.
pub(super) fn leave_count_if_queued(record: &Rc<Record>) {
    if with_queue(|queue| queue.contains(record)) && !record.extras().queue_has_count.replace(true)
    {
        _ = Rc::into_raw(Rc::clone(record));
    }
}

/// # Safety
///
/// `record` must just have left the queue.
unsafe fn count_of_unlinked(record: *const Record) -> Rc<Record> {
    // SAFETY: it is valid, and from `Rc::as_ptr`. The count is a new one, or was left for the
    // queue.
    unsafe {
        if !(*record).extras.get().is_some_and(|extras| extras.queue_has_count.take()) {
            Rc::increment_strong_count(record);
        }
        Rc::from_raw(record)
    }
}

/// What became of the first coroutine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resumed {
    /// There was none.
    Nothing,
    /// It is at the back of the queue.
    Yielded,
    Other,
}

/// Takes out the first coroutine and runs it until it suspends or ends.
#[inline(always)]
pub(crate) fn resume_first(_: &OnThreadStack) -> Resumed {
    let Some(first) = with_queue(Queue::unlink_first) else { return Resumed::Nothing };
    // SAFETY: it has just left the queue, and no coroutine is running. A plain one is ready, and
    // its own count of its record is ours once it has ended.
    unsafe {
        let record = ManuallyDrop::new(Rc::from_raw(first));
        if !record.is_plain() && !record.start_if_plain() {
            return resume_unusual(first);
        }
        let Some(status) = record.switch_from_thread() else {
            hint::cold_path();
            return retire(ManuallyDrop::into_inner(record));
        };
        if status == Status::Waiting && record.is_plain() {
            return Resumed::Other;
        }
        hint::cold_path();
        if status == Status::Ready && record.is_plain() {
            return requeue(&record);
        }
        settle(Rc::clone(&record))
    }
}

/// # Safety
///
/// `record` must just have left the queue.
#[cold]
unsafe fn resume_unusual(record: *const Record) -> Resumed {
    // SAFETY: the caller's promise.
    let record = unsafe { count_of_unlinked(record) };
    match record.resume_if(Status::Ready) {
        Some(_) => settle(record),
        None => Resumed::Other,
    }
}

#[cold]
fn settle(record: Rc<Record>) -> Resumed {
    match record.release_if_due() {
        Status::Ready => requeue(&record),
        status if status.has_ended() => retire(record),
        _ => Resumed::Other,
    }
}

#[inline(always)]
fn requeue(record: &Rc<Record>) -> Resumed {
    push(record);
    Resumed::Yielded
}

#[inline(always)]
fn retire(record: Rc<Record>) -> Resumed {
    record.announce_end();
    recycle(&record);
    Resumed::Other
}

/// Starts loading the top of each of the first `count` stacks. The processor then looks up their
/// pages side by side, instead of one at each resume.
pub(crate) fn prefetch_stack_tops(count: usize) {
    with_queue(|queue| queue.records().take(count).for_each(Record::prefetch_stack_top));
}

/// Starts loading what the next resume will touch, and the record of the one after.
#[inline]
pub(crate) fn prefetch_next() {
    with_queue(|queue| {
        if let Some(next) = queue.records().next() {
            next.prefetch_stack_top();
            next.prefetch_innermost_frames();
            prefetch(next.next.get().addr(), 3);
        }
    });
}
