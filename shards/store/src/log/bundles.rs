//! What a log does for queues that have bundles, or are compacted.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::ops::Range;
use std::sync::Arc;

use super::Log;
use crate::read::{Browser, Packed};
use crate::{
    Aborted, Batch, BirthSearch, Found, Limits, Mark, Producer, QueueId, ReadError, Rejection,
    Stored, Superseded, TagFilter,
};

/// Records as they are stored, with what their reader must leave out.
pub struct Whole {
    pub found: Found,
    pub aborted: Vec<Aborted>,
    pub superseded: Superseded,
}

impl<T> Log<T> {
    /// These go into the messages that are taken out of bundles.
    pub fn name_queue(&mut self, id: QueueId, topic: Arc<str>, number: u32) {
        self.queues
            .for_expiry(id)
            .into_iter()
            .for_each(|it| it.name = Some((topic.clone(), number)));
    }

    pub fn name_host(&mut self, host: SocketAddrV4) {
        self.unpacker.store_host = host;
    }

    pub fn store_host(&self) -> SocketAddrV4 {
        self.unpacker.store_host
    }

    /// Rejects the marked bundles that `check` does. They keep their turn in the batch.
    pub fn screen(&self, batch: &mut Batch, check: impl Fn(QueueId, Mark) -> Option<Rejection>) {
        for append in batch.appends.iter_mut().filter(|append| append.format.is_bundled()) {
            let format = self.files.home.formats.bundles(append.format).ok();
            let mark = format.and_then(|it| it.mark(&batch.bytes[append.range.clone()]));
            append.rejection = mark.and_then(|mark| check(append.queue, mark));
        }
    }

    /// Adds a record that ends a transaction in the queue. It is stored only if one is open there.
    pub fn push_end(&self, batch: &mut Batch, queue: QueueId, mark: Mark, wall_ms: u64) {
        let formats = self.files.home.formats.0;
        let found = formats.iter().find_map(|format| Some((format.id(), format.bundles()?)));
        let (id, format) = found.expect("only bundles have transactions");
        let Ok(()) = batch.push::<Infallible>(queue, id, None, |out| {
            format.write_end(mark, wall_ms, out);
            Ok(())
        });
    }

    pub fn open_transactions(&self) -> Vec<(QueueId, Producer)> {
        let lore =
            self.queues.ids().filter_map(|id| Some((id, self.queues.get(id)?.lore.as_ref()?)));
        lore.flat_map(|(id, lore)| lore.producers.in_transactions().map(move |it| (id, it)))
            .collect()
    }

    /// Like [`Log::read`], for a reader who knows bundles. The first may start before the offsets do.
    pub fn read_whole(
        &mut self,
        id: QueueId,
        offsets: Range<u64>,
        limits: Limits,
    ) -> Result<Option<Whole>, ReadError> {
        let found = self.read_stored(id, offsets.clone(), &TagFilter::default(), limits)?;
        let lore = self.queues.get(id).and_then(|queue| queue.lore.as_deref());
        Ok(found.map(|found| Whole {
            aborted: lore
                .map(|it| it.producers.aborted(offsets.start..found.next_offset))
                .unwrap_or_default(),
            superseded: lore
                .map_or_else(|| self.nothing.clone(), |it| it.compacted.superseded.clone()),
            found,
        }))
    }

    pub(super) fn read_unpacked(
        &mut self,
        id: QueueId,
        offsets: Range<u64>,
        filter: &TagFilter,
        limits: Limits,
    ) -> Result<Option<Found>, ReadError> {
        let Some(whole) = self.read_stored(id, offsets.clone(), filter, limits)? else {
            return Ok(None);
        };
        let mut found = Found::new(offsets.start, limits);
        if let Some(packed) = packed(&self.files, &self.queues, id) {
            self.unpacker.unpack(packed, (&whole, filter), &mut found)?;
        }
        Ok(Some(found))
    }

    /// The message that a look-up was for, as a record of its own, unless it is no longer to be read.
    pub fn present(&mut self, stored: Stored) -> Result<Option<Stored>, ReadError> {
        match packed(&self.files, &self.queues, stored.queue) {
            _ if !self.keeps(&stored) => Ok(None),
            Some(packed) if stored.hold.is_none() => self.unpacker.single(packed, stored),
            _ => Ok(Some(stored)),
        }
    }

    /// `None` if the queue has no messages. An error goes to [`Log::handle_read_error`].
    pub fn search_births(&self, id: QueueId, time_ms: i64) -> Option<BirthSearch> {
        let (queue, mut start) = (self.queues.get(id)?, self.span(id)?.offsets.start);
        let closed = queue.lore.iter().flat_map(|lore| lore.births.iter().copied());
        let mut stretches = Vec::new();
        for (end, latest_ms) in closed.chain([(u64::MAX, queue.summary.latest_born_ms)]) {
            stretches.extend((latest_ms >= time_ms).then(|| start..end.min(queue.committed)));
            start = start.max(end);
        }
        Some(BirthSearch { browser: self.browser(id)?, stretches, time_ms })
    }

    pub(super) fn browser(&self, id: QueueId) -> Option<Browser> {
        let lore = self.queues.get(id)?.lore.as_deref();
        Some(Browser {
            source: self.source(id, 0..u64::MAX)?,
            superseded: lore.map(|it| it.compacted.superseded.clone()).unwrap_or_default(),
            producers: lore.map(|it| it.producers.clone()).unwrap_or_default(),
        })
    }

    fn read_stored(
        &mut self,
        id: QueueId,
        offsets: Range<u64>,
        filter: &TagFilter,
        limits: Limits,
    ) -> Result<Option<Found>, ReadError> {
        let start = self.queues.get(id).map_or(offsets.start, |it| it.gone().skip(offsets.start));
        if start >= offsets.end {
            return Ok(Some(Found::new(offsets.end.max(offsets.start), limits)));
        }
        Ok(self.read_records(id, start, filter, limits)?.map(|found| found.before(offsets.end)))
    }
}

fn packed<'a>(
    files: &'a crate::files::Files,
    queues: &'a crate::index::QueueTable,
    id: QueueId,
) -> Option<Packed<'a>> {
    let queue = queues.get(id)?;
    Some(Packed { home: &files.home, id, queue, lore: queue.lore.as_deref()? })
}
