//! A hierarchical time wheel. Time is an integer count of ticks; the wheel reads no clock.
//!
//! Write a deadline in base 64. An entry lives on the level of the highest digit in which its
//! deadline differs from `now`, in the slot which that digit names. When `now` reaches the start
//! of a slot, its entries either are due or move to a lower level. So an entry's place always
//! follows from its deadline and `now`, and every entry of a level is due before any of the next.

use slab::Slab;

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;

/// Names an entry from its insertion until it is removed or expires.
pub(super) type Key = u32;

struct Entry<T> {
    deadline: u64,
    /// Neighbours in the slot's circular list.
    previous: Key,
    next: Key,
    value: T,
}

#[derive(Clone)]
struct Level {
    /// A bit for each slot that has entries.
    occupied: u64,
    /// The oldest entry of each occupied slot.
    heads: [Key; SLOTS],
}

#[derive(Clone, Copy)]
struct Place {
    level: usize,
    slot: usize,
}

pub(super) struct Wheel<T> {
    now: u64,
    entries: Slab<Entry<T>>,
    /// Grows to the eleven levels that cover a `u64`, as far as deadlines need them.
    levels: Vec<Level>,
}

impl<T> Wheel<T> {
    pub(super) const fn new() -> Self {
        Self { now: 0, entries: Slab::new(), levels: Vec::new() }
    }

    /// Adds an entry. One whose deadline has passed expires at the next `pop_expired`.
    #[inline]
    pub(super) fn insert(&mut self, deadline: u64, value: T) -> Key {
        let key = Key::try_from(self.entries.vacant_key()).expect("at most 2^32 timers");
        let deadline = deadline.max(self.now);
        self.entries.insert(Entry { deadline, previous: key, next: key, value });
        self.link(key, deadline);
        key
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key) -> T {
        let Entry { deadline, previous, next, value } = self.entries.remove(key as usize);
        let Place { level, slot } = self.place_of(deadline);
        let level = &mut self.levels[level];
        if next == key {
            level.occupied &= !(1 << slot);
        } else {
            if level.heads[slot] == key {
                level.heads[slot] = next;
            }
            self.entries[previous as usize].next = next;
            self.entries[next as usize].previous = previous;
        }
        value
    }

    /// The tick at which the wheel next has work. No entry is due before it.
    pub(super) fn next_tick(&self) -> Option<u64> {
        self.first_occupied().map(|place| self.start_of(place))
    }

    /// Advances towards `now` and returns the next entry due by then: earlier deadlines first, and
    /// equal ones in the order they were inserted. Idle stretches of any length cost nothing.
    pub(super) fn pop_expired(&mut self, now: u64) -> Option<T> {
        while let Some(place) = self.first_occupied()
            && self.start_of(place) <= now
        {
            self.now = self.start_of(place);
            if place.level == 0 {
                return Some(self.remove(self.levels[0].heads[place.slot]));
            }
            self.move_down(place);
        }
        self.now = self.now.max(now);
        None
    }

    /// Frees the room that a burst of entries left behind.
    pub(super) fn shrink(&mut self) {
        if self.entries.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to_fit();
        }
    }

    #[inline]
    fn place_of(&self, deadline: u64) -> Place {
        let level = ((deadline ^ self.now) | 1).ilog2() / DIGIT_BITS;
        Place { level: level as usize, slot: (deadline >> (level * DIGIT_BITS)) as usize % SLOTS }
    }

    fn start_of(&self, place: Place) -> u64 {
        let shift = place.level as u32 * DIGIT_BITS;
        let higher_digits = self.now >> shift & !(SLOTS as u64 - 1);
        (higher_digits | place.slot as u64) << shift
    }

    fn first_occupied(&self) -> Option<Place> {
        let level = self.levels.iter().position(|level| level.occupied != 0)?;
        Some(Place { level, slot: self.levels[level].occupied.trailing_zeros() as usize })
    }

    /// Appends `key`, which must be a list of its own, to the slot for `deadline`.
    #[inline]
    fn link(&mut self, key: Key, deadline: u64) {
        let Place { level, slot } = self.place_of(deadline);
        if level >= self.levels.len() {
            self.levels.resize(level + 1, Level { occupied: 0, heads: [0; SLOTS] });
        }
        let level = &mut self.levels[level];
        if level.occupied & 1 << slot == 0 {
            level.occupied |= 1 << slot;
            level.heads[slot] = key;
            return;
        }
        let head = level.heads[slot];
        let tail = std::mem::replace(&mut self.entries[head as usize].previous, key);
        self.entries[tail as usize].next = key;
        let entry = &mut self.entries[key as usize];
        (entry.previous, entry.next) = (tail, head);
    }

    /// Spreads the entries of the slot that starts at `self.now` over the levels below.
    fn move_down(&mut self, Place { level, slot }: Place) {
        self.levels[level].occupied &= !(1 << slot);
        let head = self.levels[level].heads[slot];
        let mut key = head;
        loop {
            let entry = &mut self.entries[key as usize];
            let (next, deadline) = (entry.next, entry.deadline);
            (entry.previous, entry.next) = (key, key);
            self.link(key, deadline);
            if next == head {
                return;
            }
            key = next;
        }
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
                        wheel.shrink();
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
    fn a_stall_of_minutes_expires_what_is_due_and_nothing_else() {
        let mut wheel = Wheel::new();
        for deadline in [600_001, 59_999, 600_000, 1, 120_000] {
            wheel.insert(deadline, deadline);
        }
        assert_eq!(expire(&mut wheel, 600_000), [1, 59_999, 120_000, 600_000]);
        assert_eq!(expire(&mut wheel, 600_001), [600_001]);
    }
}
