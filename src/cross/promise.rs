//! The result of work that another thread does.

use std::ops::Deref;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::Waker;

use super::listener::{Condition, Ticket, Waiters, wake};
use super::primitives::{AtomicU8, Generation, Mutex, MutexGuard};

const QUEUED: u8 = 0;
const STARTED: u8 = 1;
const SETTLED: u8 = 2;

/// As a [`Condition`], it holds once the work has ended. In the child of a fork all work has.
pub(crate) struct Promise<T> {
    phase: AtomicU8,
    state: Mutex<State<T>>,
    generation: Generation,
}

struct State<T> {
    result: Option<T>,
    waiters: Waiters,
}

impl<T> Promise<T> {
    pub(crate) fn new() -> Self {
        Self {
            phase: AtomicU8::new(QUEUED),
            state: Mutex::new(State { result: None, waiters: Waiters::default() }),
            generation: Generation::current(),
        }
    }

    /// True for the first caller only. A worker and someone who withdraws the work race for this.
    pub(crate) fn claim(&self) -> bool {
        self.phase.compare_exchange(QUEUED, STARTED, AcqRel, Acquire).is_ok()
    }

    /// `None` says that the work was not done to its end. Only the first call counts.
    pub(crate) fn settle(&self, result: Option<T>) {
        if self.is_settled() {
            return;
        }
        let Some(mut state) = self.lock().filter(|_| !self.is_settled()) else { return };
        state.result = result;
        self.phase.store(SETTLED, Release);
        let waiters = state.waiters.take_all();
        drop(state);
        waiters.for_each(wake);
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.lock()?.result.take()
    }

    fn is_settled(&self) -> bool {
        self.phase.load(Acquire) == SETTLED
    }

    /// `None` if a fork has left the holder of the lock behind.
    fn lock(&self) -> Option<MutexGuard<'_, State<T>>> {
        match self.generation.is_past() {
            true => self.state.try_lock().ok(),
            false => Some(self.state.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }
}

impl<T, P: Deref<Target = Promise<T>>> Condition for P {
    fn holds(&self) -> bool {
        self.is_settled() || self.generation.is_past()
    }

    fn add_waiter(&self, waker: Waker) -> Result<Ticket, Waker> {
        match self.lock() {
            Some(mut state) if !self.holds() => Ok(state.waiters.add(waker)),
            _ => Err(waker),
        }
    }

    fn with_waiters<R>(&self, f: impl FnOnce(&mut Waiters) -> Option<R>) -> Option<R> {
        f(&mut self.lock()?.waiters)
    }
}
