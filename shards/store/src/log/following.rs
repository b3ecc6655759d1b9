//! A slave's log. It verifies and indexes the master's blocks, and writes them as a master does its own.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use bytes::Bytes;
use kerolox_runtime::Now;
use kerolox_runtime::disk::PAGE_BYTES;
use zerocopy::FromBytes;

use super::feeding::WINDOW_BYTES;
use super::room::Roll;
use super::tail_end::Contents;
use super::writing::Flight;
use super::{Action, Log, Write};
use crate::batch::Demand;
use crate::block::{self, BlockHeader, Run, Tip, VERSION};
use crate::snapshot::Snapshot;
use crate::{FeedError, Following, FormatId, Replay, Shipment, Standing};

const FULL_WRITE_BYTES: usize = 2 << 20;
/// A snapshot waits for what has been written to be confirmed. That may in turn need this slave to go on.
const SNAPSHOT_PATIENCE_MS: u64 = 100;

#[derive(Default)]
pub(super) struct Inflow {
    pending: VecDeque<Shipment>,
    pending_bytes: u64,
    rejection: Option<&'static str>,
    paused_ms: Option<u64>,
    /// Those that are committed.
    pub changes: VecDeque<StateChange>,
}

/// A call of [`Replay`], put off until its block is committed.
pub(super) enum StateChange {
    Restore(Vec<u8>),
    Note(Bytes),
    Hold { value: u64, number: u64, uptime_ms: u64 },
}

impl Inflow {
    fn clear(&mut self, rejection: Option<&'static str>) {
        self.pending.clear();
        (self.pending_bytes, self.rejection) = (0, rejection);
    }
}

impl<T> Following for Log<T> {
    fn rejoin(&mut self) -> Standing {
        self.inflow.clear(None);
        let end = self.end.tip.position;
        self.confirmed = self.confirmed.min(end);
        Standing {
            lineage: self.files.lineage,
            epochs: self.epochs.clone(),
            end,
            confirmed: self.confirmed,
            snapshot_position: self.snapshots.checkpointed,
        }
    }

    fn handle_shipment(&mut self, shipment: Shipment) -> Result<(), FeedError> {
        self.stored()?;
        let inflow = &mut self.inflow;
        self.confirmed = self.confirmed.max(shipment.confirmed);
        if !shipment.blocks.is_empty() && !self.stopping {
            if inflow.pending_bytes >= WINDOW_BYTES {
                return Err(FeedError::Rejected("the master has sent too far ahead"));
            }
            inflow.pending_bytes += shipment.blocks.len() as u64;
            inflow.pending.push_back(shipment);
        }
        self.commit_confirmed();
        Ok(())
    }

    fn stored(&self) -> Result<u64, FeedError> {
        match self.inflow.rejection {
            _ if self.failure.is_some() => Err(FeedError::Failed),
            Some(reason) => Err(FeedError::Rejected(reason)),
            None => Ok(self.durability.durable),
        }
    }
}

impl<T> Log<T> {
    /// Gives the owner the changes to its state that a slave has committed. Call it before the offers.
    pub fn replay_copied(&mut self, state: &mut dyn Replay) {
        while let Some(change) = self.inflow.changes.pop_front() {
            let applied = match change {
                StateChange::Restore(snapshot) => state.restore(&snapshot),
                StateChange::Note(note) => state.apply(&note),
                StateChange::Hold { value, number, uptime_ms } => {
                    state.hold(value, number, uptime_ms)
                }
            };
            if applied.is_none() {
                self.fail(io::Error::other("the master has sent a note that makes no sense"));
            }
        }
    }

    pub(super) fn poll_copy(&mut self, now: Now) -> Option<Action> {
        if self.room.roll != Roll::No {
            return self.poll_roll(now).map(Action::Job);
        }
        let first = self.inflow.pending.front().filter(|_| !self.stopping)?;
        let (end, starts_segment) = (self.end.tip.position, first.starts_segment);
        if first.position != end || starts_segment && !end.is_multiple_of(PAGE_BYTES) {
            self.inflow.clear(Some("the master's blocks do not start where this log ends"));
            return None;
        }
        let is_held_up = self.queues.is_backed_up() || self.refusal(Demand::Delivery).is_some();
        if !self.flights.is_empty() || is_held_up || self.pauses_for_snapshot(now) {
            return None;
        }
        if starts_segment && end > self.segments.last().base {
            self.room.roll = Roll::Wanted;
            return self.poll_roll(now).map(Action::Job);
        }
        let (mut count, mut length) = (0, 0);
        while let Some(next) = self.inflow.pending.get(count)
            && (count == 0 || !next.starts_segment && length < FULL_WRITE_BYTES)
        {
            (count, length) = (count + 1, length + next.blocks.len());
        }
        self.room.needed_to = end + length as u64 + self.margin_bytes();
        if self.room.needed_to > self.room.allocated_to {
            return None;
        }
        let taken: Vec<_> = self.inflow.pending.drain(..count).map(|it| it.blocks).collect();
        self.inflow.pending_bytes -= length as u64;
        let bytes = if let [only] = &taken[..] { only.clone() } else { taken.concat().into() };
        self.copy(&bytes, now).map(Action::Write)
    }

    fn pauses_for_snapshot(&mut self, now: Now) -> bool {
        let since_ms = self.inflow.paused_ms.take().unwrap_or(now.steady_ms);
        if self.awaits_snapshot() && now.steady_ms < since_ms + SNAPSHOT_PATIENCE_MS {
            self.inflow.paused_ms = Some(since_ms);
        } else if self.awaits_snapshot() {
            self.snapshots.postpone(now.steady_ms);
        }
        self.inflow.paused_ms.is_some()
    }

    fn copy(&mut self, bytes: &Bytes, now: Now) -> Option<Write> {
        let (position, mut tip) = (self.end.tip.position, self.end.tip);
        let blocks =
            verify(bytes, &mut tip).map_err(|reason| self.inflow.clear(Some(reason))).ok()?;
        let (mut grown, mut changes, mut contents_end) = (BTreeMap::new(), Vec::new(), None);
        let keys_before = self.queues.keys.recent_count();
        for (header, runs) in &blocks {
            let starts_epoch = self.epochs.handle_block(header.epoch.get(), header.position.get());
            // Even backwards. A clock that had run ahead would put the others forward after a failover, and
            // make what they have look older than it is.
            header.clock_ms().inspect(|&clock_ms| self.clock_set_ms = (clock_ms, now.steady_ms));
            for run in runs {
                if self.take_run(run, bytes, starts_epoch, &mut changes, now).is_none() {
                    self.fail(io::Error::other("the master has sent a run that makes no sense"));
                    return None;
                }
                let indexed = run.header.indexed_in().filter(|_| run.has_messages());
                grown.extend(indexed.map(|(id, offsets)| (id, offsets.end)));
                contents_end = Some(header.end());
            }
        }
        let keys = self.queues.keys.recent_count() - keys_before;
        let contents = Contents { keys, has_messages: !grown.is_empty() };
        let write = self.end.append(bytes.clone(), tip, contents, self.room.allocated_to);
        contents_end.inspect(|&end| self.durability.handle_copied(end));
        let flight = Flight {
            changes,
            ..Flight::new(position, bytes.clone(), bytes.len(), grown.into_iter().collect())
        };
        self.launch(flight, contents_end.map(|_| keys), now);
        Some(write)
    }

    fn take_run(
        &mut self,
        run: &Run,
        bytes: &Bytes,
        starts_epoch: bool,
        changes: &mut Vec<StateChange>,
        now: Now,
    ) -> Option<()> {
        if run.format() == FormatId::NOTE {
            changes.push(StateChange::Note(bytes.slice_ref(run.records)));
        } else if run.has_messages() {
            self.queues.take_run(run, self.files.home.formats, true)?;
            self.usage.at(run.position).add_run(run.header);
            let (number, uptime_ms) = (run.header.first_number.get(), self.uptime_ms(now));
            changes.extend(run.header.hold().map(|value| StateChange::Hold {
                value,
                number,
                uptime_ms,
            }));
        } else if starts_epoch {
            // The new master's state may be ahead of the notes that it had written.
            changes.push(StateChange::Restore(Snapshot::of(run)?.state));
        }
        Some(())
    }
}

type Verified<'a> = (&'a BlockHeader, Vec<Run<'a>>);

/// The blocks that `bytes` is made of, if they follow `tip`, which is moved past them.
fn verify<'a>(mut bytes: &'a [u8], tip: &mut Tip) -> Result<Vec<Verified<'a>>, &'static str> {
    let (mut blocks, damaged) = (Vec::new(), "a block from the master fails its checksum");
    while !bytes.is_empty() {
        let (header, _) = BlockHeader::ref_from_prefix(bytes).map_err(|_| damaged)?;
        if header.version != VERSION {
            return Err("the master writes a format that this release cannot read");
        }
        header.is_at(tip.log, tip.position).then_some(()).ok_or(damaged)?;
        if header.lineage != tip.lineage || header.previous_checksum != tip.checksum {
            return Err("a block from the master does not follow the one before it");
        }
        let (block, rest) = bytes.split_at_checked(header.length.get() as usize).ok_or(damaged)?;
        blocks.push((header, block::verify_runs(header, block).ok_or(damaged)?));
        (tip.position, tip.checksum, bytes) = (header.end(), header.checksum.get(), rest);
    }
    Ok(blocks)
}
