//! One message's place in the log.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::slot::{self, SLOT_BYTES};
use crate::block::{RUN_HEADER_BYTES, Run};
use crate::files::Files;
use crate::keys::Key;
use crate::{Description, Formats, QueueId, ReadError};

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

    #[inline]
    pub fn encode(self, queue: QueueId, offset: u64) -> [u8; SLOT_BYTES] {
        slot::encode(
            u128::from(self.packed) << 64 | u128::from(self.run_position),
            address(queue, offset),
        )
    }

    /// The entries for offsets whose slots are consecutive from `at`.
    pub fn read(
        files: &Files,
        at: u64,
        queue: QueueId,
        offsets: Range<u64>,
    ) -> Result<impl Iterator<Item = Self> + use<>, ReadError> {
        let values = slot::read(files, at, offsets.map(|offset| address(queue, offset)))?;
        Ok(values
            .into_iter()
            .map(|value| Self { run_position: value as u64, packed: (value >> 64) as u64 }))
    }
}

#[inline]
fn address(queue: QueueId, offset: u64) -> u64 {
    queue.0.rotate_left(40) ^ offset
}

#[inline]
pub fn tag_hash(tag: &[u8]) -> u32 {
    (xxh3_64(tag) & LOW_24) as u32
}

/// An entry for each message of a run, or `None` if its records cannot be understood. `on_key` is
/// given their keys.
pub fn entries_of(run: &Run, formats: Formats, mut on_key: impl FnMut(Key)) -> Option<Vec<Entry>> {
    let (format, header) = (formats.get(run.format())?, run.header);
    let (mut entries, mut at) = (Vec::with_capacity(header.messages.get() as usize), 0);
    while at < run.records.len() {
        let record = format.describe(&run.records[at..])?;
        if header.hold().is_none() {
            let number = header.first_number.get() + entries.len() as u64;
            Key::all_of(&record, number, header.stored_ms.get()).for_each(&mut on_key);
        }
        let entry = Entry::new(run.position, RUN_HEADER_BYTES + at, &record);
        entries.extend(std::iter::repeat_n(entry, record.messages as usize));
        at += record.length;
    }
    (entries.len() == header.messages.get() as usize).then_some(entries)
}
