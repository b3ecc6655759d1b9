//! Room to write in. A block is sealed only once its space has been allocated, so a full disk fails no
//! write, and what is refused for lack of room is certainly not stored.
//!
//! | Batch | Refused, until there is room |
//! |---|---|
//! | messages from a sender | while less than the reserve is free |
//! | held messages being delivered, which will free their originals, and promised ones | at half the reserve |
//! | notes alone | never: they use the margin, and then wait |

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_runtime::disk::{PAGE_BYTES, Space};

use super::job::Outcome;
use super::{Job, Log};
use crate::batch::Demand;
use crate::block::{BlockBuilder, Tip};
use crate::segment::{Kind, Segment};
use crate::{OpenError, WriteError};

/// How often to look at the disk, and to try again what has failed.
const PROBE_MS: u64 = 1_000;
const RETRY_MS: u64 = 100;

pub(crate) struct Room {
    pub(super) space: Space,
    /// The position up to which the last segment has space, and that which the next block needs.
    pub(super) allocated_to: u64,
    pub(super) needed_to: u64,
    pub(super) is_allocating: bool,
    probe_ms: u64,
    pub(super) roll: Roll,
    /// Why the last allocation or roll failed.
    hindrance: Option<WriteError>,
    /// The last allocation got less than it wanted, so more is asked for only when it is needed.
    fell_short: bool,
    was_refusing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Roll {
    No,
    Wanted,
    Running,
    /// The last segment may have been ended, so nothing can be written until a later try succeeds.
    Failed {
        retry_ms: u64,
    },
}

fn page_end(position: u64) -> u64 {
    position.next_multiple_of(PAGE_BYTES)
}

impl Room {
    pub fn new(space: Space) -> Self {
        Self {
            space,
            allocated_to: 0,
            needed_to: 0,
            is_allocating: false,
            probe_ms: 0,
            roll: Roll::No,
            hindrance: None,
            fell_short: false,
            was_refusing: false,
        }
    }
}

pub(super) struct Allocated {
    to: u64,
    fell_short: bool,
    space: Option<Space>,
    error: Option<io::Error>,
}

impl<T> Log<T> {
    /// Cuts the last segment at the end of its blocks, so that nothing from before a crash can turn up after
    /// a later block, and takes the margin. It blocks, so it is for start-up.
    pub(crate) fn trim(&mut self, is_torn: bool, leftovers: &[PathBuf]) -> Result<(), OpenError> {
        let (home, segment, end) = (&self.files.home, self.segments.last(), self.end.tip.position);
        let length = end - segment.base;
        if is_torn {
            tracing::warn!(path = ?segment.path, length, "trimming a write that never finished");
        }
        let trim = || {
            let file = home.disk.open_or_create(&segment.path)?;
            file.set_length(length)?;
            file.sync()?;
            // This also makes final the files that replace any leftovers.
            home.disk.sync_directory(&home.directory)?;
            leftovers.iter().try_for_each(|path| home.disk.remove(path))?;
            // On a full disk, what was just cut off may be all that there is.
            let margins = std::iter::successors(Some(self.margin_bytes()), |bytes| {
                Some(bytes / 2).filter(|&bytes| bytes > 0)
            });
            let mut wanted = margins.map(|bytes| page_end(length + bytes));
            let allocated = wanted.find(|&to| file.allocate(length..to).is_ok());
            // A log that has been written to can still be read.
            allocated
                .or((end > 0).then_some(length))
                .ok_or(io::Error::from(io::ErrorKind::StorageFull))
        };
        self.room.allocated_to = segment.base + trim().map_err(OpenError::at(&segment.path))?;
        Ok(())
    }

    /// It has room for a snapshot too, without which nothing can be deleted.
    pub(super) fn margin_bytes(&self) -> u64 {
        self.options.margin_bytes + self.snapshots.last_length()
    }

    /// Why a note would have to wait, if it would.
    pub fn blockage(&self) -> Option<WriteError> {
        let is_stuck = self.room.needed_to > self.room.allocated_to || self.room.roll != Roll::No;
        self.room.hindrance.clone().filter(|_| is_stuck && !self.pending.is_empty())
    }

    /// Why a sender's messages would be refused, if they would.
    pub fn send_refusal(&self) -> Option<WriteError> {
        self.refusal(Demand::Send)
    }

    pub(super) fn refusal(&self, demand: Demand) -> Option<WriteError> {
        let reserve_bytes = match demand {
            Demand::Send => self.volume.reserve_bytes(self.room.space),
            Demand::Delivery => self.volume.reserve_bytes(self.room.space) / 2,
            Demand::Note => return None,
        };
        let full = (self.room.space.free_bytes < reserve_bytes).then_some(WriteError::Full);
        full.or_else(|| self.room.hindrance.as_ref().or(self.indexing.hindrance()).cloned())
    }

    /// Refuses the batches that there is no room for. Those before them must have been committed.
    pub(super) fn refuse_pending(&mut self) {
        for (batch, token) in std::mem::take(&mut self.pending) {
            match self.refusal(batch.demand()) {
                Some(error) => self.finish(vec![(batch, token)], &Err(error)),
                None => self.pending.push_back((batch, token)),
            }
        }
    }

    /// The next block cannot be written for lack of space or of a segment.
    pub(super) fn handle_blocked(&mut self, now: Now) {
        let Some(hindrance) = self.room.hindrance.clone() else { return };
        if self.is_snapshot_next() && !self.snapshots.is_opening {
            // Smaller notes may still fit.
            self.pending.pop_front();
            self.snapshots.postpone(now.steady_ms);
            self.room.needed_to = 0;
        } else if self.stopping {
            self.fail(io::Error::other(hindrance));
        }
    }

    /// Allocates ahead of the writes, and learns how much of the disk is free.
    pub(super) fn poll_room(&mut self, now: Now) -> Option<Job> {
        let (margin, room, end) = (self.margin_bytes(), &mut self.room, self.end.tip.position);
        if room.is_allocating || room.roll == Roll::Running {
            return None;
        }
        let surplus = room.space.free_bytes.saturating_sub(self.volume.reserve_bytes(room.space));
        let step = self.end.allocation_step().max(margin).min(surplus / 8);
        let may_allocate = matches!(room.roll, Roll::No);
        let needed_to = page_end(room.needed_to.max(end + margin));
        let wanted_to = page_end((end + step).min(self.end.limit()) + margin).max(needed_to);
        let runs_low = room.allocated_to < room.needed_to.max(wanted_to.saturating_sub(step / 2));
        let is_urgent = may_allocate
            && runs_low
            && room.hindrance.is_none()
            && (room.allocated_to < room.needed_to
                || step > 0 && !self.stopping && !room.fell_short);
        if !is_urgent && (now.steady_ms < room.probe_ms || self.stopping) {
            return None;
        }
        room.is_allocating = true;
        let (files, segment, from) =
            (self.files.clone(), self.segments.last().clone(), room.allocated_to);
        let allocates = is_urgent || may_allocate && from < needed_to;
        Some(Job::new(move || {
            let disk = &files.home.disk;
            let allocate = |to: u64| {
                let bytes = from - segment.base..to - segment.base;
                if from < to {
                    disk.open_or_create(&segment.path)?.allocate(bytes)?
                }
                Ok(to.max(from))
            };
            let result = if allocates {
                allocate(wanted_to).or_else(|_: io::Error| allocate(needed_to))
            } else {
                Ok(from)
            };
            let (to, space) =
                (*result.as_ref().unwrap_or(&from), disk.space(&files.home.directory).ok());
            Outcome::Allocated(Allocated {
                to,
                fell_short: allocates && to < wanted_to,
                space,
                error: result.err(),
            })
        }))
    }

    pub(super) fn handle_allocated(
        &mut self,
        Allocated { to, fell_short, space, error }: Allocated,
        now: Now,
    ) {
        let room = &mut self.room;
        (room.is_allocating, room.allocated_to, room.space) =
            (false, to, space.unwrap_or(room.space));
        room.fell_short = fell_short;
        if !matches!(room.roll, Roll::Failed { .. }) {
            room.hindrance = error.map(WriteError::passing);
        }
        let refusal = self.refusal(Demand::Send);
        self.room.probe_ms = now.steady_ms + if refusal.is_some() { RETRY_MS } else { PROBE_MS };
        let (directory, free_bytes) = (&self.files.home.directory, self.room.space.free_bytes);
        match (std::mem::replace(&mut self.room.was_refusing, refusal.is_some()), refusal) {
            (false, Some(error)) => tracing::error!(?directory, free_bytes, "{error}"),
            (true, None) => tracing::info!(?directory, free_bytes, "there is room again"),
            _ => {}
        }
    }

    /// Ends the last segment and starts another. The old one is synced first, so that a segment's
    /// existence proves that all before it are durable.
    pub(super) fn poll_roll(&mut self, now: Now) -> Option<Job> {
        let is_due = match self.room.roll {
            Roll::Wanted => true,
            Roll::Failed { retry_ms } => now.steady_ms >= retry_ms,
            Roll::No | Roll::Running => false,
        };
        if !is_due
            || !self.flights.is_empty()
            || self.durability.is_syncing()
            || self.room.is_allocating
        {
            return None;
        }
        self.room.roll = Roll::Running;
        let (files, old) = (self.files.clone(), self.segments.last().clone());
        let (mut tip, length) = (self.end.tip, self.end.tip.position - old.base);
        // It says nothing that could change, so that each try writes the same bytes.
        let closing = BlockBuilder::closing(&mut tip);
        let new = Segment::new(&files.home, tip.position, Kind::Whole, self.queues.next_number());
        Some(Job::new(move || {
            let file = files.home.disk.open_or_create(&old.path);
            Outcome::Rolled(
                match file.and_then(|file| {
                    file.set_length(new.base - old.base)
                        .and_then(|()| file.write_at(&closing, length))
                        .map(|()| file)
                }) {
                    Ok(file) => file.sync().map(|()| new.create(&files.home).map(|()| (new, tip))),
                    Err(error) => Ok(Err(error)),
                },
            )
        }))
    }

    pub(super) fn handle_rolled(&mut self, rolled: io::Result<(Arc<Segment>, Tip)>, now: Now) {
        let room = &mut self.room;
        let (segment, tip) = match rolled {
            Ok(rolled) => rolled,
            Err(error) => {
                room.roll = Roll::Failed { retry_ms: now.steady_ms + RETRY_MS };
                room.hindrance = Some(WriteError::passing(error));
                return;
            }
        };
        (room.roll, room.hindrance, room.allocated_to, room.needed_to) =
            (Roll::No, None, segment.base, 0);
        Arc::make_mut(&mut self.segments.0).push(segment.clone());
        self.usage.open(segment.base, segment.first_number);
        self.durability.handle_rolled(segment.base);
        self.end.roll(segment, tip);
        self.commit_confirmed();
    }
}
