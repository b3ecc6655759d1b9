//! A log's queues, as their readers see them.

use std::ops::Range;

use kerolox_runtime::Now;

use super::job::Outcome;
use super::{Job, Log};
use crate::index::QueueView;
use crate::read::{Source, Window, WindowKey};
use crate::segment::Cleaned;
use crate::{
    Found, KeyQuery, KeySearch, Limits, Lookup, OpenError, QueueId, ReadError, Retention, Search,
    Stored, TagFilter,
};

/// About a page of the index.
const HOLDS_PER_READ: u64 = 200;

/// The messages of a queue that can be read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QueueSpan {
    pub offsets: Range<u64>,
    /// With the messages that wait for a transaction's end, and those after them.
    pub unstable_end: u64,
    pub bytes: u64,
    /// When the very first was stored, if there has been one.
    pub first_stored_ms: Option<u64>,
}

impl<T> Log<T> {
    /// Queues are added in the order of their ids. Adding one again changes its retention.
    pub fn add_queue(&mut self, id: QueueId, retention: Retention) {
        self.queues.add(id, retention);
    }

    pub fn remove_queue(&mut self, id: QueueId) {
        self.queues.remove(id);
    }

    pub fn newest_queue(&self) -> Option<QueueId> {
        self.queues.ids().max()
    }

    /// Recovery finds every queue that the log ever had. This drops those since deleted, and says
    /// which id comes next, so that none of them can pass for a new one.
    pub fn retain_queues(&mut self, next_id: QueueId, keep: impl Fn(QueueId) -> bool) {
        self.queues.retain(next_id, keep);
    }

    /// Gives `visit` each of the ascending `numbers` with at least the low 47 bits of the value that it is held
    /// with. An owner's snapshot therefore needs only the numbers. It blocks, so it is for start-up.
    pub fn read_holds(
        &self,
        numbers: impl Iterator<Item = u64>,
        mut visit: impl FnMut(u64, u64),
    ) -> Result<(), OpenError> {
        let (mut numbers, mut rebuilt) = (numbers.peekable(), false);
        for (segment, _, own) in self.segments.spans() {
            let missing = || OpenError::from(segment.damage(0, "a held message is missing"));
            let failed = |error| match error {
                ReadError::Damaged(damage) => OpenError::from(damage),
                _ => segment.damage(0, "its table of runs cannot be read").into(),
            };
            if numbers.peek().is_none_or(|&number| number >= own.end) {
                continue;
            }
            if let Some(mut cleaned) =
                Cleaned::open(segment, &*self.files.home.disk).map_err(failed)?
            {
                while let Some(number) = numbers.next_if(|&number| number < own.end) {
                    let row = cleaned
                        .by_number(number)
                        .map_err(failed)?
                        .filter(|row| row.first_number == number);
                    visit(number, row.and_then(|row| row.hold()).ok_or_else(missing)?);
                }
            }
            while let Some(&first) = numbers.peek().filter(|&&number| number < own.end) {
                let wanted = first..own.end.min(first.saturating_add(HOLDS_PER_READ));
                let view = self.queues.view(QueueId::NUMBERED, wanted).ok_or_else(missing)?;
                let entries = match view.entries(&self.files, view.offsets.clone()) {
                    Err(_) if !std::mem::replace(&mut rebuilt, true) => {
                        self.queues.start_rebuild().run(
                            &self.files,
                            &self.segments,
                            self.durability.written,
                        )?;
                        continue;
                    }
                    entries => entries.map_err(|_| missing())?,
                };
                while let Some(number) = numbers.next_if(|number| view.offsets.contains(number)) {
                    visit(number, entries[(number - first) as usize].hold().ok_or_else(missing)?);
                }
            }
        }
        Ok(())
    }

    /// `None` if the queue has been removed.
    pub fn span(&self, id: QueueId) -> Option<QueueSpan> {
        let Some(queue) = self.queues.get(id) else {
            return (!self.queues.is_removed(id)).then(QueueSpan::default);
        };
        let first_stored_ms = (queue.committed > 0).then_some(queue.summary.first_stored_ms);
        let start = queue.summary.start.max(queue.floor.0.min(queue.committed));
        let (offsets, bytes) = (start..queue.stable_end().max(start), queue.summary.bytes);
        Some(QueueSpan { offsets, unstable_end: queue.committed, bytes, first_stored_ms })
    }

    /// Whether a message that was found has neither expired nor lost its queue.
    pub fn keeps(&self, stored: &Stored) -> bool {
        let span = self.span(stored.queue);
        span.is_some_and(|span| stored.hold.is_some() || stored.offset >= span.offsets.start)
    }

    /// Reads from an offset within the queue's span, or at its end. `None` means that the disk has
    /// been asked: try again when [`Log::poll_readable`] names the queue.
    pub fn read(
        &mut self,
        id: QueueId,
        offset: u64,
        filter: &TagFilter,
        limits: Limits,
    ) -> Result<Option<Found>, ReadError> {
        match self.queues.get(id).filter(|it| it.lore.as_ref().is_some_and(|lore| !lore.is_plain()))
        {
            Some(queue) => self.read_unpacked(id, offset..queue.stable_end(), filter, limits),
            None => self.read_records(id, offset, filter, limits),
        }
    }

    pub(super) fn read_records(
        &mut self,
        id: QueueId,
        offset: u64,
        filter: &TagFilter,
        limits: Limits,
    ) -> Result<Option<Found>, ReadError> {
        let mut found = Found::new(offset, limits);
        let Some(queue) = self.queues.get(id).filter(|queue| offset < queue.committed) else {
            return Ok(Some(found));
        };
        let is_backlog = |offset| offset < queue.committed && !self.cache.holds(queue, offset);
        if !is_backlog(offset) {
            self.cache.read(queue, filter, &mut found);
            return Ok(Some(found));
        }
        Ok(self.backlog.read(id, filter, &mut found, is_backlog)?.then_some(found))
    }

    /// A queue that has new messages, or whose read from disk has finished.
    pub fn poll_readable(&mut self) -> Option<QueueId> {
        self.readable.pop()
    }

    /// `None` if the queue has no messages. An error goes to [`Log::handle_read_error`].
    pub fn search(&self, id: QueueId, time_ms: u64) -> Option<Search> {
        Some(Search { source: self.source(id, self.span(id)?.offsets)?, time_ms })
    }

    /// `None` if no committed message has the number. An error goes to [`Log::handle_read_error`].
    pub fn look_up(&self, number: u64) -> Option<Lookup> {
        self.look_up_at(QueueId::NUMBERED, number)
    }

    /// Like [`Log::look_up`], by queue and offset.
    pub fn look_up_at(&self, id: QueueId, offset: u64) -> Option<Lookup> {
        let queue = self.queues.get(id).filter(|queue| queue.offsets().contains(&offset))?;
        Some(Lookup(if self.cache.holds(queue, offset) {
            Ok(self.cache.record((id, queue), offset)?)
        } else {
            Err(self.source(id, offset..offset + 1)?)
        }))
    }

    /// Of the first offset from this one on that compaction has not removed with its run.
    pub fn look_up_from(&self, id: QueueId, offset: u64) -> Option<Lookup> {
        self.look_up_at(id, self.queues.get(id)?.gone().skip(offset))
    }

    /// An error goes to [`Log::handle_read_error`].
    pub fn search_keys(&self, query: KeyQuery) -> KeySearch {
        let indexed = || Some(self.source_of(self.queues.view_of_file(QueueId::NUMBERED)?));
        self.queues.keys.search(query, &self.segments, |number| self.look_up(number), indexed)
    }

    pub(super) fn poll_load(&mut self, now: Now) -> Option<Job> {
        loop {
            let (key, length) = self.backlog.poll_load(self.durability.has_written_lately())?;
            let source = self.source(
                key.queue,
                key.offset..key.offset_limit(self.queues.get(key.queue), length),
            );
            if let Some(source) = source.filter(|source| source.queue.offsets.start == key.offset) {
                return Some(Job::new(move || {
                    Outcome::Loaded(key.clone(), source.load(&key.filter, length))
                }));
            }
            // The offset has expired or its queue has gone, so nobody will look at this.
            self.backlog.handle_loaded(&key, Err(ReadError::Index), now.steady_ms);
            self.readable.push(key.queue);
        }
    }

    pub(super) fn handle_loaded(
        &mut self,
        key: &WindowKey,
        result: Result<Window, ReadError>,
        now: Now,
    ) {
        if let Err(error) = &result {
            self.handle_read_error(error);
        }
        self.backlog.handle_loaded(key, result, now.steady_ms);
        self.readable.push(key.queue);
    }

    pub(super) fn source(&self, id: QueueId, offsets: Range<u64>) -> Option<Source> {
        self.queues.get(id)?;
        Some(self.source_of(self.queues.view(id, offsets)?))
    }

    fn source_of(&self, queue: QueueView) -> Source {
        Source {
            files: self.files.clone(),
            segments: self.segments.clone(),
            written: self.durability.written,
            queue,
        }
    }
}
