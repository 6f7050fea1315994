//! One mapping, divided into slots for up to 64 stacks of one size.

use std::io;

use super::size::{GUARD, StackSize};
use crate::sys::memory::{Guard, Mapping};

/// Bounds the address space that a single large stack claims.
const LARGEST_SHARED_MAPPING: usize = 32 << 20;

pub(super) struct Chunk {
    mapping: Mapping,
    size: StackSize,
    slots: usize,
    /// A bit for each slot that is neither in use nor holding memory.
    cold: u64,
    /// How many slots have their guard. They are first used in order.
    guarded: usize,
}

impl Chunk {
    pub(super) fn new(size: StackSize) -> io::Result<Self> {
        let slots = (LARGEST_SHARED_MAPPING / size.slot_len()).clamp(1, 64);
        let mapping = Mapping::new(slots * size.slot_len())?;
        let mut chunk = Self { mapping, size, slots, cold: u64::MAX >> (64 - slots), guarded: 0 };
        // Markers cannot run out, so they can wait until a slot is used. Mappings can, and that
        // must show now, while there is a caller to return the error to.
        if chunk.guard_next()? == Guard::Protection {
            while chunk.guarded < slots {
                chunk.guard_next()?;
            }
        }
        Ok(chunk)
    }

    pub(super) fn start(&self) -> usize {
        self.mapping.start()
    }

    pub(super) fn slots(&self) -> usize {
        self.slots
    }

    pub(super) fn has_cold_slot(&self) -> bool {
        self.cold != 0
    }

    pub(super) fn is_unused(&self) -> bool {
        self.cold.count_ones() as usize == self.slots
    }

    /// Takes a cold slot, of which there must be one, and returns the top of its guarded stack.
    pub(super) fn take(&mut self) -> io::Result<usize> {
        assert!(self.has_cold_slot());
        let slot = self.cold.trailing_zeros() as usize;
        if slot == self.guarded {
            self.guard_next()?;
        }
        self.cold &= !(1 << slot);
        Ok(self.start() + self.size.top_of(slot))
    }

    /// Takes back the slots of `tops`, which are in ascending order, and frees their memory.
    pub(super) fn give_back(&mut self, tops: &[usize]) {
        let (start, slot_len) = (self.start(), self.size.slot_len());
        let slot_of = |top: usize| (top - 1 - start) / slot_len;
        for run in tops.chunk_by(|&low, &high| slot_of(low) + 1 == slot_of(high)) {
            let first = slot_of(run[0]);
            self.cold |= u64::MAX >> (64 - run.len()) << first;
            self.mapping.discard(first * slot_len + GUARD..(first + run.len()) * slot_len);
        }
    }

    fn guard_next(&mut self) -> io::Result<Guard> {
        let start = self.guarded * self.size.slot_len();
        let guard = self.mapping.guard(start..start + GUARD)?;
        self.guarded += 1;
        Ok(guard)
    }
}
