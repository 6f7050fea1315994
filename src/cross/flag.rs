//! The part of a waiting coroutine that other threads may touch.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::doorbell::Bell;
use super::mailbox::Mailbox;
use super::primitives::AtomicBool;

/// The owner lowers it, looks at what it waits for, and waits for the letter with its key unless
/// the flag is raised again. However often it is raised, that takes one letter.
pub(crate) struct Flag<B> {
    is_raised: AtomicBool,
    pub(crate) key: usize,
    pub(crate) mailbox: Arc<Mailbox<usize, B>>,
}

impl<B: Bell> Flag<B> {
    pub(crate) fn new(key: usize, mailbox: Arc<Mailbox<usize, B>>) -> Self {
        Self { is_raised: AtomicBool::new(false), key, mailbox }
    }

    /// `deliver_directly` may save the letter, and returns whether it has.
    pub(crate) fn raise(&self, deliver_directly: impl FnOnce() -> bool) {
        if !self.is_raised.swap(true, AcqRel) && !deliver_directly() {
            // If the owner's thread has ended, there is nobody to tell.
            _ = self.mailbox.post(self.key, |key| key);
        }
    }

    /// A swap and not a store, so that the owner sees the work of whoever found it raised.
    pub(crate) fn lower(&self) {
        self.is_raised.swap(false, AcqRel);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.is_raised.load(Acquire)
    }
}
