//! A stored record, as a gRPC client reads it.

use bytes::Bytes;
use kerolox_messaging::foreign::plain_body;
use kerolox_proto::{
    DeadLetterQueue, Digest, Message, Resource, SystemProperties, Time, digest_kind, encoding,
    message_type,
};
use kerolox_runtime::net::Part;
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use kerolox_wire::properties::{
    self, BORN_HOST, RETRY_TOPIC, SHARDING_KEY, TAGS, TIMER_DELIVER_MS, TRACE_CONTEXT, UNIQ_KEY,
};
use kerolox_wire::record::{Record, sys_flag};
use sha1::{Digest as _, Sha1};

/// Of a body that a remoting client compressed. Those clients refuse far less than this unless told otherwise.
const MAX_PLAIN_BYTES: usize = 64 << 20;

fn text(bytes: &[u8]) -> String {
    // The first is much the faster.
    str::from_utf8(bytes)
        .map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), str::to_owned)
}

/// `None` if its body cannot be decompressed. `stored` is what the record was parsed from.
pub(crate) fn message(record: &Record, stored: &Part, language: &str) -> Option<Message> {
    let body = plain(record, stored)?;
    let mut system = SystemProperties {
        body_digest: Some(digest(&body, language)),
        keys: properties::keys(record.properties).map(text).collect(),
        body_encoding: encoding::IDENTITY,
        born_timestamp: Some(Time::from_ms(record.born_ms)),
        store_timestamp: Some(Time::from_ms(record.stored_ms)),
        queue_id: record.queue_id as i32,
        queue_offset: Some(record.queue_offset as i64),
        ..SystemProperties::default()
    };
    let (mut message, mut first_topic) = (Message { body, ..Message::default() }, None);
    // Of a name that is repeated, the first counts, as it does everywhere else.
    for (name, value) in properties::iter(record.properties) {
        match name {
            UNIQ_KEY if system.message_id.is_empty() => system.message_id = text(value),
            BORN_HOST if system.born_host.is_empty() => system.born_host = text(value),
            TAGS => _ = system.tag.get_or_insert_with(|| text(value)),
            SHARDING_KEY => _ = system.message_group.get_or_insert_with(|| text(value)),
            TRACE_CONTEXT => _ = system.trace_context.get_or_insert_with(|| text(value)),
            RETRY_TOPIC => _ = first_topic.get_or_insert(value),
            TIMER_DELIVER_MS => {
                let due = text(value).parse().ok().map(Time::from_ms);
                system.delivery_timestamp = system.delivery_timestamp.or(due);
            }
            _ if properties::is_reserved(name) => {}
            _ => _ = message.user_properties.entry(text(name)).or_insert_with(|| text(value)),
        }
    }
    if system.born_host.is_empty() {
        system.born_host = record.born_address().map(|it| it.ip().to_string()).unwrap_or_default();
    }
    system.message_type = match system {
        _ if record.sys_flag & sys_flag::TRANSACTION != 0 => message_type::TRANSACTION,
        SystemProperties { delivery_timestamp: Some(_), .. } => message_type::DELAY,
        SystemProperties { message_group: Some(_), .. } => message_type::FIFO,
        _ => message_type::NORMAL,
    };
    let is_in = |prefix: &str| record.topic.starts_with(prefix.as_bytes());
    system.dead_letter_queue = first_topic
        .filter(|_| is_in(DEAD_LETTER_PREFIX))
        .map(|topic| DeadLetterQueue { topic: text(topic), message_id: system.message_id.clone() });
    let name = text(first_topic.filter(|_| is_in(RETRY_PREFIX)).unwrap_or(record.topic));
    message.topic = Some(Resource { namespace: String::new(), name });
    message.system_properties = Some(system);
    Some(message)
}

/// Clients disagree on how a CRC is written. SHA-1 takes a third of MD5's time, and still ten times a CRC's.
fn digest(body: &[u8], language: &str) -> Digest {
    match language {
        "JAVA" => {
            Digest { kind: digest_kind::CRC32, checksum: format!("{:X}", crc32fast::hash(body)) }
        }
        _ => Digest {
            kind: digest_kind::SHA1,
            checksum: const_hex::encode_upper(Sha1::digest(body)),
        },
    }
}

fn plain(record: &Record, stored: &Part) -> Option<Bytes> {
    if record.sys_flag & sys_flag::COMPRESSED == 0 {
        return Some(match stored {
            Part::Memory(bytes) => bytes.slice_ref(record.body),
            Part::File(..) => Bytes::copy_from_slice(record.body),
        });
    }
    plain_body(record, MAX_PLAIN_BYTES).map(|body| body.into_owned().into())
}
