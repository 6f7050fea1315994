//! Messages that are set aside for receivers which have been woken and have not run yet.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

/// A queue that is quickest when it holds one message, as it nearly always does.
pub(super) struct Promised<T> {
    /// `None` only if the queue is empty.
    newest: Cell<Option<T>>,
    has_older: Cell<bool>,
    older: RefCell<VecDeque<T>>,
}

impl<T> Promised<T> {
    pub(super) fn new() -> Self {
        Self { newest: Cell::new(None), has_older: Cell::new(false), older: RefCell::default() }
    }

    #[inline(always)]
    pub(super) fn push(&self, message: T) {
        if let Some(older) = self.newest.replace(Some(message)) {
            self.push_older(older);
        }
    }

    /// There must be one.
    #[inline(always)]
    pub(super) fn take_oldest(&self) -> T {
        let oldest = if self.has_older.get() {
            self.take_older(VecDeque::pop_front)
        } else {
            self.newest.take()
        };
        oldest.expect("one is promised")
    }

    /// There must be one.
    pub(super) fn take_newest(&self) -> T {
        self.newest.replace(self.take_older(VecDeque::pop_back)).expect("one is promised")
    }

    #[cold]
    fn push_older(&self, message: T) {
        self.older.borrow_mut().push_back(message);
        self.has_older.set(true);
    }

    #[cold]
    fn take_older(&self, pop: impl FnOnce(&mut VecDeque<T>) -> Option<T>) -> Option<T> {
        let mut older = self.older.borrow_mut();
        self.has_older.set(older.len() > 1);
        pop(&mut older)
    }
}
