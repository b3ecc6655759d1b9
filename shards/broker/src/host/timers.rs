//! The messages of one log that are waiting for their time, in eight bytes each.
//!
//! Time is cut into slots of 65.5 s. A timer is its millisecond within the slot and its message
//! number, packed so that a slot's heap gives them in order of time and then of arrival.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::{HashMap, HashSet};
use rkyv::{Archive, Deserialize, Serialize};

const SLOT_BITS: u32 = 16;
const NUMBER_BITS: u32 = 48;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Timer {
    pub due_ms: u64,
    pub number: u64,
}

impl Timer {
    fn pack(self) -> (u64, Reverse<u64>) {
        (self.due_ms >> SLOT_BITS, Reverse(self.due_ms << NUMBER_BITS | self.number))
    }

    fn unpack(slot: u64, Reverse(packed): Reverse<u64>) -> Self {
        Self {
            due_ms: slot << SLOT_BITS | packed >> NUMBER_BITS,
            number: packed & ((1 << NUMBER_BITS) - 1),
        }
    }
}

#[derive(Default)]
pub(super) struct Timers {
    slots: BTreeMap<u64, BinaryHeap<Reverse<u64>>>,
    /// Numbers that are still in a slot but no longer wait. They leave it on reaching the front.
    skipped: HashSet<u64>,
    /// By number, those being delivered or recalled. Until that is written, they still count.
    taken: HashMap<u64, u64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct SavedTimers(Vec<(u64, Vec<u64>)>);

impl Timers {
    pub fn add(&mut self, timer: Timer) {
        let (slot, packed) = timer.pack();
        self.slots.entry(slot).or_default().push(packed);
    }

    pub fn take_due(&mut self, wall_ms: u64) -> Option<Timer> {
        let timer = self.first().filter(|timer| timer.due_ms <= wall_ms)?;
        self.remove_first();
        self.drop_skipped();
        self.taken.insert(timer.number, timer.due_ms);
        Some(timer)
    }

    /// Takes a timer out of its turn, if it is still waiting.
    pub fn take(&mut self, timer: Timer) -> bool {
        let (slot, packed) = timer.pack();
        let listed = self.slots.get(&slot).is_some_and(|heap| heap.as_slice().contains(&packed));
        let waiting = listed && self.skipped.insert(timer.number);
        if waiting {
            self.drop_skipped();
            self.taken.insert(timer.number, timer.due_ms);
        }
        waiting
    }

    /// Its end has been written. In recovery, it was never taken.
    pub fn retire(&mut self, number: u64) {
        if self.taken.remove(&number).is_none() {
            self.skipped.insert(number);
            self.drop_skipped();
        }
    }

    pub fn save(&self) -> SavedTimers {
        let waiting = |(&slot, heap): (_, &BinaryHeap<_>)| {
            let timers = heap
                .iter()
                .filter(|&&packed| !self.skipped.contains(&Timer::unpack(slot, packed).number));
            (slot, timers.map(|packed| packed.0).collect())
        };
        let taken = self.taken.iter().map(|(&number, &due_ms)| Timer { due_ms, number }.pack());
        SavedTimers(
            self.slots
                .iter()
                .map(waiting)
                .chain(taken.map(|(slot, packed)| (slot, vec![packed.0])))
                .collect(),
        )
    }

    pub fn restore(saved: SavedTimers) -> Self {
        let mut timers = Self::default();
        for (slot, packed) in saved.0.into_iter().filter(|(_, packed)| !packed.is_empty()) {
            timers
                .slots
                .entry(slot)
                .or_default()
                .append(&mut packed.into_iter().map(Reverse).collect());
        }
        timers
    }

    fn first(&self) -> Option<Timer> {
        let (&slot, heap) = self.slots.first_key_value()?;
        Some(Timer::unpack(slot, *heap.peek()?))
    }

    fn remove_first(&mut self) {
        if let Some(mut slot) = self.slots.first_entry() {
            slot.get_mut().pop();
            if slot.get().is_empty() {
                slot.remove();
            }
        }
    }

    fn drop_skipped(&mut self) {
        while self.first().is_some_and(|timer| self.skipped.remove(&timer.number)) {
            self.remove_first();
        }
    }
}
