//! Records that are kept for reuse, the most recently used first, linked through themselves.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::rc::Rc;

use super::record::Record;

/// Holds a count of each record in it.
pub(super) struct Vacancies {
    first: Cell<*const Record>,
    len: Cell<usize>,
}

impl Vacancies {
    pub(super) const fn new() -> Self {
        Self { first: Cell::new(ptr::null()), len: Cell::new(0) }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.get()
    }

    /// Nothing else may keep `record`, and so the run queue does not have it.
    #[inline(always)]
    pub(super) fn push(&self, record: Rc<Record>) {
        record.next.set(self.first.get());
        self.first.set(Rc::into_raw(record));
        self.len.update(|len| len + 1);
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> Option<Rc<Record>> {
        let first = self.first.get();
        // SAFETY: this takes over the count that `push` left.
        let record = (!first.is_null()).then(|| unsafe { Rc::from_raw(first) })?;
        self.first.set(record.next.replace(ptr::null()));
        self.len.update(|len| len - 1);
        Some(record)
    }
}
