//! A hierarchical time wheel. Time is an integer count of ticks; the wheel reads no clock.
//!
//! Write a deadline in base 64. An entry lives on the level of the highest digit in which its
//! deadline differs from `now`, in the slot which that digit names. When `now` reaches the start
//! of a slot, its entries either are due or move to a lower level. So an entry's place always
//! follows from its deadline and `now`, and every entry of a level is due before any of the next.
//!
//! Each slot is a circular list through one vector. The first entries are the lists' heads, which
//! hold no value, so that the key of a head is the number of its slot: `level * 64 + digit`. (A
//! `Slab` checks each neighbour for vacancy and copies each entry, and was 15% slower.)

use std::mem::{self, ManuallyDrop};

const DIGIT_BITS: u32 = 6;
const SLOTS_PER_LEVEL: usize = 1 << DIGIT_BITS;
/// Eleven, which cover every `u64`.
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
const HEADS: usize = LEVELS * SLOTS_PER_LEVEL;

/// Names an entry from its insertion until it is removed, expires or is given another.
pub(super) type Key = u32;

/// The key of a head, which is never vacant.
const NO_VACANCY: Key = 0;

struct Entry<T> {
    deadline: u64,
    previous: Key,
    next: Key,
    value: Option<T>,
}

impl<T> Entry<T> {
    const fn alone(key: Key) -> Self {
        Self { deadline: 0, previous: key, next: key, value: None }
    }
}

#[derive(Clone, Copy)]
struct Slot(Key);

impl Slot {
    fn new(level: u32, digit: u32) -> Self {
        Self(level << DIGIT_BITS | digit)
    }

    fn level(self) -> usize {
        self.0 as usize / SLOTS_PER_LEVEL
    }

    fn digit(self) -> u64 {
        u64::from(self.0) % SLOTS_PER_LEVEL as u64
    }
}

pub(super) struct Wheel<T> {
    now: u64,
    entries: Vec<Entry<T>>,
    /// How many have a value.
    len: usize,
    /// The first vacant entry, whose `next` is the second, or `NO_VACANCY`.
    vacant: Key,
    /// A bit for each slot that has entries.
    occupied: [u64; LEVELS],
}

impl<T> Wheel<T> {
    pub(super) const fn new() -> Self {
        Self { now: 0, entries: Vec::new(), len: 0, vacant: NO_VACANCY, occupied: [0; LEVELS] }
    }

    /// Adds an entry. One whose deadline has passed expires at the next `pop_expired`.
    #[inline]
    pub(super) fn insert(&mut self, deadline: u64, value: T) -> Key {
        if self.vacant == NO_VACANCY {
            self.add_vacancy();
        }
        let (key, deadline) = (self.vacant, deadline.max(self.now));
        let (previous, next) = self.link(key, deadline);
        let entry = Entry { deadline, previous, next, value: Some(value) };
        // A vacant entry has nothing to drop.
        self.vacant = ManuallyDrop::new(mem::replace(self.entry(key), entry)).next;
        self.len += 1;
        key
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key) -> T {
        self.len -= 1;
        let vacant = mem::replace(&mut self.vacant, key);
        let entry = self.entry(key);
        let value = entry.value.take().expect("the key names an entry");
        let (previous, next) = (entry.previous, mem::replace(&mut entry.next, vacant));
        self.entry(previous).next = next;
        self.entry(next).previous = previous;
        if previous == next {
            self.mark_empty(Slot(next));
        }
        value
    }

    /// The tick at which the wheel next has work. No entry is due before it.
    pub(super) fn next_tick(&self) -> Option<u64> {
        self.first_occupied().map(|slot| self.start_of(slot))
    }

    /// Advances towards `now` and returns the next entry due by then: earlier deadlines first, and
    /// equal ones in the order they were inserted. Idle stretches of any length cost nothing.
    pub(super) fn pop_expired(&mut self, now: u64) -> Option<T> {
        while let Some(slot) = self.first_occupied()
            && self.start_of(slot) <= now
        {
            self.now = self.start_of(slot);
            if slot.level() == 0 {
                let oldest = self.entry(slot.0).next;
                return Some(self.remove(oldest));
            }
            self.move_down(slot);
        }
        self.now = self.now.max(now);
        None
    }

    /// Whether a burst of entries has come and gone.
    pub(super) fn has_surplus(&self) -> bool {
        self.entries.len() > 4 * self.len.max(HEADS)
    }

    /// Frees the room of vacant entries. That gives each value a new key, which goes to `rekey`.
    pub(super) fn compact(&mut self, mut rekey: impl FnMut(&T, Key)) {
        let mut old = mem::replace(self, Self { now: self.now, ..Self::new() });
        while let Some(slot) = old.first_occupied() {
            let oldest = old.entry(slot.0).next;
            let key = self.insert(old.entry(oldest).deadline, old.remove(oldest));
            self.entry(key).value.iter().for_each(|value| rekey(value, key));
        }
    }

    #[inline(always)]
    fn entry(&mut self, key: Key) -> &mut Entry<T> {
        &mut self.entries[key as usize]
    }

    #[inline]
    fn slot_of(&self, deadline: u64) -> Slot {
        let level = ((deadline ^ self.now) | 1).ilog2() / DIGIT_BITS;
        Slot::new(level, (deadline >> (level * DIGIT_BITS)) as u32 % SLOTS_PER_LEVEL as u32)
    }

    fn start_of(&self, slot: Slot) -> u64 {
        let shift = slot.level() as u32 * DIGIT_BITS;
        let higher_digits = self.now >> shift & !(SLOTS_PER_LEVEL as u64 - 1);
        (higher_digits | slot.digit()) << shift
    }

    fn first_occupied(&self) -> Option<Slot> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some(Slot::new(level as u32, self.occupied[level].trailing_zeros()))
    }

    #[inline]
    fn mark_empty(&mut self, slot: Slot) {
        self.occupied[slot.level()] &= !(1 << slot.digit());
    }

    /// Appends `key` to the slot for `deadline`, and returns the neighbours to store in its entry.
    #[inline(always)]
    fn link(&mut self, key: Key, deadline: u64) -> (Key, Key) {
        let slot = self.slot_of(deadline);
        self.occupied[slot.level()] |= 1 << slot.digit();
        let tail = mem::replace(&mut self.entry(slot.0).previous, key);
        self.entry(tail).next = key;
        (tail, slot.0)
    }

    /// Spreads the entries of the slot that starts at `self.now` over the levels below.
    fn move_down(&mut self, slot: Slot) {
        self.mark_empty(slot);
        let mut key = mem::replace(self.entry(slot.0), Entry::alone(slot.0)).next;
        while key != slot.0 {
            let deadline = self.entry(key).deadline;
            let neighbours = self.link(key, deadline);
            let entry = self.entry(key);
            key = entry.next;
            (entry.previous, entry.next) = neighbours;
        }
    }

    #[cold]
    fn add_vacancy(&mut self) {
        let heads = self.entries.len()..HEADS;
        self.entries.extend(heads.map(|key| Entry::alone(key as Key)));
        self.vacant = Key::try_from(self.entries.len()).expect("at most 2^32 timers");
        self.entries.push(Entry::alone(NO_VACANCY));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::iter;

    use super::*;

    fn expire<T>(wheel: &mut Wheel<T>, now: u64) -> Vec<T> {
        iter::from_fn(|| wheel.pop_expired(now)).collect()
    }

    /// Spans of every magnitude up to `bits`, and often a neighbour of a level's boundary.
    fn span(rng: &mut fastrand::Rng, bits: u32) -> u64 {
        let magnitude = 1 << rng.u32(..bits);
        if rng.bool() { rng.u64(..magnitude) } else { magnitude - 1 + rng.u64(..3) }
    }

    #[test]
    fn agrees_with_a_sorted_map() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let bits = [4, 8, 14, 26, 64][seed as usize % 5];
            let (mut wheel, mut now) = (Wheel::new(), 0_u64);
            let mut model: BTreeMap<(u64, u32), Key> = BTreeMap::new();
            for id in 0..1000 {
                match rng.u8(..10) {
                    0..5 => {
                        let deadline = now.saturating_sub(2).saturating_add(span(&mut rng, bits));
                        model.insert((deadline.max(now), id), wheel.insert(deadline, id));
                    }
                    5..7 if !model.is_empty() => {
                        let entry = *model.keys().nth(rng.usize(..model.len())).unwrap();
                        assert_eq!(wheel.remove(model.remove(&entry).unwrap()), entry.1);
                        if id % 50 == 0 {
                            wheel.compact(|&id, new| {
                                *model.iter_mut().find(|(entry, _)| entry.1 == id).unwrap().1 = new;
                            });
                        }
                    }
                    _ => {
                        now = now.saturating_add(span(&mut rng, bits - 2));
                        let due = model.extract_if(..=(now, u32::MAX), |_, _| true);
                        let due: Vec<u32> = due.map(|((_, id), _)| id).collect();
                        assert_eq!(expire(&mut wheel, now), due, "seed {seed}, at {now}");
                    }
                }
                match (wheel.next_tick(), model.first_key_value()) {
                    (Some(tick), Some((&(first, _), _))) => assert!((now..=first).contains(&tick)),
                    (tick, first) => assert_eq!((tick, first), (None, None), "seed {seed}"),
                }
            }
        }
    }

    #[test]
    fn following_next_tick_reaches_any_deadline_in_a_step_per_level() {
        for deadline in [1, 63, 64, 65, 4095, 4096, 60_001, 1 << 60, u64::MAX] {
            let mut wheel = Wheel::new();
            wheel.insert(deadline, ());
            let fired = (0..11).find_map(|_| {
                let tick = wheel.next_tick().unwrap();
                wheel.pop_expired(tick).map(|()| tick)
            });
            assert_eq!(fired, Some(deadline));
        }
    }

    #[test]
    fn compacting_after_a_burst_keeps_the_survivors_wherever_they_are() {
        let mut wheel = Wheel::new();
        let keys: Vec<Key> = (0..10_000).map(|deadline| wheel.insert(deadline, deadline)).collect();
        for (deadline, key) in keys.into_iter().enumerate() {
            if ![3, 7, 9999].contains(&deadline) {
                wheel.remove(key);
            }
        }
        assert!(wheel.has_surplus());
        let mut keys = Vec::new();
        wheel.compact(|_, key| keys.push(key));
        assert_eq!((wheel.has_surplus(), wheel.entries.len()), (false, HEADS + 3));
        assert_eq!(wheel.remove(keys[1]), 7);
        assert_eq!(expire(&mut wheel, 10_000), [3, 9999]);
    }

    #[test]
    fn a_stall_of_minutes_expires_what_is_due_and_nothing_else() {
        let mut wheel = Wheel::new();
        for deadline in [600_001, 59_999, 600_000, 1, 120_000] {
            wheel.insert(deadline, deadline);
        }
        assert_eq!(expire(&mut wheel, 600_000), [1, 59_999, 120_000, 600_000]);
        assert_eq!(expire(&mut wheel, 600_001), [600_001]);
    }
}
