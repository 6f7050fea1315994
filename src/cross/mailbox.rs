//! Letters from any thread to one that takes them in batches.

use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};

use super::doorbell::{Bell, Doorbell};
use super::primitives::{AtomicBool, AtomicUsize, Mutex, MutexGuard, PerProcess};

pub(crate) struct Mailbox<T, B> {
    /// What was posted before a fork is the parent's alone.
    letters: PerProcess<Mutex<Vec<T>>>,
    /// Changes only while the letters are locked.
    is_closed: AtomicBool,
    senders: AtomicUsize,
    pub(crate) doorbell: Arc<Doorbell<B>>,
}

impl<T, B: Bell> Mailbox<T, B> {
    pub(crate) fn new(doorbell: Arc<Doorbell<B>>) -> Self {
        Self {
            letters: PerProcess::new(),
            is_closed: AtomicBool::new(false),
            senders: AtomicUsize::new(0),
            doorbell,
        }
    }

    /// Posts the letter that `seal` makes of `value`, or returns `value` if the mailbox is closed.
    pub(crate) fn post<V>(&self, value: V, seal: impl FnOnce(V) -> T) -> Result<(), V> {
        let mut letters = self.lock();
        if self.is_closed() {
            return Err(value);
        }
        letters.push(seal(value));
        drop(letters);
        self.doorbell.ring();
        Ok(())
    }

    /// Moves the letters into `batch`, which must be empty. Returns whether they are the last.
    pub(crate) fn collect(&self, batch: &mut Vec<T>) -> bool {
        let mut letters = self.lock();
        mem::swap(&mut *letters, batch);
        self.is_closed()
    }

    /// Refuses further letters. Those that are in it can still be collected.
    pub(crate) fn close(&self) {
        let letters = self.lock();
        self.is_closed.store(true, Release);
        drop(letters);
        self.doorbell.ring();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }

    /// Only for the owner, or for someone who is counted already.
    pub(crate) fn add_sender(&self) {
        self.senders.fetch_add(1, Relaxed);
    }

    /// The last to leave rings, so that the owner finds out that nothing more can come.
    pub(crate) fn remove_sender(&self) {
        if self.senders.fetch_sub(1, Release) == 1 {
            self.doorbell.ring();
        }
    }

    /// Whether a counted sender has posted since the doorbell was answered, or still may.
    pub(crate) fn is_expecting(&self) -> bool {
        // In this order: a sender rings before it leaves.
        self.senders.load(Acquire) > 0 || self.doorbell.is_rung()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        self.letters.get().lock().unwrap_or_else(PoisonError::into_inner)
    }
}
