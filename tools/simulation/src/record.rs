//! A record format of no protocol, whose contents can be checked against their serial number.

use kerolox_store::{Batch, Description, FormatId, Formats, Found, QueueId, RecordFormat, Stamp};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

pub const FORMATS: Formats = Formats(&[&Plain, &crate::bundle::Bundled]);
pub(crate) const FORMAT: FormatId = FormatId(9);

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned,
)]
#[repr(C)]
pub struct Record {
    pub serial: U64,
    /// Of the filler that follows.
    pub length: U32,
    pub messages: u8,
    pub tag: [u8; 1],
    pub offset: U64,
    pub handle: U64,
    pub stored_ms: U64,
}

impl Record {
    pub fn new(serial: u64, length: u32, tag: u8) -> Self {
        Self {
            serial: serial.into(),
            length: length.into(),
            messages: 1,
            tag: [tag],
            ..Self::new_zeroed()
        }
    }

    pub fn push_to(&self, batch: &mut Batch, queue: QueueId, hold: Option<u64>) {
        let Ok(()) = batch.push::<std::convert::Infallible>(queue, FORMAT, hold, |out| {
            out.extend([self.as_bytes(), &self.filler()].concat());
            Ok(())
        });
    }

    /// It panics if the record is not whole.
    pub fn of(bytes: &[u8]) -> Self {
        parse_bytes(bytes)[0]
    }

    /// With its filler.
    pub fn stored_bytes(&self) -> usize {
        size_of::<Self>() + self.length.get() as usize
    }

    fn filler(&self) -> Vec<u8> {
        let mut filler = vec![0; self.length.get() as usize];
        fastrand::Rng::with_seed(self.serial.get()).fill(&mut filler);
        filler
    }
}

/// The records that a read found. It panics if one is not whole.
pub fn parse(found: &Found) -> Vec<Record> {
    let bytes = found.parts.iter().map(|part| part.bytes()).collect::<Vec<_>>().concat();
    assert_eq!(bytes.len(), found.length_bytes);
    parse_bytes(&bytes)
}

pub fn parse_bytes(mut rest: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    while !rest.is_empty() {
        let (record, after) = Record::read_from_prefix(rest).unwrap();
        rest = after.strip_prefix(&record.filler()[..]).expect("the record is not as it was sent");
        records.push(record);
    }
    records
}

struct Plain;

impl RecordFormat for Plain {
    fn id(&self) -> FormatId {
        FORMAT
    }

    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>> {
        let (record, _) = Record::ref_from_prefix(records).ok()?;
        let length = Some(record.stored_bytes()).filter(|&length| length <= records.len())?;
        Some(Description {
            length,
            messages: record.messages.into(),
            tag: &record.tag,
            id: record.serial.as_bytes(),
            keys: &record.tag,
            key_scope: b"",
            born_ms: 0,
        })
    }

    fn stamp(&self, record: &mut [u8], stamp: Stamp) {
        let (record, _) = Record::mut_from_prefix(record).unwrap();
        record.offset.set(stamp.offset);
        record.handle.set(stamp.handle.0);
        record.stored_ms.set(stamp.stored_ms);
    }
}
