//! Messages, going and coming.

use std::collections::BTreeMap;
use std::io::Read;

use kerolox_wire::properties;
use kerolox_wire::record::{Record, sys_flag};

use crate::Error;

/// Far above any broker's limit on a compressed body, but still a bound.
const MAX_INFLATED_BYTES: u64 = 256 << 20;
/// Values of a record's codec bits. Old clients write none.
const ZLIB: [i32; 2] = [0, 0x300];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    pub body: Vec<u8>,
    /// What consumers can filter on.
    pub tag: Option<String>,
    /// The business's own name for it, such as an order number.
    pub key: Option<String>,
}

impl Message {
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// With a new unique id.
    pub(crate) fn encode_properties(&self) -> Result<Vec<u8>, Error> {
        let mut encoded = Vec::new();
        properties::push(
            &mut encoded,
            properties::UNIQ_KEY,
            &properties::unique_id(fastrand::u128(..)),
        );
        for (name, value) in [(properties::TAGS, &self.tag), (properties::KEYS, &self.key)] {
            let Some(value) = value else { continue };
            if !properties::can_hold(value) {
                return Err(Error::Unsendable("a tag or key cannot hold the bytes 1 and 2"));
            }
            properties::push(&mut encoded, name, value.as_bytes());
        }
        if encoded.len() > properties::MAX_BYTES {
            return Err(Error::Unsendable("the tag and key are over 32 KiB"));
        }
        Ok(encoded)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delivery {
    pub offset: u64,
    pub stored_ms: i64,
    pub properties: BTreeMap<String, String>,
    /// As the producer's application gave it, so not compressed.
    pub body: Vec<u8>,
}

impl Delivery {
    pub(crate) fn from_record(record: &Record) -> Result<Self, Error> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let properties =
            properties::iter(record.properties).map(|(name, value)| (text(name), text(value)));
        let compressed = record.sys_flag & sys_flag::COMPRESSED != 0;
        let body = if compressed { inflate(record)? } else { record.body.to_vec() };
        Ok(Self {
            offset: record.queue_offset,
            stored_ms: record.stored_ms,
            properties: properties.collect(),
            body,
        })
    }
}

fn inflate(record: &Record) -> Result<Vec<u8>, Error> {
    let problem =
        |what| Error::bad_reply(format!("the body at offset {} {what}", record.queue_offset));
    if !ZLIB.contains(&(record.sys_flag & sys_flag::CODEC)) {
        return Err(problem("is compressed with LZ4 or zstd, and this client reads only zlib"));
    }
    let mut body = Vec::new();
    let mut decoder = flate2::read::ZlibDecoder::new(record.body).take(MAX_INFLATED_BYTES);
    decoder.read_to_end(&mut body).map_err(|_| problem("is not valid zlib"))?;
    if decoder.limit() == 0 { Err(problem("inflates to over 256 MiB")) } else { Ok(body) }
}
