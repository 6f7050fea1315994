//! The values of one coroutine's locals, by the number of their key.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use super::outcome::{Panic, discard};

#[derive(Clone, Default)]
enum Entry {
    #[default]
    Unused,
    Live(Rc<dyn Any>),
    /// Keeps destructors that use each other's keys from going on for ever.
    Dropped,
}

#[derive(Default)]
pub(crate) struct Locals {
    entries: RefCell<Vec<Entry>>,
    /// See `hook::tag`.
    pub(crate) tag: Cell<*const ()>,
}

impl Locals {
    /// # Panics
    ///
    /// If the value has been dropped.
    #[inline]
    pub(crate) fn get(&self, key: usize) -> Option<Rc<dyn Any>> {
        match self.entries.borrow().get(key)? {
            Entry::Unused => None,
            Entry::Live(value) => Some(Rc::clone(value)),
            Entry::Dropped => panic!("a coroutine-local was used during or after its destructor"),
        }
    }

    #[cfg(feature = "hook")]
    pub(crate) fn is_dropped(&self, key: usize) -> bool {
        matches!(self.entries.borrow().get(key), Some(Entry::Dropped))
    }

    /// `key` must be unused.
    pub(crate) fn insert(&self, key: usize, value: Rc<dyn Any>) {
        let mut entries = self.entries.borrow_mut();
        if key >= entries.len() {
            entries.resize(key + 1, Entry::Unused);
        }
        entries[key] = Entry::Live(value);
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.entries.borrow().is_empty() && self.tag.get().is_null()
    }

    /// Drops the values, and those that their destructors make. Returns the first panic.
    pub(crate) fn clear(&self) -> Option<Panic> {
        let mut first_panic = None;
        while self.entries.borrow().iter().any(|entry| matches!(entry, Entry::Live(_))) {
            let len = self.entries.borrow().len();
            for value in (0..len).rev().filter_map(|key| self.take(key)) {
                match panic::catch_unwind(AssertUnwindSafe(|| drop(value))) {
                    Err(panic) if first_panic.is_none() => first_panic = Some(panic),
                    Err(panic) => discard(panic),
                    Ok(()) => {}
                }
            }
        }
        self.entries.borrow_mut().clear();
        self.tag.take();
        first_panic
    }

    fn take(&self, key: usize) -> Option<Entry> {
        let entry = &mut self.entries.borrow_mut()[key];
        matches!(entry, Entry::Live(_)).then(|| mem::replace(entry, Entry::Dropped))
    }
}
