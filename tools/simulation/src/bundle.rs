//! A bundle format of no protocol. Each message comes out as a [`Record`] with its serial number, and its key as its tag.

use std::ops::Range;

use kerolox_store::{
    Batch, Bundle, BundleFormat, Description, FormatId, Glance, Label, Mark, Producer, Purpose,
    QueueId, RecordFormat, Stamp,
};
use zerocopy::little_endian::{I16, I32, I64, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::record::{self, Record};

const FORMAT: FormatId = FormatId(200);
const PLAIN: u8 = 0;
const TRANSACTIONAL: u8 = 1;
const ABORT: u8 = 2;
const COMMIT: u8 = 3;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Header {
    offset: U64,
    producer_id: I64,
    epoch: I16,
    sequence: I32,
    purpose: u8,
    members: u8,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Member {
    pub serial: U64,
    pub key: [u8; 1],
    pub is_tombstone: u8,
    /// So that segments fill.
    filler: [u8; 150],
}

impl Member {
    pub fn new(serial: u64, key: u8, is_tombstone: bool) -> Self {
        Self {
            serial: serial.into(),
            key: [key],
            is_tombstone: is_tombstone.into(),
            filler: [0; _],
        }
    }
}

pub fn push_to(batch: &mut Batch, queue: QueueId, mark: Mark, members: &[Member]) {
    let Ok(()) = batch.push::<std::convert::Infallible>(queue, FORMAT, None, |out| {
        write(mark, members, out);
        Ok(())
    });
}

fn write(Mark { producer, purpose }: Mark, members: &[Member], out: &mut Vec<u8>) {
    let (sequence, purpose) = match purpose {
        Purpose::Messages { sequence, is_transactional } => {
            (sequence.into(), if is_transactional { TRANSACTIONAL } else { PLAIN })
        }
        Purpose::End { commits } => (0.into(), if commits { COMMIT } else { ABORT }),
    };
    let (producer_id, epoch) = (producer.id.into(), producer.epoch.into());
    let header = Header {
        offset: 0.into(),
        producer_id,
        epoch,
        sequence,
        purpose,
        members: members.len() as u8,
    };
    out.extend([header.as_bytes(), members.as_bytes()].concat());
}

fn split(bytes: &[u8]) -> Option<(&Header, &[Member])> {
    let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
    Some((header, <[Member]>::ref_from_prefix_with_elems(rest, header.members.into()).ok()?.0))
}

pub(crate) struct Bundled;

impl RecordFormat for Bundled {
    fn id(&self) -> FormatId {
        FORMAT
    }

    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>> {
        let (header, members) = split(records)?;
        let (length, messages) =
            (size_of::<Header>() + size_of_val(members), header.members.into());
        Some(Description {
            length,
            messages,
            tag: b"",
            id: b"",
            keys: b"",
            key_scope: b"",
            born_ms: 0,
        })
    }

    fn stamp(&self, record: &mut [u8], stamp: Stamp) {
        Header::mut_from_prefix(record).unwrap().0.offset.set(stamp.offset);
    }

    fn bundles(&self) -> Option<&dyn BundleFormat> {
        Some(self)
    }
}

impl BundleFormat for Bundled {
    fn offsets(&self, record: &[u8]) -> Range<u64> {
        let (header, members) = split(record).unwrap();
        header.offset.get()..header.offset.get() + members.len() as u64
    }

    fn mark(&self, record: &[u8]) -> Option<Mark> {
        let (header, _) = split(record)?;
        let purpose = match header.purpose {
            kind @ (ABORT | COMMIT) => Purpose::End { commits: kind == COMMIT },
            kind => Purpose::Messages {
                sequence: header.sequence.get(),
                is_transactional: kind == TRANSACTIONAL,
            },
        };
        Some(Mark {
            producer: Producer { id: header.producer_id.get(), epoch: header.epoch.get() },
            purpose,
        })
    }

    fn open(&self, record: &[u8]) -> Option<Box<dyn Bundle>> {
        Some(Box::new(Opened(split(record)?.1.to_vec())))
    }

    fn write_end(&self, mark: Mark, _: u64, out: &mut Vec<u8>) {
        write(mark, &[Member::new(0, 0, false)], out);
    }
}

struct Opened(Vec<Member>);

impl Bundle for Opened {
    fn length_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn glance(&self, index: usize) -> Glance<'_> {
        Glance {
            key: Some(self.tag(index)),
            is_tombstone: self.0[index].is_tombstone != 0,
            born_ms: 0,
        }
    }

    fn tag(&self, index: usize) -> &[u8] {
        &self.0[index].key
    }

    fn write(&self, index: usize, _: &Label, stamp: Stamp, out: &mut Vec<u8>) -> FormatId {
        let (offset, handle) = (stamp.offset.into(), stamp.handle.0.into());
        out.extend(
            Record {
                offset,
                handle,
                ..Record::new(self.0[index].serial.get(), 0, self.0[index].key[0])
            }
            .as_bytes(),
        );
        record::FORMAT
    }
}
