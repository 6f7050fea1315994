//! Vectors kept for reuse, so that a wait on many conditions allocates only the first time.

use std::cell::RefCell;

const MOST_KEPT: usize = 1024;

pub(crate) struct Spares<T>(RefCell<Vec<Vec<T>>>);

impl<T> Spares<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// A vector as it was given back, or an empty one.
    pub(crate) fn take(&self) -> Vec<T> {
        self.0.borrow_mut().pop().unwrap_or_default()
    }

    pub(crate) fn give_back(&self, spare: Vec<T>) {
        let mut kept = self.0.borrow_mut();
        if kept.len() < MOST_KEPT {
            kept.push(spare);
        }
    }

    pub(crate) fn clear(&self) {
        self.0.take();
    }
}
