//! A batch is stored as its producer sent it, but for its offset, and so is fetched without conversion.

use kerolox_broker::{
    Bundle, BundleFormat, Description, FormatId, Glance, Label, Mark, Purpose, RecordFormat, Stamp,
};
use kerolox_wire::properties::TAGS;
use zerocopy::FromBytes;

use crate::batch::{
    HEADER_BYTES, Header, Record, attribute, control_key, decompress, write_record,
};
use crate::mapping;

pub(crate) const FORMAT: FormatId = FormatId(128);
/// Each takes an entry in the index, however well it has been compressed.
pub(crate) const MAX_RECORDS: u32 = 200_000;

pub struct KafkaFormat;

impl RecordFormat for KafkaFormat {
    fn id(&self) -> FormatId {
        FORMAT
    }

    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>> {
        let (header, own) = Header::split(records)?;
        let (length, messages, born_ms) =
            (HEADER_BYTES + own.len(), header.records.get(), header.latest_ms.get());
        ((1..=MAX_RECORDS).contains(&messages) && header.last_offset_delta == messages - 1)
            .then_some(Description {
                length,
                messages,
                tag: &[],
                id: &[],
                keys: &[],
                key_scope: &[],
                born_ms,
            })
    }

    /// Neither is under the checksum. No replica shows a message that another could lose, so there are no epochs.
    fn stamp(&self, record: &mut [u8], stamp: Stamp) {
        let (header, _) = Header::mut_from_prefix(record).expect("it has been described");
        header.base_offset.set(stamp.offset as i64);
        header.leader_epoch.set(-1);
    }

    fn bundles(&self) -> Option<&dyn BundleFormat> {
        Some(self)
    }
}

impl BundleFormat for KafkaFormat {
    fn offsets(&self, record: &[u8]) -> std::ops::Range<u64> {
        Header::split(record).map_or(0..0, |(header, _)| header.offsets())
    }

    fn mark(&self, record: &[u8]) -> Option<Mark> {
        Header::split(record).and_then(|(header, records)| header.mark(records))
    }

    fn open(&self, record: &[u8]) -> Option<Box<dyn Bundle>> {
        Some(Box::new(Opened::of(record)?))
    }

    fn write_end(&self, Mark { producer, purpose }: Mark, wall_ms: u64, out: &mut Vec<u8>) {
        let (mut header, mut record) = (Header::new(0, wall_ms as i64), Vec::new());
        header.attributes.set(attribute::TRANSACTIONAL | attribute::CONTROL);
        (header.producer_id, header.producer_epoch) = (producer.id.into(), producer.epoch.into());
        header.records.set(1);
        let key = control_key(purpose == Purpose::End { commits: true });
        // The value is a version, and the coordinator's epoch.
        write_record((0, 0), (Some(&key), Some(&[0; 6])), &[], &mut record);
        header.write(&record, out);
    }
}

pub(crate) struct Opened {
    pub header: Header,
    plain: Vec<u8>,
    /// Where each record starts, and where the last ends.
    bounds: Vec<u32>,
}

impl Opened {
    pub fn of(batch: &[u8]) -> Option<Self> {
        let (&header, stored) = Header::split(batch)?;
        let (plain, mut bounds) = (decompress(&header, stored).ok()?.into_owned(), vec![0]);
        let mut rest = &plain[..];
        for _ in header.offsets() {
            Record::parse(&mut rest)?;
            bounds.push((plain.len() - rest.len()) as u32);
        }
        Some(Self { header, plain, bounds })
    }

    pub fn encoded(&self, index: usize) -> &[u8] {
        &self.plain[self.bounds[index] as usize..self.bounds[index + 1] as usize]
    }

    fn record(&self, index: usize) -> Record<'_> {
        Record::parse(&mut self.encoded(index)).expect("it parsed when the batch was opened")
    }
}

impl Bundle for Opened {
    fn length_bytes(&self) -> usize {
        self.plain.len() + size_of_val(&self.bounds[..])
    }

    fn glance(&self, index: usize) -> Glance<'_> {
        let record = self.record(index);
        let is_tombstone = record.key.is_some() && record.value.is_none();
        Glance { key: record.key, is_tombstone, born_ms: self.header.time_of(&record) }
    }

    fn tag(&self, index: usize) -> &[u8] {
        self.record(index)
            .headers()
            .find(|(name, _)| *name == TAGS)
            .and_then(|it| it.1)
            .unwrap_or_default()
    }

    fn write(&self, index: usize, label: &Label, stamp: Stamp, out: &mut Vec<u8>) -> FormatId {
        let record = self.record(index);
        mapping::write_for_rocketmq(&record, self.header.time_of(&record), (label, stamp), out);
        kerolox_messaging::FORMAT
    }
}
