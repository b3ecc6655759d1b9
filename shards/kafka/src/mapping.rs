//! One protocol's message in the other's form. `docs/kafka.md` has the table.

use std::borrow::Cow;
use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use kerolox_broker::{Label, Stamp};
use kerolox_messaging::foreign::{self, PropertyWriter, is_header, is_text};
use kerolox_wire::properties::{self, KEYS, SHARDING_KEY, UNIQ_KEY};
use kerolox_wire::record::{self, NewRecord};

use crate::batch::{MAX_PLAIN_BYTES, Record, write_record};

/// These say what a property cannot.
const OWN_PREFIX: &[u8] = b"__KAFKA_";
const BINARY_KEY: &[u8] = b"__KAFKA_KEY";
const ODD_HEADERS: &[u8] = b"__KAFKA_HEADERS";
const NULL_VALUE: &[u8] = b"__KAFKA_NULL";
const TRUNCATED: &[u8] = b"__KAFKA_TRUNCATED";

pub fn write_for_rocketmq(
    record: &Record,
    born_ms: i64,
    (label, stamp): (&Label, Stamp),
    out: &mut Vec<u8>,
) {
    let (start, properties) = (out.len(), properties_of(record, stamp));
    let new = NewRecord {
        queue_id: label.queue_number,
        flag: 0,
        sys_flag: 0,
        born_ms,
        born_host: SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), 0),
        store_host: label.store_host,
        reconsume_times: 0,
        body: record.value.unwrap_or_default(),
        topic: label.topic,
        properties: &properties,
    };
    new.write(out);
    record::stamp(&mut out[start..], stamp.offset, stamp.handle.0, stamp.stored_ms);
}

fn properties_of(record: &Record, stamp: Stamp) -> Vec<u8> {
    let mut writer = PropertyWriter::default();
    let mut push = |name: &[u8], value: &[u8]| writer.push(name, value);
    let (mut seen, mut odd, mut has_id) = (HashSet::new(), String::new(), false);
    let text_key = record.key.filter(|key| is_text(key));
    match (text_key, record.key) {
        (Some(key), _) => _ = push(SHARDING_KEY, key),
        (None, Some(key)) => _ = push(BINARY_KEY, BASE64_STANDARD.encode(key).as_bytes()),
        (None, None) => {}
    }
    for (name, value) in record.headers() {
        let is_plain = is_text(name) && is_header(name) && !name.starts_with(OWN_PREFIX);
        if let Some(value) = value.filter(|value| is_plain && is_text(value) && seen.insert(name)) {
            has_id |= push(name, value) && name == UNIQ_KEY;
            continue;
        }
        odd.extend((!odd.is_empty()).then_some(','));
        BASE64_STANDARD.encode_string(name, &mut odd);
        if let Some(value) = value {
            odd.push(':');
            BASE64_STANDARD.encode_string(value, &mut odd);
        }
    }
    text_key.filter(|_| !seen.contains(KEYS)).into_iter().for_each(|key| _ = push(KEYS, key));
    (!odd.is_empty()).then(|| push(ODD_HEADERS, odd.as_bytes()));
    let mut all = writer.finish(TRUNCATED);
    if !has_id {
        let id = u128::from(stamp.stored_ms) << 64 | u128::from(stamp.handle.0);
        properties::push(&mut all, UNIQ_KEY, &properties::unique_id(id));
    }
    record.value.is_none().then(|| properties::push(&mut all, NULL_VALUE, b"true"));
    all
}

/// `deltas` are its time and its offset, from those of its batch. Returns how much it has decompressed.
pub fn write_for_kafka(record: &record::Record, deltas: (i64, i64), out: &mut Vec<u8>) -> usize {
    let headers = properties::iter(record.properties).filter(|(name, _)| is_header(name));
    let mut headers = Vec::from_iter(headers.map(|(name, value)| (name, Some(value))));
    let plain = foreign::plain_body(record, MAX_PLAIN_BYTES);
    headers.extend(
        plain.is_none().then_some((foreign::STILL_COMPRESSED.as_bytes(), Some(&b"true"[..]))),
    );
    let body = plain.as_deref().unwrap_or(record.body);
    write_record(deltas, (properties::ordering_key(record.properties), Some(body)), &headers, out);
    match plain {
        Some(Cow::Borrowed(_)) => 0,
        Some(Cow::Owned(plain)) => plain.len(),
        None => MAX_PLAIN_BYTES,
    }
}
