//! Applies the blocks after a snapshot, to the log's own state and to its owner's.

use std::ops::Range;

use super::start::Start;
use crate::block::Run;
use crate::files::Files;
use crate::index::QueueTable;
use crate::replication::{Epochs, Followed};
use crate::retention::{Ages, Usage};
use crate::scan::Block;
use crate::snapshot::Snapshot;
use crate::{FormatId, OpenError};

/// The state that a log's owner keeps in it. `None` means that the bytes make no sense.
pub trait Replay {
    /// Replaces the state with one given to [`crate::Log::offer_snapshot`].
    fn restore(&mut self, snapshot: &[u8]) -> Option<()>;
    /// Applies a [`crate::Batch::note`].
    fn apply(&mut self, note: &[u8]) -> Option<()>;
    /// Learns of a held record, by the owner's value and its message number. It was stored at
    /// `uptime_ms` by [the log's clock](crate::Log::uptime_ms).
    fn hold(&mut self, value: u64, number: u64, uptime_ms: u64) -> Option<()>;
}

pub(super) struct Replayer<'a> {
    files: &'a Files,
    state: &'a mut dyn Replay,
    /// Of the snapshot that the checkpoint names.
    checkpointed: Option<u64>,
    can_write_index: bool,
    /// The blocks before this are copies.
    own_from: u64,
    pub epochs: Epochs,
    /// Of the last block.
    pub checksum: u32,
    pub queues: QueueTable,
    pub usage: Usage,
    pub ages: Ages,
    pub uptime_ms: u64,
    pub contents_end: u64,
    pub snapshot: Range<u64>,
    /// How much it has read that no checkpoint covers.
    pub bytes: u64,
}

impl<'a> Replayer<'a> {
    /// `None` if the owner cannot make sense of its state.
    pub fn new(
        files: &'a Files,
        state: &'a mut dyn Replay,
        start: Start,
        followed: &Followed,
    ) -> Option<Self> {
        // One that is in the log is applied when its block is.
        let is_beside = followed.has_snapshot_beside(start.position);
        if let Some(snapshot) = start.snapshot.as_ref().filter(|_| is_beside) {
            state.restore(&snapshot.state)?;
        }
        let snapshot = start.snapshot.unwrap_or_default();
        Some(Self {
            files,
            state,
            checkpointed: start.has_checkpoint.then_some(start.position),
            can_write_index: true,
            own_from: followed.until,
            epochs: snapshot.epochs,
            checksum: snapshot.previous_checksum,
            queues: start.queues,
            usage: snapshot.usage,
            ages: snapshot.ages,
            uptime_ms: snapshot.uptime_ms,
            contents_end: start.position,
            snapshot: start.position..start.position,
            // Having built the index, the log is due a checkpoint at once.
            bytes: if start.has_checkpoint || start.position == 0 { 0 } else { u64::MAX / 2 },
        })
    }

    pub fn block(&mut self, block: &Block) -> Result<(), OpenError> {
        let (header, position) = (&block.header, block.header.position.get());
        self.uptime_ms = header.clock_ms().unwrap_or(self.uptime_ms);
        self.checksum = header.checksum.get();
        let starts_epoch = self.epochs.handle_block(header.epoch.get(), position);
        for run in &block.runs {
            self.run(run, block, starts_epoch)
                .ok_or_else(|| block.damage("a run here makes no sense"))?;
            self.contents_end = header.end();
            if self.checkpointed != Some(position) || run.format() != FormatId::SNAPSHOT {
                self.bytes += run.records.len() as u64;
            }
        }
        if block.runs.iter().any(Run::has_messages) {
            self.ages.handle_stored(self.uptime_ms, header.end());
        }
        self.write_index();
        Ok(())
    }

    fn run(&mut self, run: &Run, block: &Block, starts_epoch: bool) -> Option<()> {
        let is_copy = run.position < self.own_from;
        if run.format() == FormatId::NOTE {
            return self.state.apply(run.records);
        }
        if !run.has_messages() {
            if is_copy && !starts_epoch {
                return Some(());
            }
            let snapshot = Snapshot::of(run)?;
            if !is_copy {
                self.queues.catch_up(&snapshot.queues)?;
                self.queues.restore_lore(&snapshot.lore);
                (self.usage, self.ages) = (snapshot.usage, snapshot.ages);
                self.snapshot = block.header.position.get()..block.header.end();
            }
            return self.state.restore(&snapshot.state);
        }
        let header = run.header;
        self.queues.take_run(run, self.files.home.formats, is_copy)?;
        self.usage.open(block.segment.base, header.first_number.get()).add_run(header);
        header.indexed_in().for_each(|(id, offsets)| self.queues.commit(id, offsets.end));
        header.hold().map_or(Some(()), |value| {
            self.state.hold(value, header.first_number.get(), self.uptime_ms)
        })
    }

    /// On a full disk the entries stay in memory, and the running log tries again.
    fn write_index(&mut self) {
        let keys_are_full = self.queues.keys.is_full();
        if self.can_write_index && (keys_are_full || self.queues.wants_write()) {
            let mut write = self.queues.start_write(u64::MAX);
            if keys_are_full {
                self.queues.keys.freeze();
                self.queues.add_keys(&mut write);
            }
            self.can_write_index = write.run(self.files).is_ok();
            if self.can_write_index {
                self.queues.finish_write(write, u64::MAX);
            }
        }
    }
}
