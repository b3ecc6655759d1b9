//! One message's place in the log.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::block::{RUN_HEADER_BYTES, Run};
use crate::{Description, Formats, QueueId};

pub const ENTRY_BYTES: usize = 20;
const LOW_24: u64 = (1 << 24) - 1;

/// Every message of a record that holds several has the same entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// The run, and not the record, because a reader must verify the run first.
    pub run_position: u64,
    /// From the top: 16 bits of distance from the run's start, 24 of length, 24 of tag hash.
    packed: u64,
}

impl Entry {
    #[inline]
    pub fn new(run_position: u64, distance: usize, record: &Description) -> Self {
        let place = (distance as u64) << 48 | (record.length as u64) << 24;
        Self { run_position, packed: place | u64::from(tag_hash(record.tag)) }
    }

    pub fn position(self) -> u64 {
        self.run_position + (self.packed >> 48)
    }

    pub fn length(self) -> usize {
        (self.packed >> 24 & LOW_24) as usize
    }

    pub fn tag_hash(self) -> u32 {
        (self.packed & LOW_24) as u32
    }

    /// The check covers the entry's queue and offset too, so it catches a stale or misplaced entry
    /// as well as a damaged one. Without it, a flipped bit in a tag would skip a message unseen.
    #[inline]
    pub fn encode(self, queue: QueueId, offset: u64) -> [u8; ENTRY_BYTES] {
        let words = (u128::from(self.packed) << 64 | u128::from(self.run_position)).to_le_bytes();
        let check = xxh3_64_with_seed(&words, queue.0.rotate_left(40) ^ offset) as u32;
        let mut bytes = [0; ENTRY_BYTES];
        bytes[..16].copy_from_slice(&words);
        bytes[16..].copy_from_slice(&check.to_le_bytes());
        bytes
    }

    #[inline]
    pub fn decode(bytes: &[u8; ENTRY_BYTES], queue: QueueId, offset: u64) -> Option<Self> {
        let words = u128::from_le_bytes(*bytes.first_chunk()?);
        let entry = Self { run_position: words as u64, packed: (words >> 64) as u64 };
        (entry.length() > 0 && entry.encode(queue, offset) == *bytes).then_some(entry)
    }
}

#[inline]
pub fn tag_hash(tag: &[u8]) -> u32 {
    (xxh3_64(tag) & LOW_24) as u32
}

/// An entry for each message of a run, or `None` if its records cannot be understood.
pub fn entries_of(run: &Run, formats: Formats) -> Option<Vec<Entry>> {
    let format = formats.get(run.format())?;
    let messages = run.header.messages.get() as usize;
    let (mut entries, mut at) = (Vec::with_capacity(messages), 0);
    while at < run.records.len() {
        let record = format.describe(&run.records[at..])?;
        let entry = Entry::new(run.position, RUN_HEADER_BYTES + at, &record);
        entries.extend(std::iter::repeat_n(entry, record.messages as usize));
        at += record.length;
    }
    (entries.len() == messages).then_some(entries)
}
