//! Checks what a broker returns against what it was given.

use std::ops::Range;

use bit_set::BitSet;
use foldhash::HashMap;
use kerolox_wire::record::Record;

use crate::body::{Bodies, Stamp, hash};
use crate::{Kind, Target};

/// Something that a correct broker never does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("queue {queue} offset {offset} is damaged, or was not sent by loadgen")]
    Corrupt { queue: u32, offset: u64 },
    #[error("queue {queue} offset {offset} holds a message that was sent to another queue")]
    WrongQueue { queue: u32, offset: u64 },
    #[error("queue {queue} went on at offset {found} where {expected} was next")]
    NotDense { queue: u32, expected: u64, found: u64 },
    #[error("queue {queue} offset {offset} repeats an earlier message")]
    Repeated { queue: u32, offset: u64 },
    #[error("queue {queue} offset {offset} was returned, but does not match the filter")]
    Unwanted { queue: u32, offset: u64 },
    #[error("{count} messages are missing")]
    Missing { count: u64 },
    #[error("messages are not at the offsets that their acknowledgements gave")]
    Moved,
}

/// Some messages of one run, and where they are, in a bit each.
#[derive(Debug, Default)]
struct Placements {
    sequences: BitSet,
    /// A sum, so that the order of insertion does not matter.
    offsets_digest: u64,
}

impl Placements {
    /// Returns whether the message is new.
    fn insert(&mut self, sequence: u64, offset: u64) -> bool {
        self.offsets_digest = self.offsets_digest.wrapping_add(hash([sequence, offset]));
        self.sequences.insert(sequence as usize)
    }
}

/// What the broker acknowledged in one run.
#[derive(Debug)]
pub struct Receipt {
    pub(crate) run: u64,
    pub(crate) kind: Kind,
    /// The recall handles of a few delayed messages.
    pub(crate) recall_sample: Vec<String>,
    acknowledged: Placements,
    offsets: Vec<Range<u64>>,
}

impl Receipt {
    /// The acknowledgement of a held message does not say where it will be, so such a run is taken
    /// to have the topic to itself, and to follow what is there now.
    pub(crate) fn new(target: &Target, kind: Kind) -> anyhow::Result<Self> {
        let offsets = if kind.is_held() {
            target.offsets()?.iter().map(|held| held.end..held.end).collect()
        } else {
            (0..target.queues).map(|_| 0..0).collect()
        };
        let (recall_sample, acknowledged) = Default::default();
        Ok(Self { run: fastrand::u64(..), kind, recall_sample, acknowledged, offsets })
    }

    pub fn messages(&self) -> u64 {
        self.acknowledged.sequences.count() as u64
    }

    /// How many of the messages a filter selects.
    pub(crate) fn matches(&self) -> u64 {
        let matches =
            |&sequence: &usize| self.kind.matches(sequence as u64, self.offsets.len() as u32);
        self.acknowledged.sequences.iter().filter(matches).count() as u64
    }

    pub(crate) fn add(&mut self, sequence: u64, queue: u32, offset: u64) {
        self.acknowledged.insert(sequence, offset);
        let range = &mut self.offsets[queue as usize];
        let offset = if self.kind.is_held() { range.end } else { offset };
        let start = if range.is_empty() { offset } else { range.start.min(offset) };
        *range = start..range.end.max(offset + 1);
    }

    /// For each queue, the offsets from its first acknowledged message to its last.
    pub fn offsets(&self) -> &[Range<u64>] {
        &self.offsets
    }
}

pub(crate) struct Verifier<'a> {
    target: &'a Target,
    bodies: Bodies,
    seen_by_run: HashMap<u64, Placements>,
}

impl<'a> Verifier<'a> {
    pub fn new(target: &'a Target) -> Self {
        let mut bodies = Bodies::default();
        bodies.prepare(0);
        Self { target, bodies, seen_by_run: HashMap::default() }
    }

    /// Checks the record that came where `offset` of `queue` was expected.
    pub fn check(&mut self, queue: u32, offset: u64, record: &Record) -> Result<Stamp, Fault> {
        if record.queue_offset != offset {
            return Err(Fault::NotDense { queue, expected: offset, found: record.queue_offset });
        }
        let stamp = self.bodies.check(record.body).ok_or(Fault::Corrupt { queue, offset })?;
        let in_place = record.topic == self.target.topic.as_bytes()
            && record.queue_id == queue
            && stamp.queue(self.target.queues) == queue;
        if !in_place {
            return Err(Fault::WrongQueue { queue, offset });
        }
        let is_new = self.seen_by_run.entry(stamp.run).or_default().insert(stamp.sequence, offset);
        is_new.then_some(stamp).ok_or(Fault::Repeated { queue, offset })
    }

    /// Checks that all that was acknowledged has been seen.
    pub fn check_complete(mut self, receipt: &Receipt) -> Result<(), Fault> {
        let seen = self.seen_by_run.remove(&receipt.run).unwrap_or_default();
        let acknowledged = &receipt.acknowledged;
        let count = acknowledged.sequences.difference(&seen.sequences).count() as u64;
        if count > 0 {
            return Err(Fault::Missing { count });
        }
        // A refused send may have been stored all the same, and then the digests cannot agree.
        let comparable =
            !receipt.kind.is_held() && seen.sequences.is_subset(&acknowledged.sequences);
        if comparable && seen.offsets_digest != acknowledged.offsets_digest {
            return Err(Fault::Moved);
        }
        Ok(())
    }
}
