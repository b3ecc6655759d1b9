//! Messages are stored in the layout that a pull returns, so serving them converts nothing.

use kerolox_broker::{Description, FormatId, RecordFormat, Stamp};
use kerolox_wire::properties;
use kerolox_wire::record::{self, Record};

pub(crate) const FORMAT: FormatId = FormatId(1);

pub struct RocketMqFormat;

impl RecordFormat for RocketMqFormat {
    fn id(&self) -> FormatId {
        FORMAT
    }

    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>> {
        let record = Record::parse(records)?;
        let tag = properties::get(record.properties, properties::TAGS).unwrap_or_default();
        Some(Description { length: record.length, messages: 1, tag, born_ms: record.born_ms })
    }

    fn stamp(&self, record: &mut [u8], stamp: Stamp) {
        record::stamp(record, stamp.offset, stamp.handle.0, stamp.stored_ms);
    }
}
