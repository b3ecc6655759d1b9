//! A letter as a topic's message, and the reverse. `docs/amqp.md` has the table.

use std::net::{Ipv4Addr, SocketAddr};

use amq_protocol::types::{FieldTable, ShortString, is_sendable_short_string};
use base64::prelude::{BASE64_STANDARD, Engine};
use kerolox_broker::Label;
use kerolox_broker::post::Letter;
use kerolox_messaging::foreign::{self, PropertyWriter, is_header, is_text};
use kerolox_runtime::Now;
use kerolox_wire::properties::{self, TAGS, UNIQ_KEY};
use kerolox_wire::record::{NewRecord, Record};

use crate::properties::{Field, Properties};
use crate::tables::{self, string};

const OWN_PREFIX: &[u8] = b"__AMQP_";
/// The headers that are not text or cannot be properties, as a table.
const ODD_HEADERS: &[u8] = b"__AMQP_HEADERS";
const PRIORITY: &[u8] = b"__AMQP_PRIORITY";
const TRUNCATED: &[u8] = b"__AMQP_TRUNCATED";
const TEXTS: [(Field, &[u8]); 6] = [
    (Field::ContentType, b"__AMQP_CONTENT_TYPE"),
    (Field::ContentEncoding, b"__AMQP_CONTENT_ENCODING"),
    (Field::CorrelationId, b"__AMQP_CORRELATION_ID"),
    (Field::ReplyTo, b"__AMQP_REPLY_TO"),
    (Field::Type, b"__AMQP_TYPE"),
    (Field::AppId, b"__AMQP_APP_ID"),
];
const PERSISTENT: &[u8] = &[2];

pub fn write_for_topic(letter: &Letter, label: &Label, out: &mut Vec<u8>) {
    let (own, mut all) = (Properties::of(letter), PropertyWriter::default());
    let new_id = properties::unique_id(crate::random());
    all.push(UNIQ_KEY, own.get(Field::MessageId).filter(|id| is_text(id)).unwrap_or(&new_id));
    let priority = own.get(Field::Priority).map(|it| it[0].to_string());
    let texts = TEXTS.map(|(field, name)| (name, own.get(field)));
    for (name, value) in texts.into_iter().chain([
        (TAGS, Some(letter.key.as_bytes())),
        (PRIORITY, priority.as_ref().map(String::as_bytes)),
    ]) {
        value.filter(|value| is_text(value)).inspect(|value| _ = all.push(name, value));
    }
    let mut odd = FieldTable::default();
    for (name, value) in &own.headers().unwrap_or_default() {
        let bytes = name.as_str().as_bytes();
        let is_free = is_text(bytes)
            && is_header(bytes)
            && ![TAGS, UNIQ_KEY].contains(&bytes)
            && !bytes.starts_with(OWN_PREFIX);
        let shown = tables::shown(value).filter(|text| is_free && is_text(text.as_bytes()));
        shown.iter().for_each(|text| _ = all.push(bytes, text.as_bytes()));
        if shown.is_none() || tables::text(value).is_none() {
            odd.insert(name.clone(), value.clone());
        }
    }
    if let Some(table) = tables::encode(&odd).filter(|_| !odd.inner().is_empty()) {
        all.push(ODD_HEADERS, BASE64_STANDARD.encode(table).as_bytes());
    }
    let seconds =
        own.get(Field::Timestamp).and_then(|it| Some(i64::from_be_bytes(it.try_into().ok()?)));
    let new = NewRecord {
        queue_id: label.queue_number,
        flag: 0,
        sys_flag: 0,
        born_ms: seconds
            .map_or(Now::read().wall_ms as i64, |seconds| seconds.saturating_mul(1_000)),
        born_host: SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), 0),
        store_host: label.store_host,
        reconsume_times: 0,
        body: letter.body,
        topic: label.topic,
        properties: &all.finish(TRUNCATED),
    };
    new.write(out);
}

/// Its topic stands for the exchange. Returns its priority.
pub fn write_letter(record: &Record, most_bytes: usize, out: &mut Vec<u8>) -> u8 {
    let short = |name| properties::get(record.properties, name).filter(|value| value.len() <= 255);
    let odd = properties::get(record.properties, ODD_HEADERS)
        .and_then(|it| BASE64_STANDARD.decode(it).ok());
    let mut headers = odd.and_then(|table| tables::decode(&table)).unwrap_or_default();
    for (name, value) in properties::iter(record.properties) {
        let is_carried = name.starts_with(OWN_PREFIX) && name != TRUNCATED
            || [TAGS, UNIQ_KEY].contains(&name) && value.len() <= 255;
        let name = Some(name)
            .filter(|name| is_header(name) && !is_carried)
            .and_then(|name| str::from_utf8(name).ok());
        if let Some(name) = name.and_then(|it| ShortString::try_new(it).ok()).filter(|it| {
            !headers.contains_key(it.as_str()) && is_sendable_short_string(it.as_str())
        }) {
            headers.insert(name, string(value));
        }
    }
    let body = foreign::plain_body(record, most_bytes);
    if body.is_none() {
        headers.insert(foreign::STILL_COMPRESSED.into(), string("true"));
    }
    let priority =
        short(PRIORITY).and_then(|it| str::from_utf8(it).ok()?.parse().ok()).map(|it: u8| [it]);
    let (table, seconds, mut own) =
        (tables::encode(&headers), (record.born_ms / 1_000).to_be_bytes(), Properties::default());
    TEXTS.into_iter().for_each(|(field, name)| own.set(field, short(name)));
    own.set(Field::Headers, table.as_deref());
    own.set(Field::DeliveryMode, Some(PERSISTENT));
    own.set(Field::Priority, priority.as_ref().map(|it| &it[..]));
    own.set(Field::MessageId, short(UNIQ_KEY));
    own.set(Field::Timestamp, Some(&seconds));
    let letter = Letter {
        exchange: str::from_utf8(record.topic).unwrap_or_default(),
        key: short(TAGS).and_then(|tag| str::from_utf8(tag).ok()).unwrap_or_default(),
        priority: priority.map_or(0, |[it]| it),
        properties: &own.to_vec(),
        body: body.as_deref().unwrap_or(record.body),
        ..Letter::default()
    };
    letter.write(out);
    letter.priority
}
