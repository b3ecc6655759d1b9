//! One message's place in the log.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::slot::{self, SLOT_BYTES};
use crate::block::{RUN_HEADER_BYTES, Run};
use crate::files::Files;
use crate::keys::Key;
use crate::{Description, FormatId, Formats, QueueId, ReadError};

const LOW_24: u64 = (1 << 24) - 1;

/// Every message of a record that holds several has the same entry.
///
/// From the top: 16 bits of distance from the run's start, 24 of tag hash, 6 spare, a flag for a bundle,
/// one for a hold, 24 of length and 56 of the run's position. It is the run's, because a reader must verify the run first.
/// A held record's run is its own and no filter looks at it, so the top 47 bits are
/// those at the bottom of the owner's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry(u128);

const LENGTH_SHIFT: u32 = 56;
const HELD: u128 = 1 << 80;
const BUNDLE: u128 = 1 << 81;
const VALUE_SHIFT: u32 = 81;
const TAG_SHIFT: u32 = 88;
const DISTANCE_SHIFT: u32 = 112;

impl Entry {
    #[inline]
    pub fn new(
        run_position: u64,
        distance: usize,
        (record, format): (&Description, FormatId),
        hold: Option<u64>,
    ) -> Self {
        let top = match hold {
            None if format.is_bundled() => (distance as u128) << DISTANCE_SHIFT | BUNDLE,
            None => {
                (distance as u128) << DISTANCE_SHIFT | u128::from(tag_hash(record.tag)) << TAG_SHIFT
            }
            Some(value) => u128::from(value) << VALUE_SHIFT | HELD,
        };
        Self(top | (record.length as u128) << LENGTH_SHIFT | u128::from(run_position))
    }

    /// For an offset whose message was lost to damage. It expires as a run at `position` would.
    pub fn lost(position: u64) -> Self {
        Self(position.into())
    }

    /// For an offset whose run compaction has counted out.
    pub const GONE: Self = Self(0);

    /// Its messages' tags are not known.
    #[inline]
    pub fn is_bundle(self) -> bool {
        self.0 & (BUNDLE | HELD) == BUNDLE
    }

    pub fn is_lost(self) -> bool {
        self.length() == 0
    }

    pub fn run_position(self) -> u64 {
        self.0 as u64 & ((1 << LENGTH_SHIFT) - 1)
    }

    pub fn position(self) -> u64 {
        self.run_position() + self.distance() as u64
    }

    /// From the start of the run.
    pub fn distance(self) -> usize {
        if self.0 & HELD == 0 { (self.0 >> DISTANCE_SHIFT) as usize } else { RUN_HEADER_BYTES }
    }

    pub fn length(self) -> usize {
        ((self.0 >> LENGTH_SHIFT) as u64 & LOW_24) as usize
    }

    pub fn tag_hash(self) -> u32 {
        ((self.0 >> TAG_SHIFT) as u64 & LOW_24) as u32
    }

    pub fn hold(self) -> Option<u64> {
        (self.0 & HELD != 0).then_some((self.0 >> VALUE_SHIFT) as u64)
    }

    #[inline]
    pub fn encode(self, queue: QueueId, offset: u64) -> [u8; SLOT_BYTES] {
        slot::encode(self.0, address(queue, offset))
    }

    /// The entries for offsets whose slots are consecutive from `at`.
    pub fn read(
        files: &Files,
        at: u64,
        queue: QueueId,
        offsets: Range<u64>,
    ) -> Result<impl Iterator<Item = Self> + use<>, ReadError> {
        let values = slot::read(&*files.index, at, offsets.map(|offset| address(queue, offset)))?;
        Ok(values.into_iter().map(Self))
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
    let (mut entries, mut at) =
        (Vec::with_capacity(run.records.len().min(header.messages.get() as usize)), 0);
    while at < run.records.len() {
        let record = format.describe(&run.records[at..])?;
        let number = header.first_number.get().checked_add(entries.len() as u64)?;
        if entries.len() + record.messages as usize > header.messages.get() as usize {
            return None;
        }
        Key::all_of(&record, number, header.stored_ms.get(), header.hold().is_some())
            .for_each(&mut on_key);
        let entry =
            Entry::new(run.position, RUN_HEADER_BYTES + at, (&record, run.format()), header.hold());
        entries.extend(std::iter::repeat_n(entry, record.messages as usize));
        at += record.length;
    }
    (entries.len() == header.messages.get() as usize).then_some(entries)
}
