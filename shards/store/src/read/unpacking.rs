//! Makes single records of bundles, and leaves out what is aborted or superseded, for readers who can do neither.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use bytes::Bytes;
use kerolox_runtime::net::Part;

use super::{Found, Origin, Stored, TagFilter};
use crate::files::Home;
use crate::index::Queue;
use crate::lore::Lore;
use crate::{Bundle, Handle, Label, Mark, Purpose, QueueId, ReadError, Stamp};

/// A reader takes a bundle a few messages at a time, so the last ones stay open.
const OPEN_BUNDLES: usize = 64;
const OPEN_BYTES: usize = 32 << 20;
/// A read ends once it has opened this much, since it holds up its core.
const OPENED_PER_READ_BYTES: usize = 1 << 20;

pub struct Unpacker {
    pub store_host: SocketAddrV4,
    /// By queue and first offset.
    open: VecDeque<((QueueId, u64), Box<dyn Bundle>)>,
}

/// A queue that is not plain.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub home: &'a Home,
    pub id: QueueId,
    pub queue: &'a Queue,
    pub lore: &'a Lore,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self { store_host: SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0), open: VecDeque::new() }
    }
}

impl Unpacker {
    /// Continues `found` with the messages of `whole`, which was read from the same offset.
    pub fn unpack(
        &mut self,
        packed: Packed,
        (whole, filter): (&Found, &TagFilter),
        found: &mut Found,
    ) -> Result<(), ReadError> {
        let (start, superseded) = (found.next_offset, &packed.lore.compacted.superseded);
        let (mut opened_bytes, mut written) = (0, Vec::new());
        found.next_offset = 'records: {
            for (offset, record, origin) in whole.each() {
                let Some(origin) = origin else {
                    if superseded.contains(offset) {
                        continue;
                    } else if !found.admit(offset, record.bytes().len()) {
                        break 'records offset;
                    }
                    found
                        .parts
                        .extend(part_of(std::mem::take(&mut written)).into_iter().chain([record]));
                    continue;
                };
                let Some(offsets) = packed.readable(origin, record.bytes())? else { continue };
                if opened_bytes >= OPENED_PER_READ_BYTES {
                    break 'records offsets.start;
                }
                let label = packed.label(self.store_host);
                let bundle = self.open(packed, origin, (offsets.start, record.bytes()))?;
                opened_bytes += bundle.length_bytes();
                // A read of entries can end inside a bundle.
                for offset in offsets.start.max(start)..offsets.end.min(whole.next_offset) {
                    let (index, before) = ((offset - offsets.start) as usize, written.len());
                    if superseded.contains(offset)
                        || filter.is_narrow() && !filter.accepts(bundle.tag(index))
                    {
                        continue;
                    }
                    bundle.write(index, &label, packed.stamp(origin, offset), &mut written);
                    if !found.admit(offset, written.len() - before) {
                        written.truncate(before);
                        break 'records offset;
                    }
                }
            }
            whole.next_offset
        };
        found.parts.extend(part_of(written));
        Ok(())
    }

    /// `None` if it is not to be read.
    pub fn single(&mut self, packed: Packed, stored: Stored) -> Result<Option<Stored>, ReadError> {
        let (origin, offset, record) = (stored.origin, stored.offset, stored.record.bytes());
        if packed.lore.compacted.superseded.contains(offset) {
            return Ok(None);
        } else if !stored.format.is_bundled() {
            return Ok(Some(stored));
        }
        let is_stable = |_: &_| offset < packed.queue.stable_end();
        let Some(offsets) = packed.readable(origin, record)?.filter(is_stable) else {
            return Ok(None);
        };
        let (label, mut written) = (packed.label(self.store_host), Vec::new());
        let bundle = self.open(packed, origin, (offsets.start, record))?;
        let index = (offset - offsets.start) as usize;
        let format = bundle.write(index, &label, packed.stamp(origin, offset), &mut written);
        Ok(part_of(written).map(|record| Stored { format, record, ..stored }))
    }

    fn open(
        &mut self,
        packed: Packed,
        origin: Origin,
        (first_offset, record): (u64, &[u8]),
    ) -> Result<&dyn Bundle, ReadError> {
        let key = (packed.id, first_offset);
        let known = self.open.iter().position(|(known, _)| *known == key);
        let entry = match known.and_then(|index| self.open.remove(index)) {
            Some(entry) => entry,
            None => (
                key,
                packed.home.formats.bundles(origin.format)?.open(record).ok_or_else(unreadable)?,
            ),
        };
        let mut bytes: usize = self.open.iter().map(|(_, bundle)| bundle.length_bytes()).sum();
        while (self.open.len() >= OPEN_BUNDLES || bytes > OPEN_BYTES)
            && let Some((_, oldest)) = self.open.pop_front()
        {
            bytes -= oldest.length_bytes();
        }
        Ok(&*self.open.push_back_mut(entry).1)
    }
}

impl<'a> Packed<'a> {
    /// Its offsets, unless it is the end of a transaction or was aborted.
    fn readable(
        self,
        origin: Origin,
        record: &[u8],
    ) -> Result<Option<std::ops::Range<u64>>, ReadError> {
        let format = self.home.formats.bundles(origin.format)?;
        let offsets = format.offsets(record);
        let is_void =
            |mark| is_void(mark, offsets.start, &self.lore.producers.aborted(offsets.clone()));
        Ok((!format.mark(record).is_some_and(is_void)).then_some(offsets))
    }

    fn label(self, store_host: SocketAddrV4) -> Label<'a> {
        let (topic, queue_number) = self.queue.name.as_ref().map_or(("", 0), |it| (&*it.0, it.1));
        Label { topic, queue_number, store_host }
    }

    fn stamp(self, origin: Origin, offset: u64) -> Stamp {
        let handle = Handle::new(self.home.log, offset.wrapping_add(origin.number_less_offset));
        Stamp { offset, handle, stored_ms: origin.stored_ms }
    }
}

/// Whether the bundle at an offset has no message for any reader.
pub fn is_void(mark: Mark, offset: u64, aborted: &[crate::Aborted]) -> bool {
    match mark.purpose {
        Purpose::End { .. } => true,
        Purpose::Messages { is_transactional, .. } => {
            is_transactional && aborted.iter().any(|it| it.covers(mark.producer.id, offset))
        }
    }
}

fn part_of(written: Vec<u8>) -> Option<Part> {
    (!written.is_empty()).then(|| Part::Memory(Bytes::from(written)))
}

pub fn unreadable() -> ReadError {
    io::Error::other("a stored batch cannot be opened").into()
}
