//! When a log writes a snapshot, and which one is waiting for its checkpoint.

use std::ops::Range;

use kerolox_runtime::Now;

use super::Log;
use crate::snapshot::Snapshot;
use crate::{Batch, FormatId, Role, codec};

/// Snapshots that fall due take at most one part in this many of a log.
const SHARE: u64 = 8;
const POSTPONED_MS: u64 = 1_000;

pub(super) struct Snapshots {
    interval_bytes: u64,
    bytes_since: u64,
    /// The last one's positions.
    pub last: Range<u64>,
    /// Retention is waiting for one.
    pub is_requested: bool,
    /// A synchronous master has yet to write the one that starts its epoch. No block may go before it.
    pub is_opening: bool,
    /// The last one, until its checkpoint is started.
    unrecorded: Option<Vec<u8>>,
    /// The position of the last one that has its checkpoint.
    pub checkpointed: u64,
    /// There was no room for the last one, so none is due until this time.
    postponed_ms: Option<u64>,
}

impl Snapshots {
    pub fn new(interval_bytes: u64, last: Range<u64>, bytes_since: u64) -> Self {
        let checkpointed = last.start;
        Self {
            interval_bytes,
            bytes_since,
            last,
            is_requested: false,
            is_opening: false,
            unrecorded: None,
            checkpointed,
            postponed_ms: None,
        }
    }

    pub fn count(&mut self, bytes: usize) {
        self.bytes_since += bytes as u64;
    }

    pub fn last_length(&self) -> u64 {
        self.last.end - self.last.start
    }

    pub fn handle_sealed(&mut self, positions: Range<u64>, snapshot: Vec<u8>) {
        (self.bytes_since, self.last, self.is_opening) = (0, positions, false);
        (self.is_requested, self.unrecorded) = (false, Some(snapshot));
    }

    pub fn postpone(&mut self, now_ms: u64) {
        self.postponed_ms = Some(now_ms + POSTPONED_MS);
    }

    pub fn handle_tick(&mut self, now_ms: u64) {
        self.postponed_ms.take_if(|until_ms| now_ms >= *until_ms);
    }

    /// A snapshot that can no longer be lost, with its position.
    pub fn poll_checkpoint(&mut self, settled: u64) -> Option<(u64, Vec<u8>)> {
        Some((self.last.start, self.unrecorded.take_if(|_| self.last.end <= settled)?))
    }

    pub fn handle_checkpointed(&mut self, position: u64) {
        self.checkpointed = position;
    }
}

impl<T> Log<T> {
    /// Calls `state` if it is time for a snapshot. It returns the owner's state, with the effect of
    /// every batch committed so far. Call this whenever [`Log::poll_committed`] has run dry: a log
    /// whose snapshot is due writes nothing else until it has one.
    pub fn offer_snapshot(&mut self, now: Now, state: impl FnOnce() -> Vec<u8>) {
        // Waiting for the last one's checkpoint bounds the keys in memory, and what recovery reads.
        if self.awaits_snapshot()
            && (self.is_checkpointed() || self.indexing.hindrance().is_some())
            && !self.has_uncommitted()
            && self.inflow.changes.is_empty()
            && self.committed.is_empty()
            && self.failure.is_none()
        {
            // From here on the index no longer has all that the last one lists.
            self.snapshots.unrecorded = None;
            let queues = self.queues.summarize(&self.segments);
            let snapshot = Snapshot {
                queues,
                lore: self.queues.save_lore(),
                usage: self.usage.clone(),
                ages: self.ages.clone(),
                epochs: self.epochs.clone(),
                uptime_ms: self.uptime_ms(now),
                previous_checksum: self.end.tip.checksum,
                state: state(),
            };
            let (snapshot, end) = (codec::encode(&snapshot), self.end.tip.position);
            match self.role() {
                Role::Slave => self.take_snapshot(end..end, snapshot),
                _ => self.pending.push_front((Batch::of_state(FormatId::SNAPSHOT, snapshot), None)),
            }
        }
    }

    pub(super) fn take_snapshot(&mut self, positions: Range<u64>, snapshot: Vec<u8>) {
        self.queues.keys.freeze();
        self.snapshots.handle_sealed(positions, snapshot);
    }

    pub(super) fn awaits_snapshot(&self) -> bool {
        let snapshots = &self.snapshots;
        let interval = if self.closing && self.pending.is_empty() {
            1
        } else {
            snapshots.interval_bytes.max(SHARE * snapshots.last_length())
        };
        let is_hindered = self.indexing.hindrance().is_some();
        let is_due = snapshots.bytes_since >= interval && !is_hindered
            || snapshots.is_requested && (is_hindered || self.is_checkpointed());
        is_due && snapshots.postponed_ms.is_none() && !self.is_snapshot_next()
    }

    pub(super) fn is_snapshot_next(&self) -> bool {
        self.pending.front().is_some_and(|(_, token)| token.is_none())
    }

    /// Whether no checkpoint is under way, or yet to start.
    pub(super) fn is_checkpointed(&self) -> bool {
        self.snapshots.unrecorded.is_none() && !self.indexing.is_checkpointing
    }
}
