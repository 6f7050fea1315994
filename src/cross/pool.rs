//! Threads for blocking work: started on demand, up to a limit, and ended when idle.
//!
//! While jobs are queued, a worker is on its way to them, or all that may exist are busy. At most
//! two are on their way at a time, and each calls the next if it leaves jobs behind. So a burst of
//! short jobs takes few threads, and the submitter starts few of those that long ones need.
//!
//! The worker that became idle last is called first, so that the others can reach their end.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Wake;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::parker::Parker;
use crate::sys::fork::PerProcess;
use crate::sys::limits;

/// It must not panic.
type Job = Box<dyn FnOnce() + Send>;

const MOST_ON_THEIR_WAY: usize = 2;

pub(crate) struct Pool {
    /// The child of a fork has none of the workers, and leaves the queued jobs to the parent.
    state: PerProcess<Mutex<State>>,
    pub(crate) most_threads: usize,
    pub(crate) keep_alive: Duration,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    on_their_way: usize,
    /// The one that has waited longest is first.
    idle: Vec<Arc<Parker>>,
}

impl Pool {
    pub(crate) fn new(most_threads: usize, keep_alive: Duration) -> Arc<Self> {
        Arc::new(Self { state: PerProcess::new(), most_threads, keep_alive })
    }

    /// Fails if the pool has no thread and cannot start one.
    pub(crate) fn submit(self: &Arc<Self>, job: Job) -> io::Result<()> {
        let mut state = self.lock();
        state.jobs.push_back(job);
        match self.call_worker(&mut state) {
            Ok(called) => {
                drop(state);
                called.into_iter().for_each(Wake::wake);
            }
            Err(error) if state.threads == 0 => {
                let _refused = state.jobs.pop_back();
                drop(state);
                return Err(limits::explain_thread(error));
            }
            Err(_) => {}
        }
        Ok(())
    }

    pub(crate) fn threads(&self) -> usize {
        self.lock().threads
    }

    /// Sends another worker on its way if one is needed. An idle one has yet to be woken.
    fn call_worker(self: &Arc<Self>, state: &mut State) -> io::Result<Option<Arc<Parker>>> {
        let is_needed = state.on_their_way < state.jobs.len().min(MOST_ON_THEIR_WAY);
        if !is_needed || (state.idle.is_empty() && state.threads == self.most_threads) {
            return Ok(None);
        }
        let idle = state.idle.pop();
        if idle.is_none() {
            let pool = Arc::clone(self);
            thread::Builder::new().name("coloop-blocking".into()).spawn(move || pool.work())?;
            state.threads += 1;
        }
        state.on_their_way += 1;
        Ok(idle)
    }

    fn work(self: Arc<Self>) {
        let parker = Parker::new();
        let mut called = Some(self.lock());
        while let Some(mut state) = called {
            state.on_their_way -= 1;
            while let Some(job) = state.jobs.pop_front() {
                // Without another thread, this one will come back for the rest.
                let next = self.call_worker(&mut state).unwrap_or_default();
                drop(state);
                next.into_iter().for_each(Wake::wake);
                job();
                state = self.lock();
            }
            state.idle.push(Arc::clone(&parker));
            drop(state);
            called = self.rest(&parker);
        }
    }

    /// Waits until the worker is called. `None` if it has been idle for too long, and must end.
    fn rest(&self, parker: &Arc<Parker>) -> Option<MutexGuard<'_, State>> {
        let start = Instant::now();
        loop {
            parker.park(self.keep_alive.saturating_sub(start.elapsed()));
            let mut state = self.lock();
            let Some(place) = state.idle.iter().position(|idle| Arc::ptr_eq(idle, parker)) else {
                return Some(state);
            };
            if start.elapsed() >= self.keep_alive {
                state.idle.remove(place);
                state.threads -= 1;
                return None;
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.get().lock().unwrap_or_else(PoisonError::into_inner)
    }
}
