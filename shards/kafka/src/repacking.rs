//! Makes what a fetch has found into batches. Usually it is that already.

use bytes::Bytes;
use kerolox_broker::{Superseded, Whole};
use kerolox_runtime::net::Part;
use kerolox_wire::record::Record;

use crate::batch::{Header, attribute};
use crate::fault::Fault;
use crate::format::Opened;
use crate::mapping;

/// It stops once it has about `limit_bytes`, which decompression can bring early.
pub fn batches(
    Whole { found, superseded, .. }: Whole,
    offset: u64,
    limit_bytes: usize,
) -> Result<Vec<Part>, Fault> {
    if !found.parts.is_empty()
        && found.has_only_bundles()
        && !superseded.has_any_of(offset..found.next_offset)
    {
        return Ok(found.parts);
    }
    let mut packer = Packer::default();
    for (own_offset, record, origin) in found.each() {
        if packer.done_bytes + packer.records.len() >= limit_bytes.max(1) {
            break;
        } else if origin.is_some() {
            packer.add_batch(record, offset, &superseded).ok_or_else(Fault::unreadable)?;
        } else if !superseded.contains(own_offset) {
            packer.add_message(&Record::parse(record.bytes()).ok_or_else(Fault::unreadable)?);
        }
    }
    packer.close();
    if packer.done.is_empty() {
        // A batch with no records moves its reader past its offsets.
        let mut header = Header::new(offset, -1);
        header
            .last_offset_delta
            .set(found.next_offset.saturating_sub(offset + 1).min(i32::MAX as u64) as u32);
        packer.header = Some(header);
        packer.close();
    }
    Ok(packer.done)
}

#[derive(Default)]
struct Packer {
    done: Vec<Part>,
    done_bytes: usize,
    /// The batch that is being written.
    header: Option<Header>,
    records: Vec<u8>,
}

impl Packer {
    fn add_message(&mut self, record: &Record) {
        let header =
            self.header.get_or_insert_with(|| Header::new(record.queue_offset, record.born_ms));
        let delta = record.queue_offset - header.offsets().start;
        let delta_ms = record.born_ms.wrapping_sub(header.base_ms.get());
        mapping::write_for_kafka(record, (delta_ms, delta as i64), &mut self.records);
        header.last_offset_delta.set(delta as u32);
        header.latest_ms.set(header.latest_ms.get().max(record.born_ms));
        header.records += 1;
    }

    /// The reader wants nothing before `from`.
    fn add_batch(&mut self, batch: Part, from: u64, superseded: &Superseded) -> Option<()> {
        self.close();
        let offsets = Header::split(batch.bytes())?.0.offsets();
        let is_kept = |offset| offset >= from && !superseded.contains(offset);
        if !superseded.has_any_of(offsets.clone()) {
            self.push(batch);
        } else if offsets.clone().any(is_kept) {
            let opened = Opened::of(batch.bytes())?;
            let header = self.header.insert(opened.header);
            header.attributes.set(header.attributes.get() & !attribute::CODEC);
            header.records.set(0);
            for (index, _) in offsets.enumerate().filter(|&(_, offset)| is_kept(offset)) {
                self.records.extend_from_slice(opened.encoded(index));
                header.records += 1;
            }
            self.close();
        }
        Some(())
    }

    fn close(&mut self) {
        if let Some(header) = self.header.take() {
            let mut batch = Vec::new();
            header.write(&self.records, &mut batch);
            self.records.clear();
            self.push(Part::Memory(Bytes::from(batch)));
        }
    }

    fn push(&mut self, batch: Part) {
        self.done_bytes += batch.bytes().len();
        self.done.push(batch);
    }
}
