//! One queue's entries: the recent ones, and the way to the rest.

use std::ops::Range;
use std::sync::Arc;

use super::entry::Entry;
use super::extents::Extents;
use super::recent::Recent;
use crate::files::Files;
use crate::lore::{Gone, Lore};
use crate::snapshot::QueueSummary;
use crate::{QueueId, ReadError, Retention};

/// A queue's times follow a clock that has been set back by more than this.
const CLOCK_TOLERANCE_MS: u64 = 60_000;
/// A search by a producer's time reads about this much.
const STRETCH_BYTES: u64 = 16 << 20;

/// `recent_start() <= indexed <= committed <= summary.end`.
#[derive(Default)]
pub struct Queue {
    pub summary: QueueSummary,
    /// Readers see the offsets before this. The rest are in blocks that are still being written.
    pub committed: u64,
    pub retention: Retention,
    /// It has been deleted, and stays only until its messages have been counted out.
    pub removed: bool,
    /// None of its messages is before this position.
    pub oldest_position: u64,
    /// Its owner has deleted the offsets before the first of these, and expiry has caught up with the second.
    pub floor: (u64, u64),
    /// Its topic, and its number there.
    pub name: Option<(Arc<str>, u32)>,
    pub lore: Option<Box<Lore>>,
    /// The index file has the entries before this.
    pub(super) indexed: u64,
    pub(super) extents: Extents,
    /// The entries up to `summary.end`.
    pub(super) recent: Recent,
}

impl Queue {
    pub(super) fn starting_at(start: u64, removed: bool) -> Self {
        let summary = QueueSummary { start, end: start, ..QueueSummary::default() };
        Self { summary, committed: start, indexed: start, removed, ..Self::default() }
    }

    /// The time to store a message with: no earlier than the one before, or a search by time could not
    /// bisect. But a clock that was once far ahead must not date every later message.
    pub fn store_time(&mut self, wall_ms: u64) -> u64 {
        let summary = &mut self.summary;
        if !(wall_ms..=wall_ms.saturating_add(CLOCK_TOLERANCE_MS)).contains(&summary.last_stored_ms)
        {
            summary.last_stored_ms = wall_ms;
        }
        if summary.end == 0 {
            summary.first_stored_ms = summary.last_stored_ms;
        }
        summary.last_stored_ms
    }

    pub fn offsets(&self) -> Range<u64> {
        self.summary.start..self.committed
    }

    /// No transaction is undecided before this.
    #[inline]
    pub fn stable_end(&self) -> u64 {
        self.lore.as_ref().map_or(self.committed, |it| it.producers.stable_end(self.committed))
    }

    pub fn gone(&self) -> &Gone {
        static NOTHING: Gone = Gone(None);
        self.lore.as_ref().map_or(&NOTHING, |lore| &lore.compacted.superseded.gone)
    }

    /// Counts in records whose entries have just been added.
    #[inline]
    pub fn count(&mut self, bytes: u64, latest_born_ms: i64) {
        let summary = &mut self.summary;
        summary.bytes = summary.bytes.saturating_add(bytes);
        summary.stretch_bytes = summary.stretch_bytes.saturating_add(bytes);
        summary.latest_born_ms = summary.latest_born_ms.max(latest_born_ms);
        if summary.stretch_bytes >= STRETCH_BYTES {
            let latest_ms = std::mem::take(&mut summary.latest_born_ms);
            self.lore.get_or_insert_default().births.push((summary.end, latest_ms));
            summary.stretch_bytes = 0;
        }
    }

    /// Spares the index file the entries of expired messages, once a snapshot says that they are.
    pub(super) fn forget_expired(&mut self) {
        self.recent.drop_first(self.summary.start.saturating_sub(self.recent_start()) as usize);
        self.indexed = self.indexed.max(self.summary.start);
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, messages: usize) {
        self.recent.push(entry, messages);
        self.summary.end += messages as u64;
    }

    pub fn append(&mut self, entries: &Recent) {
        self.recent.append(entries);
        self.summary.end += entries.len() as u64;
    }

    pub fn recent_start(&self) -> u64 {
        self.summary.end - self.recent.len() as u64
    }

    /// Neither of these takes an offset before [`Queue::recent_start`].
    #[inline]
    pub fn recent_entry(&self, offset: u64) -> Entry {
        self.recent.get((offset - self.recent_start()) as usize)
    }

    /// Each entry, with how many of the offsets it is for.
    #[inline]
    pub fn recent_stretches(&self, offsets: Range<u64>) -> impl Iterator<Item = (Entry, usize)> {
        self.recent.stretches(self.places(offsets))
    }

    pub(super) fn copy_recent(&self, offsets: Range<u64>) -> Recent {
        self.recent.slice(self.places(offsets))
    }

    /// The first recent offset whose run is not before the position.
    pub(super) fn first_recent_from(&self, position: u64) -> u64 {
        self.recent_start() + self.recent.first_from(position) as u64
    }

    fn places(&self, offsets: Range<u64>) -> Range<usize> {
        let start = self.recent_start();
        (offsets.start - start) as usize..(offsets.end - start) as usize
    }

    /// Of the entries that are in the index file, which takes no copy.
    pub(super) fn view_of_file(&self, id: QueueId, reading: Arc<()>) -> QueueView {
        let recent_start = self.indexed;
        let (offsets, extents) = (self.summary.start..recent_start, self.extents.clone());
        let gone = self.gone().clone();
        QueueView {
            id,
            offsets,
            gone,
            extents,
            recent_start,
            recent: Recent::default(),
            _reading: reading,
        }
    }

    pub(super) fn view(&self, id: QueueId, offsets: Range<u64>, reading: Arc<()>) -> QueueView {
        let recent_start = self.recent_start().clamp(offsets.start, offsets.end);
        let in_memory =
            (recent_start < offsets.end).then(|| self.copy_recent(recent_start..offsets.end));
        let recent = in_memory.unwrap_or_default();
        QueueView { offsets, recent_start, recent, ..self.view_of_file(id, reading) }
    }
}

/// What a helper thread needs to look up some committed offsets.
pub struct QueueView {
    pub id: QueueId,
    pub offsets: Range<u64>,
    pub gone: Gone,
    pub(super) extents: Extents,
    recent_start: u64,
    recent: Recent,
    /// Keeps its part of the index file from being used for something else.
    _reading: Arc<()>,
}

impl QueueView {
    /// The entries for some of the view's offsets. It may wait for the disk.
    pub fn entries(&self, files: &Files, offsets: Range<u64>) -> Result<Vec<Entry>, ReadError> {
        let mut entries = Vec::with_capacity(offsets.clone().count());
        let split = self.recent_start.clamp(offsets.start, offsets.end);
        for (at, stretch) in self.extents.locate(offsets.start..split) {
            if self.gone.skip(stretch.start) >= stretch.end {
                entries.extend(stretch.map(|_| Entry::GONE));
            } else {
                entries.extend(Entry::read(files, at.ok_or(ReadError::Index)?, self.id, stretch)?);
            }
        }
        let place = |offset: u64| offset.saturating_sub(self.recent_start) as usize;
        entries.extend(self.recent.each(place(split)..place(offsets.end)));
        for gone in self.gone.from(offsets.start).iter().take_while(|it| it.start < offsets.end) {
            let index =
                |offset: u64| (offset.clamp(offsets.start, offsets.end) - offsets.start) as usize;
            entries[index(gone.start)..index(gone.end)].fill(Entry::GONE);
        }
        Ok(entries)
    }
}
