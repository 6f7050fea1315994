//! Vectors kept for reuse, so that a wait on many conditions allocates only the first time.

use std::cell::{Cell, RefCell};

/// How many elements the spare vectors may have room for in all, unless there is only one.
const MOST_ROOM: usize = 16 * 1024;

pub(crate) struct Spares<T> {
    kept: RefCell<Vec<Vec<T>>>,
    room: Cell<usize>,
}

impl<T> Spares<T> {
    pub(crate) const fn new() -> Self {
        Self { kept: RefCell::new(Vec::new()), room: Cell::new(0) }
    }

    /// A vector as it was given back, or an empty one.
    #[inline]
    pub(crate) fn take(&self) -> Vec<T> {
        let spare = self.kept.borrow_mut().pop().unwrap_or_default();
        self.room.update(|room| room - spare.capacity());
        spare
    }

    #[inline]
    pub(crate) fn give_back(&self, spare: Vec<T>) {
        let room = self.room.get() + spare.capacity();
        if spare.capacity() > 0 && (room <= MOST_ROOM || self.room.get() == 0) {
            self.room.set(room);
            self.kept.borrow_mut().push(spare);
        }
    }

    pub(crate) fn clear(&self) {
        self.kept.take();
        self.room.take();
    }
}
