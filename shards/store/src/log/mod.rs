//! One commit log, as a state machine. Its owner, on one core:
//!
//! 1. hands it input: [`Log::submit`], [`Log::read`] and the `handle_*` methods;
//! 2. carries out what [`Log::poll_action`] returns, and reports each result;
//! 3. collects output from [`Log::poll_committed`] and [`Log::poll_readable`];
//! 4. then calls [`Log::offer_holds`] and [`Log::offer_snapshot`].
//!
//! A block is whatever was submitted while the last write was under way. Batches are committed in
//! the order they were submitted, and readers see a message no sooner than its sender may be told.

mod bundles;
mod compacting;
mod confirming;
mod durability;
mod expiring;
mod failing;
mod feeding;
mod following;
mod indexing;
mod job;
mod reading;
mod reclaiming;
mod room;
mod seal;
mod snapshots;
mod sparing;
mod tail_end;
mod writing;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kerolox_runtime::Now;

pub use bundles::Whole;
use compacting::Compacting;
use durability::Durability;
use expiring::Expiring;
use failing::Failure;
use feeding::Feeds;
use following::Inflow;
use indexing::Indexing;
pub use job::{Finished, Job};
pub use reading::QueueSpan;
use reclaiming::Reclaiming;
pub(crate) use room::Room;
use seal::Sealer;
use snapshots::Snapshots;
pub(crate) use tail_end::TailEnd;
pub use tail_end::Write;
use writing::Flight;

use crate::files::{Files, Home};
use crate::index::QueueTable;
use crate::read::{Backlog, FETCHED_LIFE_MS, TailCache, Unpacker};
use crate::replication::Epochs;
use crate::retention::{Ages, Usage};
use crate::segment::Segments;
use crate::{Batch, Damage, QueueId, Role, Superseded, Volume, WriteError};

/// What has happened to a batch when it is committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    /// It is on stable storage.
    Sync,
    /// The kernel has it, and a sync starts within the interval.
    Async { interval_ms: u64 },
}

#[derive(Debug, Clone, Copy)]
pub struct LogOptions {
    pub role: Role,
    pub flush: Flush,
    /// At most 2 GiB.
    pub segment_bytes: u64,
    pub cache_bytes: usize,
    /// How much recovery may have to read.
    pub snapshot_interval_bytes: u64,
    /// Kept allocated after the last message, so that notes can be written on a full disk.
    pub margin_bytes: u64,
}

pub enum Action {
    /// Answered by [`Log::handle_written`]. Under [`Flush::Sync`] the write must be durable by then.
    Write(Write),
    /// Sync the segment that was written last. Answered by [`Log::handle_synced`].
    Sync,
    Job(Job),
}

pub struct Committed<T> {
    pub token: T,
    pub batch: Batch,
    pub result: Result<(), WriteError>,
}

/// `T` is what the owner wants back with each batch.
pub struct Log<T> {
    files: Arc<Files>,
    options: LogOptions,
    volume: Arc<Volume>,
    /// The log's clock and the steady one, when it was opened or last copied a block.
    clock_set_ms: (u64, u64),
    segments: Segments,
    usage: Usage,
    ages: Ages,
    epochs: Epochs,
    queues: QueueTable,

    /// A batch with no token holds a snapshot.
    pending: VecDeque<(Batch, Option<T>)>,
    flights: VecDeque<Flight<T>>,
    /// Written, and waiting for replicas.
    unconfirmed: VecDeque<Flight<T>>,
    committed: VecDeque<Committed<T>>,
    sealer: Sealer,
    end: TailEnd,
    room: Room,
    durability: Durability,
    hastened_to: u64,
    snapshots: Snapshots,
    indexing: Indexing,
    expiring: Expiring,
    compacting: Compacting,
    reclaiming: Reclaiming,

    confirmed: u64,
    /// Where the last block with contents ended when the log was opened.
    opened_end: u64,
    feeds: Feeds,
    inflow: Inflow,
    /// The last that was found, for another replica to mend.
    damage: Option<Damage>,

    cache: TailCache,
    backlog: Backlog,
    unpacker: Unpacker,
    /// For the readers of queues that have no lore.
    nothing: Superseded,
    readable: Vec<QueueId>,
    /// When look-ups must fetch their pages again.
    forget_ms: u64,

    stopping: bool,
    /// When a log that is stopping no longer waits for its replicas.
    giving_up_ms: Option<u64>,
    closing: bool,
    failure: Option<Failure>,
}

/// What recovery found.
pub(crate) struct Recovered {
    pub files: Files,
    pub segments: Segments,
    pub usage: Usage,
    pub ages: Ages,
    pub epochs: Epochs,
    pub queues: QueueTable,
    pub end: TailEnd,
    pub room: Room,
    /// Where its last block that is not empty ends.
    pub contents_end: u64,
    pub confirmed: u64,
    /// Where it started to read.
    pub start: u64,
    pub uptime_ms: u64,
    /// The last snapshot's positions, and how much it read that no checkpoint covers.
    pub snapshot: Range<u64>,
    pub replayed_bytes: u64,
}

impl<T> Log<T> {
    pub(crate) fn new(
        recovered: Recovered,
        options: LogOptions,
        volume: Arc<Volume>,
        now: Now,
    ) -> Self {
        let Recovered {
            files,
            segments,
            usage,
            ages,
            mut epochs,
            queues,
            end,
            room,
            replayed_bytes,
            ..
        } = recovered;
        let mut snapshots =
            Snapshots::new(options.snapshot_interval_bytes, recovered.snapshot, replayed_bytes);
        // Its first block then gives every replica the state that it starts from.
        snapshots.is_opening = options.role == Role::SyncMaster;
        snapshots.is_requested = snapshots.is_opening;
        if options.role == Role::Slave {
            snapshots.checkpointed = recovered.start;
        } else {
            epochs.handle_block(end.tip.epoch, end.tip.position);
        }
        let mut feeds = Feeds::default();
        if options.role == Role::SyncMaster {
            // For the master before it, which may only be restarting.
            feeds.sparing.add(recovered.confirmed, None);
        }
        Self {
            durability: Durability::new(
                options.flush,
                (end.tip.position, recovered.contents_end),
                replayed_bytes > 0 && options.role != Role::Slave,
            ),
            hastened_to: 0,
            snapshots,
            sealer: Sealer::new(files.home.log, files.home.formats),
            files: Arc::new(files),
            options,
            volume,
            clock_set_ms: (recovered.uptime_ms, now.steady_ms),
            segments,
            usage,
            ages,
            epochs,
            queues,
            pending: VecDeque::new(),
            flights: VecDeque::new(),
            unconfirmed: VecDeque::new(),
            committed: VecDeque::new(),
            end,
            room,
            indexing: Indexing::default(),
            expiring: Expiring::default(),
            compacting: Compacting::default(),
            reclaiming: Reclaiming::default(),
            confirmed: if options.role == Role::Master { u64::MAX } else { recovered.confirmed },
            opened_end: recovered.contents_end,
            feeds,
            inflow: Inflow::default(),
            damage: None,
            cache: TailCache::new(options.cache_bytes),
            backlog: Backlog::default(),
            unpacker: Unpacker::default(),
            nothing: Superseded::default(),
            readable: Vec::new(),
            forget_ms: 0,
            stopping: false,
            giving_up_ms: None,
            closing: false,
            failure: None,
        }
    }

    pub fn role(&self) -> Role {
        self.options.role
    }

    /// Its volume's, when it last looked.
    pub fn space(&self) -> kerolox_runtime::disk::Space {
        self.room.space
    }

    pub fn has_blocks(&self) -> bool {
        self.end.tip.position > 0
    }

    pub(crate) fn home(&self) -> &Home {
        &self.files.home
    }

    pub fn flush(&self) -> Flush {
        self.options.flush
    }

    /// How long the log has been open, in all its runs. It never jumps, and a crash takes it back no
    /// further than the last block, so it is the clock for ages and deadlines that are written down.
    /// A slave sets it by each block that it copies.
    pub fn uptime_ms(&self, now: Now) -> u64 {
        self.clock_set_ms.0 + now.steady_ms.saturating_sub(self.clock_set_ms.1)
    }

    /// Call it until it returns `None`, after any input and on every tick.
    pub fn poll_action(&mut self, now: Now) -> Option<Action> {
        let write = match self.role() {
            _ if self.failure.is_some() => None,
            Role::Slave => self.poll_copy(now),
            _ => self.poll_write(now),
        };
        write
            .or_else(|| self.poll_upkeep(now))
            .or_else(|| self.poll_rebuild(now).or_else(|| self.poll_load(now)).map(Action::Job))
    }

    fn poll_upkeep(&mut self, now: Now) -> Option<Action> {
        if self.failure.is_some() {
            return self.poll_cut().map(Action::Job);
        }
        self.poll_sync(now).or_else(|| {
            self.poll_room(now)
                .or_else(|| self.poll_feed_read())
                .or_else(|| self.poll_index_write(now))
                .or_else(|| self.poll_watermark(now))
                .or_else(|| self.poll_compaction(now))
                .or_else(|| self.poll_expiry(now))
                .or_else(|| self.poll_cleaning())
                .or_else(|| self.poll_deletion())
                .map(Action::Job)
        })
    }

    pub fn handle_tick(&mut self, now: Now) {
        self.backlog.expire(now.steady_ms);
        self.tick_confirming(now);
        if now.steady_ms >= self.forget_ms {
            self.forget_ms = now.steady_ms + FETCHED_LIFE_MS;
            self.files.nearby.forget();
        }
        if !self.stopping {
            self.snapshots.handle_tick(now.steady_ms);
            if !self.volume.has_unconfirmed_metadata.load(Relaxed) {
                self.tick_expiry(now);
            }
            self.tick_reclaiming(now);
        }
    }

    /// Starts no more retention, and fails rather than wait for room.
    pub fn begin_stopping(&mut self) {
        self.stopping = true;
        self.files.closing.store(true, Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// Makes everything durable without delay, and ends with a snapshot, so that recovery has
    /// nothing to read.
    pub fn close(&mut self) {
        self.begin_stopping();
        self.closing = true;
    }

    /// Whether everything submitted so far has been committed, without a failure.
    pub fn is_written(&self) -> bool {
        self.pending.is_empty() && !self.has_uncommitted() && self.failure.is_none()
    }

    fn has_uncommitted(&self) -> bool {
        !self.flights.is_empty() || !self.unconfirmed.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        let written = self.is_written() && !self.awaits_snapshot() && self.durability.is_settled();
        let indexed = self.indexing.hindrance().is_some()
            || self.is_checkpointed() && !self.indexing.is_writing;
        self.closing && self.failure.as_ref().map_or(written && indexed, Failure::is_settled)
    }
}
