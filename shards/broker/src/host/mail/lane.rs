//! A mailbox's letters of one priority.

use std::collections::BTreeMap;

use kerolox_runtime::Now;
use kerolox_runtime::net::Part;
use kerolox_store::{Limits, Log, QueueId, ReadError, TagFilter};
use roaring::RoaringTreemap;

use super::deadlines::{Deadlines, due_ms};
use super::{Finished, Ticket};
use crate::host::Waiting;
use crate::post::{MailboxSettings, Outline};

const SURVEYED_AT_ONCE: Limits = Limits { records: 2_048, bytes: 2 << 20 };

/// What a mailbox works with.
pub(super) struct Shelf<'a> {
    pub log: &'a mut Log<Waiting>,
    pub finished: &'a mut Finished,
    pub now: Now,
}

/// `None` while the disk is being asked.
pub(super) type Read = Result<Option<Vec<(u64, Part)>>, ReadError>;

impl Shelf<'_> {
    /// Reads from the first of `wanted`, and returns the records that are among them. Offsets whose letters the log
    /// has lost to a repair are finished, and leave `wanted`.
    pub fn read(&mut self, lane: QueueId, wanted: &mut RoaringTreemap, limits: Limits) -> Read {
        let (Some(first), Some(span)) = (wanted.min(), self.log.span(lane)) else {
            return Ok(None);
        };
        let start = first.max(span.offsets.start);
        let Some(found) = self.log.read(lane, start, &TagFilter::default(), limits)? else {
            return Ok(None);
        };
        let records = found.each().map(|(offset, record, _)| (offset, record));
        let records = Vec::from_iter(records.filter(|(offset, _)| wanted.contains(*offset)));
        if wanted.rank(found.next_offset - 1) > records.len() as u64 {
            let mut lost =
                RoaringTreemap::from_iter(wanted.iter().take_while(|&it| it < found.next_offset));
            records.iter().for_each(|(offset, _)| _ = lost.remove(*offset));
            *wanted -= &lost;
            self.finished.finish(lane, lost);
        }
        Ok(Some(records))
    }
}

pub(super) struct Lane {
    pub queue: QueueId,
    pub ready: RoaringTreemap,
    /// The letters from here on have yet to be made ready.
    known_to: u64,
    /// Those before this may have been delivered before.
    pub given_to: u64,
    /// Those before this were there when the store was opened.
    recovered_to: u64,
    pub deadlines: Deadlines,
    /// Of the bodies that are ready, if the mailbox limits their bytes.
    sizes: BTreeMap<u64, u32>,
    pub ready_bytes: u64,
}

impl Lane {
    pub fn new(queue: QueueId, recovered_to: u64) -> Self {
        let (ready, deadlines, sizes) = Default::default();
        Self {
            queue,
            ready,
            known_to: 0,
            given_to: recovered_to,
            recovered_to,
            deadlines,
            sizes,
            ready_bytes: 0,
        }
    }

    /// How many letters have been stored, and not yet made ready.
    pub fn unknown(&self, shelf: &Shelf) -> u64 {
        let (progress, offsets) =
            (shelf.finished.of(self.queue), shelf.log.span(self.queue).unwrap_or_default().offsets);
        let start = self.known_to.max(progress.floor).max(offsets.start);
        if start >= offsets.end {
            return 0;
        }
        let finished = progress.above.rank(offsets.end - 1)
            - start.checked_sub(1).map_or(0, |last| progress.above.rank(last));
        offsets.end - start - finished
    }

    pub fn is_recovering(&self) -> bool {
        self.known_to < self.recovered_to
    }

    /// Makes new letters ready. They are read only if they may expire, or their sizes count.
    pub fn survey(
        &mut self,
        settings: &MailboxSettings,
        shelf: &mut Shelf,
    ) -> Result<(), ReadError> {
        let offsets = shelf.log.span(self.queue).unwrap_or_default().offsets;
        if offsets.start > shelf.finished.of(self.queue).floor {
            shelf.finished.finish_before(self.queue, offsets.start);
            self.take(&RoaringTreemap::from_iter(
                self.ready.iter().take_while(|&it| it < offsets.start),
            ));
        }
        let progress = shelf.finished.of(self.queue);
        self.known_to = self.known_to.max(progress.floor);
        if !progress.is_dated && settings.ttl_ms.is_none() && settings.most_bytes.is_none() {
            let start = std::mem::replace(&mut self.known_to, offsets.end.max(progress.floor));
            self.ready.insert_range(start..self.known_to);
            if progress.above.max() >= Some(start) {
                self.ready -= &*progress.above;
            }
        }
        while self.known_to < offsets.end {
            let mut wanted = RoaringTreemap::new();
            let end = offsets.end.min(self.known_to + u64::from(SURVEYED_AT_ONCE.records));
            wanted.insert_range(self.known_to..end);
            wanted -= &*shelf.finished.of(self.queue).above;
            if !wanted.is_empty() {
                let Some(records) = shelf.read(self.queue, &mut wanted, SURVEYED_AT_ONCE)? else {
                    break;
                };
                for (offset, record) in records {
                    self.put(
                        Ticket::of(0, offset, Outline::of(record.bytes()), settings),
                        settings,
                    );
                    wanted.remove(offset);
                }
            }
            self.known_to = wanted.min().unwrap_or(end);
        }
        Ok(())
    }

    /// Makes a letter ready, in its place.
    pub fn put(&mut self, ticket: Ticket, settings: &MailboxSettings) {
        if !self.ready.insert(ticket.offset) {
            return;
        }
        if let Some(due_ms) = ticket.due_ms() {
            self.deadlines.add(due_ms, ticket.offset);
            let ready = &self.ready;
            self.deadlines.prune(|offsets| {
                let mut later = ready.iter();
                later.advance_to(offsets.start);
                later.next().is_some_and(|first| first < offsets.end)
            });
        }
        if settings.most_bytes.is_some() {
            self.sizes.insert(ticket.offset, ticket.body_bytes);
            self.ready_bytes += u64::from(ticket.body_bytes);
        }
    }

    #[inline]
    pub fn take_one(&mut self, offset: u64) {
        self.ready.remove(offset);
        self.ready_bytes -= self.sizes.remove(&offset).map_or(0, u64::from);
    }

    pub fn take(&mut self, offsets: &RoaringTreemap) {
        if self.sizes.is_empty() {
            self.ready -= offsets;
        } else {
            offsets.iter().for_each(|offset| self.take_one(offset));
        }
    }

    /// Also those that have yet to be made ready.
    pub fn take_all(&mut self, shelf: &Shelf) -> RoaringTreemap {
        let (progress, mut all) = (shelf.finished.of(self.queue), std::mem::take(&mut self.ready));
        let end = shelf.log.span(self.queue).unwrap_or_default().offsets.end.max(self.known_to);
        all.insert_range(std::mem::replace(&mut self.known_to, end).max(progress.floor)..end);
        (self.deadlines, self.sizes, self.ready_bytes) = Default::default();
        all - &*progress.above
    }

    pub fn take_expired(&mut self, wall_ms: u64) -> RoaringTreemap {
        let mut expired = RoaringTreemap::new();
        while let Some(offsets) = self.deadlines.take_due(wall_ms) {
            expired.insert_range(offsets);
        }
        expired &= &self.ready;
        self.take(&expired);
        expired
    }
}

impl Ticket {
    #[inline]
    pub(super) fn of(
        priority: u8,
        offset: u64,
        letter: Outline,
        settings: &MailboxSettings,
    ) -> Self {
        let ttl_ms = letter.ttl_ms.into_iter().chain(settings.ttl_ms).min();
        let due_ms = ttl_ms.map_or(u64::MAX, |ttl_ms| due_ms(letter.stored_ms, ttl_ms));
        Self { priority, offset, due_ms, body_bytes: letter.body_bytes }
    }

    fn due_ms(self) -> Option<u64> {
        Some(self.due_ms).filter(|&ms| ms != u64::MAX)
    }
}
