//! Messages are stored in the layout that a pull returns, so serving them converts nothing.

use kerolox_broker::{Description, FormatId, RecordFormat, Stamp};
use kerolox_wire::properties::{self, KEYS, TAGS, UNIQ_KEY};
use kerolox_wire::record::{self, Record};

pub const FORMAT: FormatId = FormatId(1);

pub struct RocketMqFormat;

impl RocketMqFormat {
    pub const ID: FormatId = FORMAT;
}

impl RecordFormat for RocketMqFormat {
    fn id(&self) -> FormatId {
        FORMAT
    }

    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>> {
        let record = Record::parse(records)?;
        let (mut tag, mut id, mut keys) = (&[][..], &[][..], &[][..]);
        for (name, value) in properties::iter(record.properties) {
            match name {
                // Of a name that is repeated, the first counts, as it does everywhere else.
                TAGS if tag.is_empty() => tag = value,
                UNIQ_KEY if id.is_empty() => id = value,
                KEYS if keys.is_empty() => keys = value,
                _ => {}
            }
        }
        let (length, key_scope, born_ms) = (record.length, record.topic, record.born_ms);
        Some(Description { length, messages: 1, tag, id, keys, key_scope, born_ms })
    }

    fn key<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        properties::ordering_key(Record::parse(record)?.properties)
    }

    fn stamp(&self, record: &mut [u8], stamp: Stamp) {
        record::stamp(record, stamp.offset, stamp.handle.0, stamp.stored_ms);
    }
}
