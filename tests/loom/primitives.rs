//! Stands in for `src/cross/primitives.rs`. Nothing forks here, and no waiter is leaked.

pub use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
pub use loom::sync::{Mutex, MutexGuard};

pub struct PerProcess<T>(T);

impl<T: Default> PerProcess<T> {
    pub fn new() -> Self {
        Self(T::default())
    }

    pub fn get(&self) -> &T {
        &self.0
    }
}

pub struct Generation;

impl Generation {
    pub fn current() -> Self {
        Self
    }

    pub fn is_past(&self) -> bool {
        false
    }
}

pub struct Residence;

impl Residence {
    pub fn of_this_thread() -> Self {
        Self
    }

    pub fn is_gone(&self) -> bool {
        false
    }
}

pub fn prefetch_for_writing(_: usize) {}
