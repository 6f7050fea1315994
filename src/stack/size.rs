//! Stack sizes, and where a stack of each size lies within its slot.
//!
//! ```text
//! slot start                                                      slot end
//! | guard, 64 KiB | the stack's size, growing down | one more page      |
//!                                                       ^ top, a colour below the end
//! ```
//!
//! Tops at the same offset in their pages would compete for the same few cache sets, so each slot
//! shifts its top by a "colour". The extra page pays for that, and makes the distance between
//! slots an odd number of pages, which does the same for the TLB.

use std::io;
use std::num::NonZeroU8;
use std::ops::Range;

use crate::sys::cpu::CACHE_LINE;
use crate::sys::memory::page_size;

/// C code, compiled without stack probes, can jump a guard of a single page.
pub(super) const GUARD: usize = 64 * 1024;

/// Half a page's worth: the other half keeps a shallow coroutine within one page of memory.
const COLOURS: usize = 32;

/// A stack size: a power of two from 32 KiB, enough to report a panic, to 1 GiB.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct StackSize {
    /// Of the bytes. Leaving out zero keeps an `Option` of a size to one byte.
    log2: NonZeroU8,
}

impl StackSize {
    const SMALLEST_LOG2: NonZeroU8 = NonZeroU8::new(15).unwrap();
    const SMALLEST: usize = 1 << Self::SMALLEST_LOG2.get();
    const LARGEST: usize = Self::SMALLEST << (Self::CLASSES - 1);
    pub(super) const CLASSES: usize = 16;
    /// 256 KiB.
    pub(crate) const DEFAULT: Self = Self::of_class(3);

    pub(crate) fn at_least(bytes: usize) -> io::Result<Self> {
        if !(Self::SMALLEST..=Self::LARGEST).contains(&bytes) {
            let message = format!("a stack size of {bytes} bytes is not from 32 KiB to 1 GiB");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Self::of_class((bytes.next_power_of_two() / Self::SMALLEST).ilog2() as usize))
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..Self::CLASSES).map(Self::of_class)
    }

    /// Takes the class from the low bits of `word`.
    #[inline]
    pub(super) const fn of_class(word: usize) -> Self {
        Self { log2: Self::SMALLEST_LOG2.saturating_add((word % Self::CLASSES) as u8) }
    }

    #[inline]
    pub(super) fn class(self) -> usize {
        usize::from(self.log2.get().wrapping_sub(Self::SMALLEST_LOG2.get())) % Self::CLASSES
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        1 << self.log2.get()
    }

    /// Any frame of the stack, and the first to overflow it, is less than this far below the top.
    #[inline]
    pub(crate) fn reach(self) -> u32 {
        (self.bytes() + GUARD) as u32
    }

    pub(crate) fn of_reach(reach: u32) -> Self {
        Self::of_class(
            ((reach as usize).saturating_sub(GUARD) / Self::SMALLEST).trailing_zeros() as usize
        )
    }

    pub(super) fn slot_len(self) -> usize {
        GUARD + self.bytes().next_multiple_of(page_size()) + page_size()
    }

    /// The offset of the top of the `slot`th stack in a row of them.
    pub(super) fn top_of(self, slot: usize) -> usize {
        (slot + 1) * self.slot_len() - slot % COLOURS * CACHE_LINE
    }

    /// The addresses of the guard of the stack whose top is `top`, or a few words above it.
    pub(crate) fn guard_below(self, top: usize) -> Range<usize> {
        let start = top.next_multiple_of(page_size()).wrapping_sub(self.slot_len());
        start..start.wrapping_add(GUARD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_to_a_power_of_two() {
        assert_eq!(StackSize::DEFAULT.bytes(), 256 << 10);
        for (asked, given) in [(32 << 10, 32 << 10), (65_537, 128 << 10), (1 << 30, 1 << 30)] {
            assert_eq!(StackSize::at_least(asked).unwrap().bytes(), given);
        }
    }

    #[test]
    fn every_colour_leaves_the_full_size_above_the_guard() {
        for size in StackSize::all() {
            for slot in 0..64 {
                let guard = size.guard_below(size.top_of(slot));
                assert_eq!(guard.start, slot * size.slot_len());
                assert!(size.top_of(slot) - guard.end >= size.bytes());
            }
        }
    }
}
