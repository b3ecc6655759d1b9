//! A batch's way through a log: pending, in flight in a block, committed.

use std::io;

use bytes::Bytes;
use kerolox_runtime::Now;

use super::following::StateChange;
use super::job::Outcome;
use super::room::Roll;
use super::tail_end::Contents;
use super::{Action, Committed, Job, Log, Write};
use crate::batch::Demand;
use crate::block::{BlockBuilder, LARGE_BLOCK_BYTES};
use crate::keys::KEY_WEIGHT_BYTES;
use crate::watermark::Watermark;
use crate::{Batch, QueueId, WriteError};

/// A block takes no further batch once it has this much.
const FULL_BLOCK_BYTES: usize = 1 << 20;
const CONCURRENT_WRITES: usize = 3;
/// What must be waiting for a write to start beside another.
const CONCURRENT_WRITE_BYTES: usize = 256 << 10;

/// A block that is being written, or is waiting for one before it.
pub(super) struct Flight<T> {
    pub position: u64,
    pub block: Bytes,
    pub capacity: usize,
    pub batches: Vec<(Batch, Option<T>)>,
    /// On a slave, these stand for the batches.
    pub changes: Vec<StateChange>,
    pub grown: Vec<(QueueId, u64)>,
    /// Its write has, well or not.
    pub has_ended: bool,
}

impl<T> Flight<T> {
    pub fn new(position: u64, block: Bytes, capacity: usize, grown: Vec<(QueueId, u64)>) -> Self {
        let (batches, changes) = Default::default();
        Self { position, block, capacity, batches, changes, grown, has_ended: false }
    }

    pub fn end(&self) -> u64 {
        self.position + self.block.len() as u64
    }
}

impl<T> Log<T> {
    pub fn submit(&mut self, batch: Batch, token: T) {
        match self.failure().filter(|_| !self.has_uncommitted()) {
            Some(failure) => {
                self.committed.push_back(Committed { token, batch, result: Err(failure) })
            }
            None => self.pending.push_back((batch, Some(token))),
        }
    }

    pub fn poll_committed(&mut self) -> Option<Committed<T>> {
        self.committed.pop_front()
    }

    /// Whether [`Log::poll_action`] has left the owner something to collect.
    pub fn has_output(&self) -> bool {
        !self.committed.is_empty() || !self.readable.is_empty() || !self.inflow.changes.is_empty()
    }

    pub(super) fn poll_write(&mut self, now: Now) -> Option<Action> {
        if !self.pending.is_empty() && self.refusal(Demand::Send).is_some() {
            // A refusal may pass a batch that still waits, but none that is being written.
            (!self.has_uncommitted()).then(|| self.refuse_pending())?;
        }
        let wanted =
            !self.pending.is_empty() || self.durability.wants_record(self.closing, now.steady_ms);
        if self.room.roll != Roll::No {
            wanted.then(|| self.handle_blocked(now));
            return self.failure.is_none().then(|| self.poll_roll(now))?.map(Action::Job);
        }
        let is_backed_up = self.queues.is_backed_up() && self.indexing.hindrance().is_none();
        if !wanted || is_backed_up || self.awaits_snapshot() {
            return None;
        }
        // A snapshot has a block to itself, for recovery to start at.
        let is_snapshot = self.is_snapshot_next();
        let (mut count, mut appends, mut length, mut margin) = (0, 0, 0, 0);
        while let Some((batch, _)) = self.pending.get(count)
            && (count == 0 || !is_snapshot && length < FULL_BLOCK_BYTES)
        {
            count += 1;
            appends += batch.appends.len();
            length += batch.length_bytes();
            margin = if batch.demand() == Demand::Note { margin } else { self.margin_bytes() };
        }
        let bound = BlockBuilder::bound(appends, length);
        self.room.needed_to = self.end.tip.position + bound as u64 + margin;
        let is_allocated = self.room.needed_to <= self.room.allocated_to;
        // A roll gives up the margin, which a full disk might not give back.
        let keeps_margin = is_allocated && self.refusal(Demand::Delivery).is_some();
        if !self.end.has_room_for(bound) && !keeps_margin {
            self.room.roll = Roll::Wanted;
            return self.poll_roll(now).map(Action::Job);
        }
        if !is_allocated {
            self.handle_blocked(now);
            return (is_snapshot && !self.is_snapshot_next()).then(|| self.poll_write(now))?;
        }
        // Only a large block ends on a page boundary, leaving the next its pages to itself.
        let may_start = self.flights.back().is_none_or(|last| {
            last.block.len() >= LARGE_BLOCK_BYTES
                && length >= CONCURRENT_WRITE_BYTES
                && self.flights.len() < CONCURRENT_WRITES
        });
        may_start.then(|| Action::Write(self.seal(count, bound, is_snapshot, now)))
    }

    fn seal(&mut self, count: usize, bound: usize, is_snapshot: bool, now: Now) -> Write {
        let mut batches: Vec<_> = self.pending.drain(..count).collect();
        let (position, uptime_ms) = (self.end.tip.position, self.uptime_ms(now));
        let buffer = self.end.buffer(bound);
        let (start, capacity) = (buffer.len(), buffer.capacity());
        let mut block = BlockBuilder::after(buffer, &self.end.tip);
        let index = (&mut self.queues, self.usage.at(position));
        let grown = self.sealer.fill(&mut block, &mut batches, index, now.wall_ms);
        let (mut tip, keys) = (self.end.tip, self.sealer.keys.len());
        let buffer = Bytes::from(block.seal(&mut tip, self.durability.durable, uptime_ms));
        let block = buffer.slice(start..);
        let contents = Contents { keys, has_messages: !grown.is_empty() };
        let write =
            self.end.append(block.clone(), tip, contents, self.room.allocated_to).built_in(&buffer);

        self.feeds.handle_sealed(position, &block);
        self.durability.handle_sealed(tip.position, count > 0, now.steady_ms);
        if is_snapshot {
            self.take_snapshot(position..tip.position, std::mem::take(&mut batches[0].0.bytes));
        }
        let flight = Flight { batches, ..Flight::new(position, block, capacity, grown) };
        self.launch(flight, (count > 0 && !is_snapshot).then_some(keys), now);
        write
    }

    /// A flight that brings the next snapshot nearer comes with its count of keys.
    pub(super) fn launch(&mut self, flight: Flight<T>, keys: Option<usize>, now: Now) {
        self.reclaiming.handle_written(flight.block.len());
        if !flight.grown.is_empty() {
            self.ages.handle_stored(self.uptime_ms(now), flight.end());
        }
        if let Some(keys) = keys {
            self.snapshots.count(flight.block.len().max(keys * KEY_WEIGHT_BYTES));
        }
        self.flights.push_back(flight);
    }

    pub fn handle_written(&mut self, end_position: u64, result: io::Result<()>, now: Now) {
        let flight = self.flights.iter_mut().find(|flight| flight.end() == end_position);
        flight.expect("a flight outlasts its write").has_ended = true;
        if let Err(error) = result {
            self.fail(error);
        }
        while let Some(flight) =
            self.flights.pop_front_if(|flight| flight.has_ended && self.failure.is_none())
        {
            self.durability.handle_written(flight.end(), now.steady_ms);
            self.unconfirmed.push_back(flight);
        }
        self.commit_confirmed();
    }

    pub(super) fn poll_sync(&mut self, now: Now) -> Option<Action> {
        // A slave shows its readers only what is durable here.
        let is_awaited = self.snapshots.last.end > self.durability.durable
            || self.hastened_to > self.durability.durable
            || self.queues.is_backed_up()
            || !self.feeds.is_empty();
        let may_sync = matches!(self.room.roll, Roll::No | Roll::Failed { .. });
        (may_sync && self.durability.start_sync(self.closing || is_awaited, now.steady_ms))
            .then_some(Action::Sync)
    }

    /// Has what is written synced without delay. Returns the position to give [`Log::is_durable_to`].
    pub fn hasten_sync(&mut self) -> u64 {
        self.hastened_to = self.durability.written;
        self.hastened_to
    }

    pub fn is_durable_to(&self, position: u64) -> bool {
        self.durability.durable >= position
    }

    pub fn handle_synced(&mut self, result: io::Result<()>) {
        match result {
            Ok(()) => self.durability.handle_synced(),
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn poll_watermark(&mut self, now: Now) -> Option<Job> {
        let durable = self.durability.poll_mark(self.confirmed, self.closing, now.steady_ms)?;
        let (files, watermark) =
            (self.files.clone(), Watermark::new(self.files.lineage, durable, self.uptime_ms(now)));
        Some(Job::new(move || {
            // It is only a second opinion.
            let _ = watermark.write(&*files.watermark);
            Outcome::Marked
        }))
    }

    pub(super) fn finish(
        &mut self,
        batches: Vec<(Batch, Option<T>)>,
        result: &Result<(), WriteError>,
    ) {
        let committed = |(batch, token): (_, Option<T>)| {
            Some(Committed { token: token?, batch, result: result.clone() })
        };
        self.committed.extend(batches.into_iter().filter_map(committed));
    }
}
