//! The messages of one log that are waiting for their time, in eight bytes each.
//!
//! Time is cut into slots of 65.5 s. A timer is its millisecond within the slot and its message
//! number, packed so that a slot gives them in order of time and then of arrival.
//!
//! A snapshot has only the set of numbers, which is small even for millions. Recovery works on that
//! set alone, and then fills the slots from the log's index.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashSet;
use kerolox_store::{Log, OpenError};
use roaring::RoaringTreemap;

const SLOT_BITS: u32 = 16;
const NUMBER_BITS: u32 = 48;
/// A crowded slot is kept in pieces, so that growing it never copies much.
const PIECE_TIMERS: usize = 32 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Timer {
    pub due_ms: u64,
    pub number: u64,
}

type Packed = Reverse<u64>;

#[derive(Default)]
struct Slot {
    open: BinaryHeap<Packed>,
    /// Each piece's first timer, and its others from last to first.
    pieces: BinaryHeap<(Packed, Vec<Packed>)>,
}

impl Slot {
    fn push(&mut self, timer: Packed) {
        self.open.push(timer);
        if self.open.len() == PIECE_TIMERS {
            let mut piece = std::mem::take(&mut self.open).into_vec();
            piece.sort_unstable();
            self.push_piece(piece);
        }
    }

    fn push_piece(&mut self, mut piece: Vec<Packed>) {
        self.pieces.extend(piece.pop().map(|first| (first, piece)));
    }

    fn first(&self) -> Option<Packed> {
        self.open.peek().copied().max(self.pieces.peek().map(|&(first, _)| first))
    }

    fn remove_first(&mut self) {
        if self.open.peek().copied() == self.first() {
            self.open.pop();
        } else if let Some((_, rest)) = self.pieces.pop() {
            self.push_piece(rest);
        }
    }
}

#[derive(Default)]
pub(super) struct Timers {
    /// Every timer whose end has not been written.
    numbers: RoaringTreemap,
    /// Those of them that are being delivered or recalled.
    taken: HashSet<u64>,
    /// A timer that was recalled stays here until its time.
    slots: BTreeMap<u64, Slot>,
}

impl Timers {
    pub fn add(&mut self, timer: Timer) {
        self.add_unscheduled(timer.number);
        schedule(&mut self.slots, timer);
    }

    /// For recovery, which ends with [`Timers::schedule_all`].
    pub fn add_unscheduled(&mut self, number: u64) {
        self.numbers.insert(number);
    }

    pub fn schedule_all<T>(&mut self, log: &Log<T>) -> Result<(), OpenError> {
        log.read_holds(self.numbers.iter(), |number, due_ms| {
            schedule(&mut self.slots, Timer { due_ms, number })
        })
    }

    pub fn numbers(&self) -> &RoaringTreemap {
        &self.numbers
    }

    pub fn contains(&self, number: u64) -> bool {
        self.numbers.contains(number)
    }

    pub fn take_due(&mut self, wall_ms: u64) -> Option<u64> {
        loop {
            let mut slot = self.slots.first_entry()?;
            let Some(Reverse(packed)) = slot.get().first() else {
                slot.remove();
                continue;
            };
            if slot.key() << SLOT_BITS | packed >> NUMBER_BITS > wall_ms {
                return None;
            }
            slot.get_mut().remove_first();
            let number = packed & ((1 << NUMBER_BITS) - 1);
            if self.take(number) {
                return Some(number);
            }
        }
    }

    /// Returns whether the timer was still waiting.
    pub fn take(&mut self, number: u64) -> bool {
        self.contains(number) && self.taken.insert(number)
    }

    pub fn retire(&mut self, number: u64) {
        self.taken.remove(&number);
        self.numbers.remove(number);
    }

    pub fn save(&self) -> Vec<u8> {
        let mut saved = Vec::with_capacity(self.numbers.serialized_size());
        self.numbers.serialize_into(&mut saved).expect("writing to a Vec cannot fail");
        saved
    }

    pub fn restore(saved: &[u8]) -> Option<Self> {
        Some(Self { numbers: RoaringTreemap::deserialize_from(saved).ok()?, ..Self::default() })
    }
}

fn schedule(slots: &mut BTreeMap<u64, Slot>, Timer { due_ms, number }: Timer) {
    slots.entry(due_ms >> SLOT_BITS).or_default().push(Reverse(due_ms << NUMBER_BITS | number));
}

#[test]
fn a_crowded_slot_keeps_its_order() {
    let (mut timers, mut random) = (Timers::default(), fastrand::Rng::with_seed(1));
    let mut all: Vec<_> = (0..100_000).map(|number| (random.u64(..70_000), number)).collect();
    all.iter().for_each(|&(due_ms, number)| timers.add(Timer { due_ms, number }));
    all.sort_unstable();
    assert!(
        std::iter::from_fn(|| timers.take_due(70_000))
            .eq(all.into_iter().map(|(_, number)| number))
    );
}
