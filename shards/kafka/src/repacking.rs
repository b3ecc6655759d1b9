//! Makes what a fetch has found into batches. Usually it is that already.

use bytes::Bytes;
use kerolox_broker::{Bundle, Superseded, Whole};
use kerolox_runtime::net::Part;
use kerolox_wire::record::Record;

use crate::batch::{Header, attribute};
use crate::fault::Fault;
use crate::format::Opened;
use crate::mapping;

/// With the offset that they reach. It stops early once it has about `limit_bytes`, or has used up `work_bytes` in
/// decompressing.
pub fn batches(
    Whole { found, superseded, .. }: Whole,
    (offset, limit_bytes): (u64, usize),
    work_bytes: &mut usize,
) -> Result<(Vec<Part>, u64), Fault> {
    if !found.parts.is_empty()
        && found.has_only_bundles()
        && !superseded.has_any_of(offset..found.next_offset)
    {
        return Ok((found.parts, found.next_offset));
    }
    let (mut packer, mut reached, mut records) = (Packer::default(), offset, found.each());
    while *work_bytes > 0 && packer.done_bytes + packer.records.len() < limit_bytes.max(1) {
        let Some((own_offset, record, origin)) = records.next() else {
            reached = reached.max(found.next_offset);
            break;
        };
        reached = own_offset + 1;
        if origin.is_some() {
            reached =
                packer.add_batch(record, offset, &superseded).ok_or_else(Fault::unreadable)?;
        } else if !superseded.contains(own_offset) {
            packer.add_message(&Record::parse(record.bytes()).ok_or_else(Fault::unreadable)?);
        }
        *work_bytes = work_bytes.saturating_sub(std::mem::take(&mut packer.decompressed_bytes));
    }
    packer.close();
    if packer.done.is_empty() && reached > offset {
        // A batch with no records moves its reader past its offsets.
        let mut header = Header::new(offset, -1);
        header.last_offset_delta.set((reached - offset - 1).min(i32::MAX as u64) as u32);
        packer.header = Some(header);
        packer.close();
    }
    Ok((packer.done, reached))
}

#[derive(Default)]
struct Packer {
    done: Vec<Part>,
    done_bytes: usize,
    decompressed_bytes: usize,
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
        self.decompressed_bytes +=
            mapping::write_for_kafka(record, (delta_ms, delta as i64), &mut self.records);
        header.last_offset_delta.set(delta as u32);
        header.latest_ms.set(header.latest_ms.get().max(record.born_ms));
        header.records += 1;
    }

    /// The reader wants nothing before `from`. Returns the offset after the batch.
    fn add_batch(&mut self, batch: Part, from: u64, superseded: &Superseded) -> Option<u64> {
        self.close();
        let offsets = Header::split(batch.bytes())?.0.offsets();
        let is_kept = |offset| offset >= from && !superseded.contains(offset);
        if !superseded.has_any_of(offsets.clone()) {
            self.push(batch);
        } else if offsets.clone().any(is_kept) {
            let opened = Opened::of(batch.bytes())?;
            self.decompressed_bytes += opened.length_bytes();
            let header = self.header.insert(opened.header);
            header.attributes.set(header.attributes.get() & !attribute::CODEC);
            header.records.set(0);
            for (index, _) in offsets.clone().enumerate().filter(|&(_, offset)| is_kept(offset)) {
                self.records.extend_from_slice(opened.encoded(index));
                header.records += 1;
            }
            self.close();
        }
        Some(offsets.end)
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
