//! A batch's way through a log: pending, in flight in a block, committed.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use kerolox_runtime::Now;

use super::{Action, Committed, Log, Write};
use crate::block::{BlockBuilder, LARGE_BLOCK_BYTES};
use crate::keys::KEY_WEIGHT_BYTES;
use crate::snapshot::Snapshot;
use crate::{Batch, FormatId, QueueId, WriteError, codec};

/// A block takes no further batch once it has this much.
const FULL_BLOCK_BYTES: usize = 1 << 20;
const CONCURRENT_WRITES: usize = 3;
/// What must be waiting for a write to start beside another.
const CONCURRENT_WRITE_BYTES: usize = 256 << 10;

/// A block that is being written, or is waiting for one before it.
pub(super) struct Flight<T> {
    position: u64,
    block: Bytes,
    capacity: usize,
    batches: Vec<(Batch, Option<T>)>,
    grown: Vec<(QueueId, u64)>,
    written: bool,
}

impl<T> Flight<T> {
    fn end(&self) -> u64 {
        self.position + self.block.len() as u64
    }
}

impl<T> Log<T> {
    pub fn submit(&mut self, batch: Batch, token: T) {
        if let Some(failure) = &self.failure {
            self.committed.push_back(Committed { token, batch, result: Err(failure.clone()) });
        } else {
            self.pending.push_back((batch, Some(token)));
        }
    }

    pub fn poll_committed(&mut self) -> Option<Committed<T>> {
        self.committed.pop_front()
    }

    /// Calls `state` if it is time for a snapshot. It returns the owner's state, with the effect of
    /// every batch committed so far. Call this whenever [`Log::poll_committed`] has run dry: a log
    /// whose snapshot is due writes nothing else until it has one.
    pub fn offer_snapshot(&mut self, state: impl FnOnce() -> Vec<u8>) {
        // Waiting for the last one's checkpoint bounds the keys in memory, and what recovery reads.
        let checkpointed = self.snapshots.is_settled() && !self.queues.keys.has_frozen();
        if self.awaits_snapshot()
            && checkpointed
            && self.flights.is_empty()
            && self.committed.is_empty()
            && self.failure.is_none()
        {
            self.pending.push_front((Batch::of_state(FormatId::SNAPSHOT, state()), None));
        }
    }

    pub(super) fn awaits_snapshot(&self) -> bool {
        let next = self.pending.front();
        self.snapshots.is_due(self.closing && next.is_none())
            && next.is_none_or(|(_, token)| token.is_some())
    }

    pub(super) fn poll_write(&mut self, now: Now) -> Option<Action> {
        let wanted =
            !self.pending.is_empty() || self.durability.wants_record(self.closing, now.steady_ms);
        if !wanted || self.rolling || self.queues.is_backed_up() || self.awaits_snapshot() {
            return None;
        }
        // A snapshot has a block to itself, for recovery to start at.
        let is_snapshot = self.pending.front().is_some_and(|(_, token)| token.is_none());
        let (mut count, mut appends, mut length) = (0, 0, 0);
        while let Some((batch, _)) = self.pending.get(count)
            && (count == 0 || !is_snapshot && length < FULL_BLOCK_BYTES)
        {
            count += 1;
            appends += batch.appends.len();
            length += batch.length_bytes();
        }
        let bound = BlockBuilder::bound(appends, length);
        if !self.end.has_room_for(bound) {
            let quiet = self.flights.is_empty() && !self.durability.is_syncing();
            return quiet.then(|| Action::Job(self.roll_job()));
        }
        // Only a large block ends on a page boundary, leaving the next its pages to itself.
        let may_start = self.flights.back().is_none_or(|last| {
            last.block.len() >= LARGE_BLOCK_BYTES
                && length >= CONCURRENT_WRITE_BYTES
                && self.flights.len() < CONCURRENT_WRITES
        });
        may_start.then(|| Action::Write(self.seal(count, bound, is_snapshot, now)))
    }

    fn seal(&mut self, count: usize, capacity: usize, is_snapshot: bool, now: Now) -> Write {
        let mut batches: Vec<_> = self.pending.drain(..count).collect();
        if is_snapshot {
            self.queues.keys.freeze();
            let state = std::mem::take(&mut batches[0].0.bytes);
            let snapshot = Snapshot { queues: self.queues.summaries(), state };
            batches[0].0 = Batch::of_state(FormatId::SNAPSHOT, codec::encode(&snapshot));
        }
        let position = self.end.tip.position;
        let mut block = BlockBuilder::new(position, capacity);
        let grown = self.sealer.fill(&mut block, &mut batches, &mut self.queues, now.wall_ms);
        let write = self.end.seal(block, self.durability.durable);
        self.durability.handle_sealed(write.end_position, count > 0, now.steady_ms);
        if is_snapshot {
            self.snapshots.handle_sealed(position..write.end_position);
        } else if count > 0 {
            self.snapshots.count(write.block.len().max(self.sealer.keys.len() * KEY_WEIGHT_BYTES));
        }
        let block = write.block.clone();
        self.flights.push_back(Flight {
            position,
            block,
            capacity,
            batches,
            grown,
            written: false,
        });
        write
    }

    pub fn handle_written(&mut self, end_position: u64, result: io::Result<()>, now: Now) {
        if let Err(error) = result {
            return self.fail(error);
        }
        // After a failure there are no flights left.
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.end() == end_position) {
            flight.written = true;
        }
        while let Some(flight) = self.flights.pop_front_if(|flight| flight.written) {
            self.durability.handle_written(flight.end(), now.steady_ms);
            if !flight.grown.is_empty() {
                self.cache.push(flight.position, flight.block, flight.capacity);
            }
            for (queue, end) in flight.grown {
                self.queues.commit(queue, end);
                self.readable.extend(Some(queue).filter(|&queue| queue != QueueId::NUMBERED));
            }
            self.finish(flight.batches, &Ok(()));
        }
    }

    pub(super) fn poll_sync(&mut self, now: Now) -> Option<Action> {
        (!self.rolling
            && self
                .durability
                .start_sync(self.closing || !self.snapshots.is_settled(), now.steady_ms))
        .then_some(Action::Sync)
    }

    pub fn handle_synced(&mut self, result: io::Result<()>) {
        match result {
            Ok(()) => self.durability.handle_synced(),
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn fail(&mut self, error: io::Error) {
        let failure = self.failure.get_or_insert_with(|| {
            let directory = &self.files.directory;
            tracing::error!(?directory, %error, "cannot write; this log refuses sends until a restart");
            WriteError(Arc::new(error))
        });
        let result = Err(failure.clone());
        let in_flight = self.flights.drain(..).flat_map(|flight| flight.batches);
        let unfinished = in_flight.chain(self.pending.drain(..)).collect();
        self.finish(unfinished, &result);
    }

    fn finish(&mut self, batches: Vec<(Batch, Option<T>)>, result: &Result<(), WriteError>) {
        let committed = |(batch, token): (_, Option<T>)| {
            Some(Committed { token: token?, batch, result: result.clone() })
        };
        self.committed.extend(batches.into_iter().filter_map(committed));
    }
}
