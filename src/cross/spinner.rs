//! Staying awake for a moment, when another thread is likely to answer.
//!
//! Going to sleep and being woken takes tens of microseconds, far more than a hand-off between two
//! threads that are both running. But spinning is wasted if the answer is slow, or if the other
//! thread needs this core. So each miss doubles the number of chances that are passed up, and a
//! thread that keeps missing spins before one sleep in 256.

use std::cell::Cell;
use std::hint;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(50);

pub(crate) struct Spinner {
    /// Set anew by each miss.
    chances_to_skip: Cell<u8>,
    penalty: Cell<u8>,
}

impl Spinner {
    pub(crate) const fn new() -> Self {
        Self { chances_to_skip: Cell::new(0), penalty: Cell::new(0) }
    }

    /// Returns whether `has_answer` came true.
    pub(crate) fn spin(&self, mut has_answer: impl FnMut() -> bool) -> bool {
        if let Some(left) = self.chances_to_skip.get().checked_sub(1) {
            self.chances_to_skip.set(left);
            return false;
        }
        let start = Instant::now();
        while start.elapsed() < LONGEST {
            if has_answer() {
                self.penalty.update(|penalty| penalty / 2);
                return true;
            }
            hint::spin_loop();
        }
        self.penalty.update(|penalty| penalty.saturating_mul(2) | 1);
        self.chances_to_skip.set(self.penalty.get());
        false
    }
}
