//! The two records that keep recovery short.
//!
//! A [`Snapshot`] is in the log, and sums up everything before it. The [`Checkpoint`] is a file
//! beside the log that says where the last snapshot is and that the index is synced up to there. It
//! is derived: without it, recovery reads the whole log.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use crate::files::Files;
use crate::keys::Table;
use crate::{QueueId, codec};

#[derive(Archive, Serialize, Deserialize)]
pub struct Snapshot {
    pub queues: Vec<(QueueId, QueueSummary)>,
    /// The owner's state, as its notes so far leave it.
    pub state: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default, Archive, Serialize, Deserialize)]
pub struct QueueSummary {
    /// The offset that the next message gets.
    pub end: u64,
    pub first_stored_ms: u64,
    pub last_stored_ms: u64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Checkpoint {
    pub snapshot_position: u64,
    /// Where the index's next extent goes. The file is at least this long.
    pub index_length: u64,
    pub extents: Vec<(QueueId, Arc<Vec<u64>>)>,
    pub key_tables: Vec<Table>,
}

impl Checkpoint {
    /// `None` if it is missing or damaged.
    pub fn read(files: &Files) -> Option<Self> {
        let file = files.disk.open(&files.checkpoint_path()).ok()?;
        let mut bytes = vec![0; file.length().ok()? as usize];
        file.read_at(&mut bytes, 0).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        (crc32fast::hash(body).to_le_bytes() == *checksum).then(|| codec::decode(body))?
    }

    pub fn write(&self, files: &Files) -> io::Result<()> {
        let mut bytes = codec::encode(self);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let path = files.checkpoint_path();
        let draft = path.with_extension("new");
        let file = files.disk.open_or_create(&draft)?;
        file.write_at(&bytes, 0)?;
        file.set_length(bytes.len() as u64)?;
        file.sync()?;
        files.disk.rename(&draft, &path)?;
        files.disk.sync_directory(&files.directory)
    }
}

/// When the next snapshot is due, and which one is waiting for its checkpoint.
pub struct SnapshotSchedule {
    interval_bytes: u64,
    bytes_since: u64,
    last_length: u64,
    awaiting_checkpoint: Option<Range<u64>>,
}

impl SnapshotSchedule {
    /// Snapshots take at most one part in this many of a log.
    const SHARE: u64 = 8;

    pub fn new(interval_bytes: u64, bytes_since: u64) -> Self {
        Self { interval_bytes, bytes_since, last_length: 0, awaiting_checkpoint: None }
    }

    pub fn count(&mut self, bytes: usize) {
        self.bytes_since += bytes as u64;
    }

    pub fn is_due(&self, closing: bool) -> bool {
        let interval = self.interval_bytes.max(Self::SHARE * self.last_length);
        self.bytes_since >= if closing { 1 } else { interval }
    }

    pub fn handle_sealed(&mut self, positions: Range<u64>) {
        (self.bytes_since, self.last_length) = (0, positions.end - positions.start);
        self.awaiting_checkpoint = Some(positions);
    }

    /// The position of a snapshot that has become durable.
    pub fn poll_checkpoint(&mut self, durable: u64) -> Option<u64> {
        Some(self.awaiting_checkpoint.take_if(|positions| positions.end <= durable)?.start)
    }

    pub fn is_settled(&self) -> bool {
        self.awaiting_checkpoint.is_none()
    }
}
