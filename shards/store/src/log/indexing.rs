//! Keeps the index file and the checkpoint up with the log. Both are derived, so a failure to write
//! them loses nothing, and is tried again.

use std::io;

use kerolox_runtime::Now;

use super::job::Outcome;
use super::{Job, Log};
use crate::index::IndexWrite;
use crate::replication::Followed;
use crate::{OpenError, ReadError, Role, WriteError};

const WRITE_RETRY_MS: u64 = 250;
/// A rebuild reads the whole log, so the wait after a failure doubles up to this.
const MAX_REBUILD_RETRY_MS: u64 = 60_000;

#[derive(Default)]
pub(super) struct Indexing {
    pub is_writing: bool,
    pub is_checkpointing: bool,
    /// How much of the log was durable at the last write.
    durable: u64,
    /// A write that failed, and when to try it again.
    failed: Option<(IndexWrite, u64)>,
    hindrance: Option<WriteError>,
    is_damaged: bool,
    is_rebuilding: bool,
    rebuild_ms: u64,
    rebuild_wait_ms: u64,
}

impl Indexing {
    /// Why the index cannot be written just now.
    pub fn hindrance(&self) -> Option<&WriteError> {
        self.hindrance.as_ref()
    }
}

impl<T> Log<T> {
    pub(super) fn poll_index_write(&mut self, now: Now) -> Option<Job> {
        let (settled, is_slave) = (self.settled(), self.role() == Role::Slave);
        let (indexing, durable) = (&mut self.indexing, self.durability.durable);
        let mut write = if indexing.is_writing {
            return None;
        } else if indexing.failed.is_some() {
            indexing.failed.take_if(|(_, retry_ms)| now.steady_ms >= *retry_ms)?.0
        } else if let Some(snapshot) = self.snapshots.poll_checkpoint(settled) {
            let mut write = self.queues.start_write(durable);
            write.followed = is_slave.then(|| Followed::by_slave(Some(snapshot.clone())));
            self.queues.add_checkpoint(&mut write, snapshot);
            indexing.is_checkpointing = true;
            write
        } else if self.queues.wants_write() && durable > indexing.durable {
            self.queues.start_write(durable)
        } else {
            return None;
        };
        (indexing.is_writing, indexing.durable) = (true, durable);
        let files = self.files.clone();
        Some(Job::new(move || {
            let result = write.run(&files);
            Outcome::Indexed(Box::new(write), result)
        }))
    }

    pub(super) fn handle_indexed(&mut self, write: IndexWrite, result: io::Result<()>, now: Now) {
        self.indexing.is_writing = false;
        match result {
            Ok(()) => {
                (self.indexing.hindrance, self.indexing.is_checkpointing) = (None, false);
                write
                    .snapshot_position()
                    .inspect(|&position| self.snapshots.handle_checkpointed(position));
                self.queues.finish_write(write, self.cache.start());
            }
            Err(error) => {
                if self.indexing.hindrance.is_none() {
                    let directory = &self.files.home.directory;
                    tracing::error!(?directory, %error, "cannot write the index; refusing sends until that works. Check the disk");
                }
                self.indexing.hindrance = Some(WriteError::passing(error));
                self.indexing.failed = Some((write, now.steady_ms + WRITE_RETRY_MS));
            }
        }
    }

    /// Reports a failed read, and starts the repair if there is one.
    pub fn handle_read_error(&mut self, error: &ReadError) {
        if let ReadError::Damaged(damage) = error {
            self.damage = Some(damage.clone());
        }
        match error {
            ReadError::Index => self.indexing.is_damaged |= !self.indexing.is_rebuilding,
            _ => {
                tracing::error!(%error, "cannot serve a read; check the disk, and run `kerolox store check` if it goes on")
            }
        }
    }

    pub(super) fn poll_rebuild(&mut self, now: Now) -> Option<Job> {
        let indexing = &mut self.indexing;
        if !indexing.is_damaged || now.steady_ms < indexing.rebuild_ms || self.stopping {
            return None;
        }
        (indexing.is_damaged, indexing.is_rebuilding) = (false, true);
        let (mut rebuild, written) = (self.queues.start_rebuild(), self.durability.written);
        rebuild.is_gentle = true;
        let (files, segments) = (self.files.clone(), self.segments.clone());
        tracing::warn!(directory = ?files.home.directory, "the index is damaged; rebuilding it");
        Some(Job::new(move || Outcome::Rebuilt(rebuild.run(&files, &segments, written))))
    }

    pub(super) fn handle_rebuilt(&mut self, result: Result<(), OpenError>, now: Now) {
        self.indexing.is_rebuilding = false;
        if let Err(error) = result {
            if let OpenError::Damaged(damage) = &error {
                self.damage = Some(damage.clone());
            }
            let wait_ms = &mut self.indexing.rebuild_wait_ms;
            *wait_ms = (*wait_ms * 2).clamp(WRITE_RETRY_MS, MAX_REBUILD_RETRY_MS);
            self.indexing.rebuild_ms = now.steady_ms + *wait_ms;
            return tracing::error!(%error, "cannot rebuild the index; stop the broker and run `kerolox store check`");
        }
        self.indexing.rebuild_wait_ms = 0;
        tracing::info!(directory = ?self.files.home.directory, "the index has been rebuilt");
        self.backlog.forget_failures();
    }
}
