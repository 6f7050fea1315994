//! What a `stCoRoutine_t *` names.
//!
//! It is not an address, but a place in its thread's table and a serial number. So a handle that
//! has been released, or is another thread's, is refused and never followed.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use coloop::{Coroutine, CoroutineRef};
use slab::Slab;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(usize);

impl Handle {
    pub(crate) const NULL: Self = Self(0);
    /// No table is this long.
    const THREAD_INDEX: usize = u32::MAX as usize;

    fn new(serial: u32, index: usize) -> Self {
        Self((serial as usize | 1) << 32 | index)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0 & Self::THREAD_INDEX
    }

    /// For a message about one that names no coroutine.
    pub(crate) fn what_is_wrong(self) -> &'static str {
        match self {
            Self::NULL => "the coroutine is null",
            _ if self.index() == Self::THREAD_INDEX => "that is a thread, and not a coroutine",
            _ => "the coroutine has been released, or belongs to another thread",
        }
    }
}

pub(crate) struct Entry<T> {
    handle: Handle,
    pub(crate) coroutine: Coroutine,
    pub(crate) data: Rc<T>,
}

/// It has no destructor, since `exit` runs those before the program's own, and on any stack.
pub(crate) struct Table<T> {
    entries: ManuallyDrop<RefCell<Slab<Entry<T>>>>,
    /// Both are zero until the first use.
    first_serial: Cell<u32>,
    issued: Cell<u32>,
}

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        let entries = ManuallyDrop::new(RefCell::new(Slab::new()));
        Self { entries, first_serial: Cell::new(0), issued: Cell::new(0) }
    }

    /// Stands for the thread's own stack.
    pub(crate) fn thread_handle(&self) -> Handle {
        // The golden ratio keeps the numbers of all threads far apart.
        static STARTS: AtomicU32 = AtomicU32::new(0);
        if self.first_serial.get() == 0 {
            self.first_serial.set(STARTS.fetch_add(0x9e37_79b9, Relaxed) | 1);
        }
        Handle::new(self.first_serial.get(), Handle::THREAD_INDEX)
    }

    /// The handle that the next `insert` must be given.
    #[inline]
    pub(crate) fn next_handle(&self) -> Handle {
        self.thread_handle();
        self.issued.update(|count| count.wrapping_add(2));
        let serial = self.first_serial.get().wrapping_add(self.issued.get());
        Handle::new(serial, self.entries.borrow().vacant_key())
    }

    #[inline]
    pub(crate) fn insert(&self, handle: Handle, coroutine: Coroutine, data: Rc<T>) {
        self.entries.borrow_mut().insert(Entry { handle, coroutine, data });
    }

    #[inline(always)]
    pub(crate) fn coroutine(&self, handle: Handle) -> Option<CoroutineRef> {
        let entries = self.entries.borrow();
        Some(entries.get(handle.index()).filter(|it| it.handle == handle)?.coroutine.clone())
    }

    /// `f` must not use the table.
    pub(crate) fn with_entry<R>(
        &self,
        handle: Handle,
        f: impl FnOnce(&mut Entry<T>) -> R,
    ) -> Option<R> {
        self.entries.borrow_mut().get_mut(handle.index()).filter(|it| it.handle == handle).map(f)
    }

    #[inline]
    pub(crate) fn remove(&self, handle: Handle) -> Option<Entry<T>> {
        self.with_entry(handle, |_| ())?;
        Some(self.entries.borrow_mut().remove(handle.index()))
    }

    /// Gives back the room that no coroutine takes.
    pub(crate) fn shrink(&self) {
        self.entries.borrow_mut().shrink_to_fit();
    }
}
