//! The free stacks of one size.
//!
//! A free stack is *warm* if it still holds its memory and *cold* if not. The newest warm one is
//! used first. The oldest are cooled, and a chunk of only cold ones is unmapped, which frees its
//! page tables too.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::chunk::Chunk;
use super::size::StackSize;

/// How many stacks may be warm, however long it is until the next `trim`.
const MOST_WARM: usize = 16 * 1024;
/// How many stacks one `trim` cools: a fraction of a millisecond's work.
const TRIM_BATCH: usize = 256;

pub(super) struct Pool {
    /// The tops of the warm stacks, oldest first.
    warm: Vec<usize>,
    /// How many free stacks, warm or cold, no reservation has a claim to.
    unclaimed: usize,
    /// By start address.
    chunks: BTreeMap<usize, Chunk>,
    with_cold_slots: BTreeSet<usize>,
    unused: BTreeSet<usize>,
}

impl Pool {
    pub(super) const fn new() -> Self {
        Self {
            warm: Vec::new(),
            unclaimed: 0,
            chunks: BTreeMap::new(),
            with_cold_slots: BTreeSet::new(),
            unused: BTreeSet::new(),
        }
    }

    /// Claims some free stack, if there is one.
    #[inline]
    pub(super) fn try_reserve(&mut self) -> bool {
        self.unclaimed.checked_sub(1).inspect(|&left| self.unclaimed = left).is_some()
    }

    #[inline]
    pub(super) fn unreserve(&mut self) {
        self.unclaimed += 1;
    }

    pub(super) fn grow(&mut self, size: StackSize) -> io::Result<()> {
        let chunk = Chunk::new(size)?;
        self.unclaimed += chunk.slots();
        self.with_cold_slots.insert(chunk.start());
        self.unused.insert(chunk.start());
        self.chunks.insert(chunk.start(), chunk);
        Ok(())
    }

    /// Exchanges a claim for the top of a stack. After an error the claim stands.
    #[inline]
    pub(super) fn take(&mut self) -> io::Result<usize> {
        self.warm.pop().map_or_else(|| self.take_cold(), Ok)
    }

    #[inline]
    pub(super) fn give_back(&mut self, top: usize) {
        self.warm.push(top);
        self.unclaimed += 1;
        if self.warm.len() > MOST_WARM {
            self.trim(TRIM_BATCH);
        }
    }

    /// Whether `trim` would give anything back.
    pub(super) fn has_surplus(&self, keep: usize) -> bool {
        self.warm.len() > keep || self.spare_chunk(keep).is_some()
    }

    /// Gives back a batch of what the pool holds beyond `keep` free stacks.
    #[cold]
    pub(super) fn trim(&mut self, keep: usize) {
        let count = self.warm.len().saturating_sub(keep).min(TRIM_BATCH);
        let mut tops: Vec<usize> = self.warm.drain(..count).collect();
        tops.sort_unstable();
        while let Some(&highest) = tops.last() {
            let (&start, chunk) =
                self.chunks.range_mut(..highest).next_back().expect("a stack lies in a chunk");
            let first = tops.partition_point(|&top| top <= start);
            chunk.give_back(&tops[first..]);
            tops.truncate(first);
            self.with_cold_slots.insert(start);
            if chunk.is_unused() {
                self.unused.insert(start);
            }
        }
        for _ in 0..TRIM_BATCH {
            let Some(chunk) = self.spare_chunk(keep) else { break };
            let start = chunk.start();
            self.unclaimed -= chunk.slots();
            self.with_cold_slots.remove(&start);
            self.unused.remove(&start);
            self.chunks.remove(&start);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// An unused chunk without which every claim, and `keep` more, can still be met.
    fn spare_chunk(&self, keep: usize) -> Option<&Chunk> {
        let chunk = &self.chunks[self.unused.first()?];
        (self.unclaimed >= chunk.slots() + keep).then_some(chunk)
    }

    #[cold]
    fn take_cold(&mut self) -> io::Result<usize> {
        // Always from the same end, so that chunks at the other end drain.
        let start = *self.with_cold_slots.last().expect("every claim has a free stack");
        let chunk = self.chunks.get_mut(&start).expect("listed chunks exist");
        let top = chunk.take()?;
        self.unused.remove(&start);
        if !chunk.has_cold_slot() {
            self.with_cold_slots.remove(&start);
        }
        Ok(top)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_use_meets_every_claim_and_ends_empty() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut pool, mut claims, mut taken) = (Pool::new(), 0, Vec::new());
            for _ in 0..200 {
                let action = rng.u8(..5);
                for _ in 0..rng.usize(..100) {
                    match action {
                        0 | 1 if pool.try_reserve() => claims += 1,
                        0 | 1 => pool.grow(StackSize::DEFAULT).unwrap(),
                        2 if claims > 0 => {
                            let top = pool.take().unwrap();
                            assert!(!taken.contains(&top), "seed {seed}: a stack has two users");
                            taken.push(top);
                            claims -= 1;
                        }
                        3 if !taken.is_empty() => {
                            pool.give_back(taken.swap_remove(rng.usize(..taken.len())));
                        }
                        4 => pool.trim(rng.usize(..64)),
                        _ => {}
                    }
                }
            }
            taken.into_iter().for_each(|top| pool.give_back(top));
            (0..claims).for_each(|_| pool.unreserve());
            while pool.has_surplus(0) {
                pool.trim(0);
            }
            assert!(pool.is_empty() && pool.unclaimed == 0, "seed {seed}");
        }
    }
}
