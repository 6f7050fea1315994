//! A first-in, first-out queue of coroutines, linked through their records.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::{iter, ptr};

use super::record::Record;
use crate::sys::cpu::prefetch;

const UNQUEUED: *const Record = ptr::dangling();

/// A record's place in a [`RunQueue`]: the next record, null for the last, or `UNQUEUED`.
pub(super) struct Link(Cell<*const Record>);

impl Link {
    pub(super) fn unqueued() -> Self {
        Self(Cell::new(UNQUEUED))
    }

    /// Keeps an unqueued record out of every queue for good: it seems to be in one already.
    pub(super) fn bar(&self) {
        self.0.set(ptr::null());
    }
}

/// Holds a count of each record in it, and leaks them if it is dropped before it is empty.
pub(crate) struct RunQueue {
    head: Cell<*const Record>,
    /// Means nothing while the queue is empty.
    tail: Cell<*const Record>,
    len: Cell<usize>,
}

impl RunQueue {
    pub(crate) const fn new() -> Self {
        Self { head: Cell::new(ptr::null()), tail: Cell::new(ptr::null()), len: Cell::new(0) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.get()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.head.get().is_null()
    }

    /// Appends `record`, unless it is queued already.
    #[inline(always)]
    pub(crate) fn push(&self, record: Rc<Record>) {
        if record.link.0.get() != UNQUEUED {
            return;
        }
        record.link.0.set(ptr::null());
        let record = Rc::into_raw(record);
        let tail = self.tail.replace(record);
        if self.is_empty() {
            self.head.set(record);
        } else {
            // SAFETY: the queue holds a count of its tail.
            unsafe { &*tail }.link.0.set(record);
        }
        self.len.update(|len| len + 1);
    }

    /// Puts `record` first, unless it is queued already.
    #[inline(always)]
    pub(super) fn push_front(&self, record: Rc<Record>) {
        if self.is_empty() || record.link.0.get() != UNQUEUED {
            return self.push(record);
        }
        record.link.0.set(self.head.get());
        self.head.set(Rc::into_raw(record));
        self.len.update(|len| len + 1);
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Rc<Record>> {
        if self.is_empty() {
            return None;
        }
        // SAFETY: this takes over the count that `push` left in the queue.
        let record = unsafe { Rc::from_raw(self.head.get()) };
        self.head.set(record.link.0.replace(UNQUEUED));
        self.len.update(|len| len - 1);
        Some(record)
    }

    /// Starts loading the top of each of the first `count` stacks. The processor then looks up
    /// their pages side by side, instead of one at each resume.
    pub(crate) fn prefetch_stack_tops(&self, count: usize) {
        self.records().take(count).for_each(|record| record.prefetch_stack_top());
    }

    /// Starts loading what the next resume will touch, and the record of the one after.
    #[inline]
    pub(crate) fn prefetch_next(&self) {
        if let Some(next) = self.records().next() {
            next.prefetch_stack_top();
            next.prefetch_innermost_frames();
            prefetch(next.link.0.get().addr(), 3);
        }
    }

    /// The queue must not be popped while this is in use.
    #[inline]
    fn records(&self) -> impl Iterator<Item = &Record> {
        // SAFETY: the queue holds a count of each record in it.
        let record_at = |pointer: *const Record| unsafe { pointer.as_ref() };
        iter::successors(record_at(self.head.get()), move |record| record_at(record.link.0.get()))
    }
}
