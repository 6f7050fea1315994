//! Messages that are set aside for receivers which have been woken and have not run yet.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

/// A queue that is quickest when it holds one message, as it nearly always does.
pub(super) struct Promised<T> {
    /// `None` only if the queue is empty.
    newest: Cell<Option<T>>,
    older: RefCell<VecDeque<T>>,
}

impl<T> Promised<T> {
    pub(super) fn new() -> Self {
        Self { newest: Cell::new(None), older: RefCell::default() }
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
        let is_alone = self.older.borrow().is_empty();
        if is_alone { self.newest.take() } else { self.take_older() }.expect("one is promised")
    }

    /// There must be one.
    pub(super) fn take_newest(&self) -> T {
        self.newest.replace(self.older.borrow_mut().pop_back()).expect("one is promised")
    }

    #[cold]
    fn push_older(&self, message: T) {
        self.older.borrow_mut().push_back(message);
    }

    #[cold]
    fn take_older(&self) -> Option<T> {
        self.older.borrow_mut().pop_front()
    }
}
