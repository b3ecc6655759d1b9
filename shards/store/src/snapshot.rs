//! The two records that keep recovery short.
//!
//! A [`Snapshot`] is in the log, and sums up everything before it. The [`Checkpoint`] is a file
//! beside the log that says where the last snapshot is and that the index is synced up to there. It
//! is derived: without it, recovery finds the snapshot and builds the index again.

use std::io;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use crate::block::Run;
use crate::files::{CHECKPOINT, Home};
use crate::keys::Table;
use crate::lore::Lore;
use crate::replication::Epochs;
use crate::retention::{Ages, Usage};
use crate::{FormatId, QueueId, codec};

/// Of a log's messages, and so of anything that it counts. With less, no sum or product of them overflows.
pub const MAX_COUNT: u64 = 1 << 48;

#[derive(Default, Archive, Serialize, Deserialize)]
pub struct Snapshot {
    pub queues: Vec<(QueueId, QueueSummary)>,
    pub lore: Vec<(QueueId, Lore)>,
    pub usage: Usage,
    pub ages: Ages,
    pub epochs: Epochs,
    /// The log's clock, and the checksum of the block before. A slave's snapshot has no block to give them.
    pub uptime_ms: u64,
    pub previous_checksum: u32,
    /// The owner's state, as its notes so far leave it.
    pub state: Vec<u8>,
}

impl Snapshot {
    pub fn of(run: &Run) -> Option<Self> {
        (run.format() == FormatId::SNAPSHOT).then(|| Self::decode(run.records))?
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let snapshot: Self = codec::decode(bytes)?;
        let is_sound =
            |(_, queue): &(_, QueueSummary)| queue.start <= queue.end && queue.end < MAX_COUNT;
        let is_in_order = |(_, lore): &(_, Lore)| {
            let bounds =
                lore.compacted.superseded.gone.from(0).iter().flat_map(|it| [it.start, it.end]);
            bounds.is_sorted_by(|before, after| before < after)
        };
        (snapshot.queues.iter().all(is_sound) && snapshot.lore.iter().all(is_in_order))
            .then_some(snapshot)
    }
}

#[derive(Debug, Clone, Copy, Default, Archive, Serialize, Deserialize)]
pub struct QueueSummary {
    /// The offsets before this have expired. It is always the first of a run.
    pub start: u64,
    /// The offset that the next message gets.
    pub end: u64,
    /// Of the records between the two.
    pub bytes: u64,
    pub first_stored_ms: u64,
    pub last_stored_ms: u64,
    /// Of the stretch that [`Lore::births`] does not have yet.
    pub latest_born_ms: i64,
    pub stretch_bytes: u64,
}

/// The number and the file offset of each of a queue's extents.
pub type ExtentList = Vec<(u64, u64)>;

#[derive(Archive, Serialize, Deserialize)]
pub struct Checkpoint {
    pub snapshot_position: u64,
    /// For a repair, should the log's own be damaged: the notes that it sums up may be long gone.
    pub snapshot: Vec<u8>,
    pub extents: Vec<(QueueId, Arc<ExtentList>)>,
    pub key_tables: Vec<Table>,
}

impl Checkpoint {
    /// `None` if it is missing or damaged.
    pub fn read(home: &Home) -> Option<Self> {
        home.read_checked(CHECKPOINT).ok()?.filter(Self::is_sound)
    }

    fn is_sound(&self) -> bool {
        let mut extents = self.extents.iter().flat_map(|(_, extents)| extents.iter());
        self.snapshot_position < 1 << 56
            && extents.all(|&(number, at)| number < MAX_COUNT >> 16 && at < MAX_COUNT)
            && self.key_tables.iter().all(Table::is_sound)
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        home.write_checked(CHECKPOINT, self)
    }
}
