//! One commit log, as a state machine. Its owner, on one core:
//!
//! 1. hands it input: [`Log::submit`], [`Log::read`] and the `handle_*` methods;
//! 2. carries out what [`Log::poll_action`] returns, and reports each result;
//! 3. collects output from [`Log::poll_committed`] and [`Log::poll_readable`].
//!
//! A block is whatever was submitted while the last write was under way. Batches are committed in
//! the order they were submitted, and readers see a message no sooner than its sender may be told.

mod durability;
mod job;
mod reading;
mod seal;
mod tail_end;
mod writing;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kerolox_runtime::Now;

use durability::Durability;
use job::IndexHealth;
pub use job::{Finished, Job};
pub use reading::QueueSpan;
use seal::Sealer;
pub(crate) use tail_end::TailEnd;
pub use tail_end::Write;
use writing::Flight;

use crate::files::{Files, Segments};
use crate::index::QueueTable;
use crate::read::{Backlog, FETCHED_LIFE_MS, TailCache};
use crate::snapshot::SnapshotSchedule;
use crate::{Batch, MAX_APPEND_BYTES, QueueId, WriteError};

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
    pub flush: Flush,
    /// At most 2 GiB.
    pub segment_bytes: u64,
    pub cache_bytes: usize,
    /// How much recovery may have to read.
    pub snapshot_interval_bytes: u64,
}

impl LogOptions {
    /// No message lies further into a segment than this.
    pub(crate) fn segment_capacity(&self) -> u64 {
        self.segment_bytes.max(2 * MAX_APPEND_BYTES as u64)
    }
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
    segments: Segments,
    end: TailEnd,
    durability: Durability,
    snapshots: SnapshotSchedule,
    sealer: Sealer,
    queues: QueueTable,
    cache: TailCache,
    backlog: Backlog,

    /// A batch with no token holds the owner's state for a snapshot.
    pending: VecDeque<(Batch, Option<T>)>,
    flights: VecDeque<Flight<T>>,
    committed: VecDeque<Committed<T>>,
    readable: Vec<QueueId>,

    /// When look-ups must fetch their pages again.
    forget_ms: u64,
    rolling: bool,
    indexing: bool,
    index_health: IndexHealth,
    closing: bool,
    failure: Option<WriteError>,
}

/// What recovery found.
pub(crate) struct Recovered {
    pub files: Files,
    pub segments: Segments,
    pub end: TailEnd,

    pub queues: QueueTable,
    /// How much it read that no checkpoint covers.
    pub replayed_bytes: u64,
}

impl<T> Log<T> {
    pub(crate) fn new(recovered: Recovered, options: LogOptions) -> Self {
        let Recovered { files, segments, end, queues, replayed_bytes } = recovered;
        Self {
            durability: Durability::new(options.flush, end.tip.position, replayed_bytes > 0),
            snapshots: SnapshotSchedule::new(options.snapshot_interval_bytes, replayed_bytes),
            sealer: Sealer::new(files.log, files.formats),
            files: Arc::new(files),
            options,
            segments,
            end,
            queues,
            cache: TailCache::new(options.cache_bytes),
            backlog: Backlog::default(),
            pending: VecDeque::new(),
            flights: VecDeque::new(),
            committed: VecDeque::new(),
            readable: Vec::new(),
            forget_ms: 0,
            rolling: false,
            indexing: false,
            index_health: IndexHealth::Sound,
            closing: false,
            failure: None,
        }
    }

    pub fn flush(&self) -> Flush {
        self.options.flush
    }

    pub fn failure(&self) -> Option<&WriteError> {
        self.failure.as_ref()
    }

    /// Call it until it returns `None`, after any input and on every tick.
    pub fn poll_action(&mut self, now: Now) -> Option<Action> {
        let writing = self.failure.is_none().then(|| {
            self.poll_write(now)
                .or_else(|| self.poll_sync(now))
                .or_else(|| self.poll_index_job().map(Action::Job))
        });
        writing.flatten().or_else(|| self.poll_read_job(now.steady_ms).map(Action::Job))
    }

    pub fn handle_tick(&mut self, now: Now) {
        self.backlog.expire(now.steady_ms);
        if now.steady_ms >= self.forget_ms {
            self.forget_ms = now.steady_ms + FETCHED_LIFE_MS;
            self.files.nearby.forget();
        }
    }

    /// Makes everything durable without delay, and ends with a snapshot, so that recovery has
    /// nothing to read.
    pub fn close(&mut self) {
        self.closing = true;
        self.files.closing.store(true, Relaxed);
    }

    /// Whether everything submitted so far has been committed, without a failure.
    pub fn is_written(&self) -> bool {
        self.pending.is_empty() && self.flights.is_empty() && self.failure.is_none()
    }

    pub fn is_closed(&self) -> bool {
        let written = self.is_written() && !self.awaits_snapshot();
        let indexed = self.snapshots.is_settled() && !self.indexing;
        self.closing
            && (self.failure.is_some() || written && indexed && self.durability.is_settled())
    }
}
