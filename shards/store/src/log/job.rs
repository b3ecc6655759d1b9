//! The work that a log hands to helper threads, and what comes back.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use kerolox_runtime::Now;
use kerolox_runtime::disk::Space;

use super::Log;
use super::room::Allocated;
use crate::block::Tip;
use crate::index::IndexWrite;
use crate::read::{Window, WindowKey};
use crate::retention::{Cleaning, Expired, Passed};
use crate::segment::Segment;
use crate::{FeedError, FeedId, OpenError, ReadError};

/// May wait for the disk. Its result goes to [`Log::handle_finished`].
pub struct Job(Box<dyn FnOnce() -> Outcome + Send>);

impl Job {
    pub(super) fn new(work: impl FnOnce() -> Outcome + Send + 'static) -> Self {
        Self(Box::new(work))
    }

    pub fn run(self) -> Finished {
        Finished(self.0())
    }
}

pub struct Finished(Outcome);

pub(super) enum Outcome {
    Allocated(Allocated),
    /// The outer error is a failed sync. After the inner one, the roll can be tried again.
    Rolled(io::Result<io::Result<(Arc<Segment>, Tip)>>),
    Cut(io::Result<()>),
    Indexed(Box<IndexWrite>, io::Result<()>),
    Rebuilt(Result<(), OpenError>),
    Marked,
    Fed(FeedId, Result<Bytes, FeedError>),
    Loaded(WindowKey, Result<Window, ReadError>),
    Expired(Vec<Expired>, Option<ReadError>),
    Compacted(Result<Option<Passed>, ReadError>),
    /// An error comes with the first position of the segment that was being read.
    Cleaned(Result<Box<Cleaning>, (OpenError, Option<u64>)>),
    /// With the segments that are left.
    Deleted(Vec<Arc<Segment>>, Option<Space>),
}

impl<T> Log<T> {
    pub fn handle_finished(&mut self, finished: Finished, now: Now) {
        match finished.0 {
            Outcome::Allocated(allocated) => self.handle_allocated(allocated, now),
            Outcome::Rolled(Ok(rolled)) => self.handle_rolled(rolled, now),
            Outcome::Rolled(Err(error)) => self.fail(error),
            Outcome::Cut(result) => self.handle_cut(result),
            Outcome::Indexed(write, result) => self.handle_indexed(*write, result, now),
            Outcome::Rebuilt(result) => self.handle_rebuilt(result, now),
            Outcome::Marked => self.durability.handle_marked(),
            Outcome::Fed(feed, read) => self.handle_fed(feed, read),
            Outcome::Loaded(key, result) => self.handle_loaded(&key, result, now),
            Outcome::Expired(expired, error) => self.handle_expired(expired, error, now),
            Outcome::Compacted(result) => self.handle_compacted(result, now),
            Outcome::Cleaned(result) => self.handle_cleaned(result, now),
            Outcome::Deleted(rest, space) => self.handle_deleted(rest, space, now),
        }
    }
}
