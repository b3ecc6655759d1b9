//! One queue's entries: the recent ones, and the way to the rest.

use std::ops::Range;

use super::entry::Entry;
use super::extents::Extents;
use crate::files::Files;
use crate::snapshot::QueueSummary;
use crate::{QueueId, ReadError};

/// `recent_start() <= indexed <= committed <= summary.end`.
#[derive(Default)]
pub struct Queue {
    pub summary: QueueSummary,
    /// Readers see the offsets before this. The rest are in blocks that are still being written.
    pub committed: u64,
    /// The index file has the entries before this.
    pub(super) indexed: u64,
    pub(super) extents: Extents,
    /// The entries up to `summary.end`.
    pub(super) recent: Vec<Entry>,
}

impl Queue {
    /// The time to store a message with: never earlier than the one before, or a search by time
    /// could not bisect.
    pub fn store_time(&mut self, wall_ms: u64) -> u64 {
        self.summary.last_stored_ms = self.summary.last_stored_ms.max(wall_ms);
        if self.summary.end == 0 {
            self.summary.first_stored_ms = self.summary.last_stored_ms;
        }
        self.summary.last_stored_ms
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.recent.push(entry);
        self.summary.end += 1;
    }

    pub fn extend(&mut self, entries: &[Entry]) {
        self.recent.extend_from_slice(entries);
        self.summary.end += entries.len() as u64;
    }

    pub fn recent_start(&self) -> u64 {
        self.summary.end - self.recent.len() as u64
    }

    /// The entries for `offsets`, none of which is before [`Queue::recent_start`].
    pub fn recent(&self, offsets: Range<u64>) -> &[Entry] {
        let start = self.recent_start();
        &self.recent[(offsets.start - start) as usize..(offsets.end - start) as usize]
    }

    /// Of the entries that are in the index file, which takes no copy.
    pub fn view_of_file(&self, id: QueueId) -> QueueView {
        QueueView {
            id,
            offsets: 0..self.indexed,
            extents: self.extents.clone(),
            recent_start: self.indexed,
            recent: Vec::new(),
        }
    }

    /// What a helper thread needs to look up some committed offsets.
    pub fn view(&self, id: QueueId, offsets: Range<u64>) -> QueueView {
        let recent_start = self.recent_start().clamp(offsets.start, offsets.end);
        let in_memory =
            (recent_start < offsets.end).then(|| self.recent(recent_start..offsets.end));
        let recent = in_memory.unwrap_or_default().to_vec();
        QueueView { id, offsets, extents: self.extents.clone(), recent_start, recent }
    }
}

pub struct QueueView {
    pub id: QueueId,
    pub offsets: Range<u64>,
    extents: Extents,
    recent_start: u64,
    recent: Vec<Entry>,
}

impl QueueView {
    /// The entries for some of the view's offsets. It may wait for the disk.
    pub fn entries(&self, files: &Files, offsets: Range<u64>) -> Result<Vec<Entry>, ReadError> {
        let mut entries = Vec::with_capacity(offsets.clone().count());
        let split = self.recent_start.clamp(offsets.start, offsets.end);
        for (at, stretch) in self.extents.locate(offsets.start..split) {
            entries.extend(Entry::read(files, at, self.id, stretch)?);
        }
        let in_memory = |offset| self.recent[(offset - self.recent_start) as usize];
        entries.extend((split..offsets.end).map(in_memory));
        Ok(entries)
    }
}
