//! Noticing a `fork`.
//!
//! The child has only the thread that called it. A lock that another thread held stays locked, and
//! epoll instances and eventfds are still the parent's. So whatever has such parts notes the
//! [`Generation`] that made them, and makes them anew at its first use in another.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, Once, OnceLock, Weak};

static FORKS: AtomicU32 = AtomicU32::new(0);
/// The number of the thread that made the last fork.
static SURVIVOR: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Zero until a `Residence` needs it.
    static THREAD_NUMBER: Cell<u64> = const { Cell::new(0) };
    static THREAD_LIFE: Arc<()> = Arc::default();
}

/// Has `handler`, which must be async-signal-safe, called in the child of every later fork.
pub(crate) fn in_each_child(once: &Once, handler: extern "C" fn()) {
    once.call_once(|| {
        // SAFETY: the handler is a safe function.
        let code = unsafe { libc::pthread_atfork(None, None, Some(handler)) };
        assert!(code == 0, "out of memory for a fork handler");
    });
}

/// Tells a process from its ancestors.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Generation(u32);

impl Generation {
    pub(crate) fn current() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
            SURVIVOR.store(THREAD_NUMBER.get(), Relaxed);
        }
        static HANDLER: Once = Once::new();
        in_each_child(&HANDLER, in_child);
        Self(FORKS.load(Relaxed))
    }

    /// How many forks lie between the first process that asked and this one.
    pub(super) fn depth(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn is_past(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}

/// Names a thread, in order to ask whether it is still there.
#[derive(Clone)]
pub(crate) struct Residence {
    generation: Generation,
    thread: u64,
    life: Weak<()>,
}

impl Residence {
    pub(crate) fn of_this_thread() -> Self {
        static NUMBERED: AtomicU64 = AtomicU64::new(0);
        if THREAD_NUMBER.get() == 0 {
            THREAD_NUMBER.set(NUMBERED.fetch_add(1, Relaxed) + 1);
        }
        let life = THREAD_LIFE.try_with(Arc::downgrade).unwrap_or_default();
        Self { generation: Generation::current(), thread: THREAD_NUMBER.get(), life }
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.life.strong_count() == 0 || self.is_left_behind()
    }

    /// By a fork.
    pub(crate) fn is_left_behind(&self) -> bool {
        self.generation.is_past() && self.thread != SURVIVOR.load(Relaxed)
    }
}

/// A value that starts from its default in each process. A child leaks its parent's, which another
/// thread may have been changing.
pub(crate) struct PerProcess<T> {
    /// Null, or from `Box::into_raw`.
    latest: AtomicPtr<(Generation, T)>,
    /// Any thread may make the value or drop it, as with a `OnceLock`.
    _shared: PhantomData<OnceLock<T>>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self { latest: AtomicPtr::new(ptr::null_mut()), _shared: PhantomData }
    }

    #[inline]
    pub(crate) fn get(&self) -> &T {
        loop {
            let latest = self.latest.load(Acquire);
            // SAFETY: a value that has been published is not freed while `self` is borrowed.
            match unsafe { latest.as_ref() } {
                Some((generation, value)) if !generation.is_past() => return value,
                _ => self.replace(latest),
            }
        }
    }

    #[cold]
    fn replace(&self, outdated: *mut (Generation, T)) {
        let new = Box::into_raw(Box::new((Generation::current(), T::default())));
        if self.latest.compare_exchange(outdated, new, AcqRel, Acquire).is_err() {
            // SAFETY: it has not been published.
            drop(unsafe { Box::from_raw(new) });
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let latest = *self.latest.get_mut();
        // SAFETY: it is null or from a box, and nothing borrows it any more.
        unsafe {
            if latest.as_ref().is_some_and(|(generation, _)| !generation.is_past()) {
                drop(Box::from_raw(latest));
            }
        }
    }
}
