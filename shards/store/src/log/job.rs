//! The work that a log hands to helper threads, and what comes back.

use std::io;
use std::sync::Arc;

use kerolox_runtime::Now;

use super::Log;
use crate::files::Segment;
use crate::index::IndexWrite;
use crate::read::{Window, WindowKey};
use crate::{OpenError, ReadError};

/// May wait for the disk. Its result goes to [`Log::handle_finished`].
pub struct Job(Box<dyn FnOnce() -> Outcome + Send>);

impl Job {
    pub fn run(self) -> Finished {
        Finished(self.0())
    }
}

pub struct Finished(Outcome);

enum Outcome {
    Rolled(io::Result<Arc<Segment>>),
    Indexed(io::Result<IndexWrite>),
    Loaded(WindowKey, Result<Window, ReadError>),
    Rebuilt(Result<(), OpenError>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IndexHealth {
    Sound,
    Damaged,
    /// It stays so if the rebuild fails, since another would fail too.
    Rebuilding,
}

impl<T> Log<T> {
    /// Ends the last segment and starts another. The old one is synced first, so that a segment's
    /// existence proves that all before it are durable.
    pub(super) fn roll_job(&mut self) -> Job {
        self.rolling = true;
        let (files, old) = (self.files.clone(), self.segments.last().clone());
        let new = files.segment(self.end.next_segment_base(), self.options.segment_capacity());
        let roll = move || {
            let file = files.disk.open(&old.path)?;
            file.set_length(new.base - old.base)?;
            file.sync()?;
            files.create_segment(&new).map(|()| new)
        };
        Job(Box::new(|| Outcome::Rolled(roll())))
    }

    pub(super) fn poll_index_job(&mut self) -> Option<Job> {
        if self.indexing {
            return None;
        }
        let snapshot = self.snapshots.poll_checkpoint(self.durability.durable);
        if snapshot.is_none() && !self.queues.wants_write() {
            return None;
        }
        self.indexing = true;
        let write = self.queues.start_write(snapshot);
        let files = self.files.clone();
        Some(Job(Box::new(move || Outcome::Indexed(write.run(&files).map(|()| write)))))
    }

    pub(super) fn poll_read_job(&mut self, now_ms: u64) -> Option<Job> {
        if self.index_health == IndexHealth::Damaged {
            self.index_health = IndexHealth::Rebuilding;
            let (rebuild, written) = (self.queues.start_rebuild(), self.durability.written);
            let (files, segments) = (self.files.clone(), self.segments.clone());
            tracing::warn!(directory = ?files.directory, "the index is damaged; rebuilding it");
            return Some(Job(Box::new(move || {
                Outcome::Rebuilt(rebuild.run(&files, &segments, written))
            })));
        }
        loop {
            let (key, length) = self.backlog.poll_load()?;
            match self.source(key.queue, key.offset..key.offset_limit()) {
                Some(source) => {
                    let load =
                        move || Outcome::Loaded(key.clone(), source.load(&key.filter, length));
                    return Some(Job(Box::new(load)));
                }
                // The queue has been removed, so nobody will look at this.
                None => self.backlog.handle_loaded(&key, Err(ReadError::Index), now_ms),
            }
        }
    }

    pub fn handle_finished(&mut self, finished: Finished, now: Now) {
        match finished.0 {
            Outcome::Rolled(Ok(segment)) => {
                self.rolling = false;
                Arc::make_mut(&mut self.segments.0).push(segment.clone());
                self.durability.handle_rolled(segment.base);
                self.end.roll(segment);
            }
            Outcome::Indexed(Ok(write)) => {
                self.indexing = false;
                self.queues.finish_write(write, self.cache.start());
            }
            Outcome::Rolled(Err(error)) | Outcome::Indexed(Err(error)) => self.fail(error),
            Outcome::Loaded(key, result) => {
                if let Err(error) = &result {
                    self.handle_read_error(error);
                }
                self.backlog.handle_loaded(&key, result, now.steady_ms);
                self.readable.push(key.queue);
            }
            Outcome::Rebuilt(Ok(())) => {
                tracing::info!(directory = ?self.files.directory, "the index has been rebuilt");
                self.index_health = IndexHealth::Sound;
                self.backlog.forget_failures();
            }
            Outcome::Rebuilt(Err(error)) => tracing::error!(%error, "cannot rebuild the index"),
        }
    }

    /// Reports a failed read, and starts the repair if there is one.
    pub fn handle_read_error(&mut self, error: &ReadError) {
        match error {
            ReadError::Index if self.index_health == IndexHealth::Sound => {
                self.index_health = IndexHealth::Damaged;
            }
            ReadError::Index => {}
            _ => tracing::error!(%error, "cannot serve a read"),
        }
    }
}
