//! A record batch of format 2, which is how Kafka's messages travel and how they are stored.

mod codecs;
mod records;

use std::ops::Range;

use crc_fast::crc32_iscsi;
use kerolox_broker::{Mark, Producer, Purpose};
use zerocopy::big_endian::{I16, I32, I64, U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

pub use codecs::{MAX_PLAIN_BYTES, Unreadable, decompress};
pub use records::{Record, write_record};

pub const HEADER_BYTES: usize = size_of::<Header>();
/// `length` counts from here, and the checksum from there.
const LENGTH_FROM: usize = 12;
const CHECKED_FROM: usize = 21;
const MAGIC: u8 = 2;

/// Bits of a header's `attributes`.
pub mod attribute {
    pub const CODEC: u16 = 0x07;
    pub const DATED_BY_BROKER: u16 = 0x08;
    pub const TRANSACTIONAL: u16 = 0x10;
    pub const CONTROL: u16 = 0x20;
    pub const ALL: u16 = 0x3F;
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    pub base_offset: I64,
    length: U32,
    pub leader_epoch: I32,
    magic: u8,
    checksum: U32,
    pub attributes: U16,
    pub last_offset_delta: U32,
    pub base_ms: I64,
    pub latest_ms: I64,
    pub producer_id: I64,
    pub producer_epoch: I16,
    pub base_sequence: I32,
    pub records: U32,
}

impl Header {
    /// Of no producer, and with no records yet.
    pub fn new(base_offset: u64, base_ms: i64) -> Self {
        Self {
            base_offset: (base_offset as i64).into(),
            leader_epoch: (-1).into(),
            magic: MAGIC,
            base_ms: base_ms.into(),
            latest_ms: base_ms.into(),
            producer_id: (-1).into(),
            producer_epoch: (-1).into(),
            base_sequence: (-1).into(),
            ..Self::new_zeroed()
        }
    }

    /// That of the batch that `bytes` starts with, and its records as they are stored.
    #[inline]
    pub fn split(bytes: &[u8]) -> Option<(&Self, &[u8])> {
        let (header, _) = Self::ref_from_prefix(bytes).ok()?;
        let records = bytes.get(HEADER_BYTES..LENGTH_FROM + header.length.get() as usize)?;
        (header.magic == MAGIC).then_some((header, records))
    }

    pub fn has(&self, attribute: u16) -> bool {
        self.attributes.get() & attribute != 0
    }

    pub fn offsets(&self) -> Range<u64> {
        let first = self.base_offset.get() as u64;
        first..first.saturating_add(u64::from(self.last_offset_delta.get()) + 1)
    }

    pub fn time_of(&self, record: &Record) -> i64 {
        match self.has(attribute::DATED_BY_BROKER) {
            true => self.latest_ms.get(),
            false => self.base_ms.get().wrapping_add(record.delta_ms),
        }
    }

    pub fn mark(&self, records: &[u8]) -> Option<Mark> {
        let producer = Producer { id: self.producer_id.get(), epoch: self.producer_epoch.get() };
        let purpose = if self.has(attribute::CONTROL) {
            Purpose::End { commits: Record::parse(&mut &*records)?.key? == control_key(true) }
        } else {
            let is_transactional = self.has(attribute::TRANSACTIONAL);
            Purpose::Messages { sequence: self.base_sequence.get(), is_transactional }
        };
        (producer.id >= 0).then_some(Mark { producer, purpose })
    }

    /// Appends a batch, with its length and its checksum.
    pub fn write(mut self, records: &[u8], out: &mut Vec<u8>) {
        self.length.set((HEADER_BYTES - LENGTH_FROM + records.len()) as u32);
        let start = out.len();
        out.extend_from_slice(self.as_bytes());
        out.extend_from_slice(records);
        let checksum = crc32_iscsi(&out[start + CHECKED_FROM..]).to_be_bytes();
        out[start + CHECKED_FROM - 4..][..4].copy_from_slice(&checksum);
    }

    /// `batch` is the whole that this is the header of.
    pub fn is_intact(&self, batch: &[u8]) -> bool {
        self.checksum == crc32_iscsi(&batch[CHECKED_FROM..])
    }
}

/// Of the one record in a batch that ends a transaction: a version, and the outcome.
pub fn control_key(commits: bool) -> [u8; 4] {
    [0, 0, 0, commits.into()]
}
