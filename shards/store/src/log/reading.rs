//! A log's queues, as their readers see them.

use std::ops::Range;

use super::Log;
use crate::index::QueueView;
use crate::read::Source;
use crate::{
    Found, KeyQuery, KeySearch, Limits, Lookup, OpenError, QueueId, ReadError, Search, TagFilter,
};

/// About a page of the index.
const HOLDS_PER_READ: u64 = 200;

/// The messages of a queue that can be read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QueueSpan {
    pub offsets: Range<u64>,
    /// When the very first was stored, if there has been one.
    pub first_stored_ms: Option<u64>,
}

impl<T> Log<T> {
    /// Queues are added in the order of their ids.
    pub fn add_queue(&mut self, id: QueueId) {
        self.queues.add(id);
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

    /// Gives `visit` each of the ascending `numbers` with the low 47 bits of the value that it is held
    /// with. An owner's snapshot therefore needs only the numbers. It blocks, so it is for start-up.
    pub fn read_holds(
        &self,
        numbers: impl Iterator<Item = u64>,
        mut visit: impl FnMut(u64, u64),
    ) -> Result<(), OpenError> {
        let (mut numbers, mut rebuilt) = (numbers.peekable(), false);
        let damage =
            || self.segments.last().damage(self.end.tip.position, "a held message is missing");
        while let Some(&first) = numbers.peek() {
            let source =
                self.source(QueueId::NUMBERED, first..first + HOLDS_PER_READ).ok_or_else(damage)?;
            let offsets = source.queue.offsets.clone();
            let entries = match source.queue.entries(&self.files, offsets.clone()) {
                Err(_) if !std::mem::replace(&mut rebuilt, true) => {
                    self.queues.start_rebuild().run(
                        &self.files,
                        &self.segments,
                        self.durability.written,
                    )?;
                    continue;
                }
                entries => entries.ok().filter(|entries| !entries.is_empty()).ok_or_else(damage)?,
            };
            while let Some(number) = numbers.next_if(|number| offsets.contains(number)) {
                visit(number, entries[(number - first) as usize].hold().ok_or_else(damage)?);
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
        Some(QueueSpan { offsets: 0..queue.committed, first_stored_ms })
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
        Some(Search { source: self.source(id, 0..u64::MAX)?, time_ms })
    }

    /// `None` if no committed message has the number. An error goes to [`Log::handle_read_error`].
    pub fn look_up(&self, number: u64) -> Option<Lookup> {
        self.look_up_at(QueueId::NUMBERED, number)
    }

    /// Like [`Log::look_up`], by queue and offset.
    pub fn look_up_at(&self, id: QueueId, offset: u64) -> Option<Lookup> {
        let queue = self.queues.get(id).filter(|queue| offset < queue.committed)?;
        Some(Lookup(if self.cache.holds(queue, offset) {
            Ok(self.cache.record(queue, offset)?)
        } else {
            Err(self.source(id, offset..offset + 1)?)
        }))
    }

    /// An error goes to [`Log::handle_read_error`].
    pub fn search_keys(&self, query: KeyQuery) -> KeySearch {
        let indexed = || {
            Some(
                self.source_of(self.queues.get(QueueId::NUMBERED)?.view_of_file(QueueId::NUMBERED)),
            )
        };
        self.queues.keys.search(query, |number| self.look_up(number), indexed)
    }

    pub(super) fn source(&self, id: QueueId, offsets: Range<u64>) -> Option<Source> {
        let queue = self.queues.get(id)?;
        Some(self.source_of(queue.view(id, offsets.start..offsets.end.min(queue.committed))))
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
