//! Waking a thread with at most one system call for each time that it sleeps.
//!
//! A visitor publishes its work and then rings. The owner answers and then looks for work. Only
//! the first ring after the owner has fallen asleep sounds the bell.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::primitives::AtomicU8;

const ASLEEP: u8 = 1;
const RUNG: u8 = 2;
const SIGNALLED: u8 = 4;

/// What ends the owner's sleep, or its next one if it has not begun.
pub(crate) trait Bell {
    fn sound(&self);
}

/// Who has rung since the last answer.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Rung {
    No,
    ByThread,
    /// And perhaps by a thread too.
    BySignal,
}

pub(crate) struct Doorbell<B> {
    state: AtomicU8,
    pub(crate) bell: B,
}

impl<B: Bell> Doorbell<B> {
    pub(crate) fn new(bell: B) -> Self {
        Self { state: AtomicU8::new(0), bell }
    }

    pub(crate) fn ring(&self) {
        self.ring_with(RUNG);
    }

    /// Async-signal-safe if the bell is.
    pub(crate) fn ring_from_signal_handler(&self) {
        self.ring_with(RUNG | SIGNALLED);
    }

    #[inline]
    pub(crate) fn is_rung(&self) -> bool {
        self.state.load(Acquire) & RUNG != 0
    }

    /// Has the next ring sound the bell. False if it has been rung, and the owner must not sleep.
    #[inline]
    #[must_use]
    pub(crate) fn fall_asleep(&self) -> bool {
        self.state.fetch_or(ASLEEP, AcqRel) & RUNG == 0
    }

    /// Marks the owner as awake.
    #[inline]
    pub(crate) fn answer(&self) -> Rung {
        // A busy loop comes here in every turn.
        if self.state.load(Acquire) == 0 {
            return Rung::No;
        }
        match self.state.swap(0, AcqRel) {
            state if state & SIGNALLED != 0 => Rung::BySignal,
            state if state & RUNG != 0 => Rung::ByThread,
            _ => Rung::No,
        }
    }

    fn ring_with(&self, bits: u8) {
        if self.state.fetch_or(bits, AcqRel) == ASLEEP {
            self.bell.sound();
        }
    }
}
