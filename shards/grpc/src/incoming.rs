//! A producer's message, checked and turned into a body and remoting's properties.

use std::io::Read;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use kerolox_messaging::MAX_DELAY_MS;
use kerolox_proto::{
    Message, MessageBody, SystemProperties, code, encoding, message_type, name_of,
};
use kerolox_runtime::Now;
use kerolox_wire::properties::{
    self, BORN_HOST, CHECK_IMMUNITY_TIME_IN_SECONDS, KEYS, PGROUP, SHARDING_KEY, TAGS,
    TIMER_DELIVER_MS, TRACE_CONTEXT, TRAN_MSG, UNIQ_KEY,
};
use prost::Message as _;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};

use crate::status::{Failed, require};
use crate::transport::{Held, Holdings};

/// All of a message but its body.
pub(crate) const MAX_ENVELOPE_BYTES: usize = 64 << 10;
const MAX_MESSAGES: usize = 1_024;
/// These three are Apache's.
const MAX_PROPERTIES: usize = 128;
const MAX_PROPERTY_BYTES: usize = 16 << 10;
const MAX_GROUP_BYTES: usize = 63;
const MAX_ID_BYTES: usize = 128;
const MESSAGES_FIELD: u32 = 1;

/// The messages of a `SendMessageRequest`, still encoded. Each can take a hundred times its length once it is not.
pub(crate) fn split(mut request: Bytes) -> Result<Vec<Bytes>, Failed> {
    let mut messages = Vec::new();
    while request.has_remaining() {
        match decode_key(&mut request)? {
            (MESSAGES_FIELD, WireType::LengthDelimited) => {
                let length = prost::decode_length_delimiter(&mut request)?;
                require(length <= request.len(), code::BAD_REQUEST, "a message is cut short")?;
                let reason = "a send has at most 1,024 messages";
                require(messages.len() < MAX_MESSAGES, code::PAYLOAD_TOO_LARGE, reason)?;
                messages.push(request.split_to(length));
            }
            (field, kind) => skip_field(kind, field, &mut request, DecodeContext::default())?,
        }
    }
    Ok(messages)
}

pub(crate) fn decode(encoded: Bytes) -> Result<Message, Failed> {
    if encoded.len() > MAX_ENVELOPE_BYTES {
        let envelope = encoded.len() - MessageBody::decode(encoded.clone())?.body.len();
        let reason = "a message has at most 64 KiB besides its body";
        require(envelope <= MAX_ENVELOPE_BYTES, code::MESSAGE_PROPERTIES_TOO_LARGE, reason)?;
    }
    Ok(Message::decode(encoded)?)
}

pub(crate) struct Incoming {
    pub id: String,
    pub group: String,
    pub born_ms: i64,
    pub body: Bytes,
    pub properties: Vec<u8>,
    /// For a body that has been decompressed.
    _held: Option<Held>,
}

impl Incoming {
    /// `room_bytes` is what the body may take.
    pub fn of(
        mut message: Message,
        room_bytes: usize,
        holdings: &Rc<Holdings>,
    ) -> Result<Self, Failed> {
        let system = message.system_properties.take().unwrap_or_default();
        check_labels(&system)?;
        let mut stored = Vec::with_capacity(256);
        push_labels(&message, &system, &mut stored)?;
        push_holds(name_of(&message.topic), &system, &mut stored)?;
        let (mut body, mut _held) = (message.body, None);
        if system.body_encoding == encoding::GZIP {
            holdings.check_room_for(room_bytes)?;
            body = decompress(&body, room_bytes)?;
            _held = Some(holdings.hold(body.len()));
        }
        let reason =
            format_args!("the body is over maxMessageSize, which leaves it {room_bytes} bytes");
        require(body.len() <= room_bytes, code::MESSAGE_BODY_TOO_LARGE, reason)?;
        Ok(Self {
            body,
            _held,
            properties: stored,
            born_ms: system.born_timestamp.map_or_else(|| Now::read().wall_ms as i64, |it| it.ms()),
            id: system.message_id,
            group: system.message_group.unwrap_or_default(),
        })
    }
}

/// Remoting's clients cannot read gzip. The C++ client says gzip, and sends zlib.
fn decompress(body: &[u8], room_bytes: usize) -> Result<Bytes, Failed> {
    let reader: &mut dyn Read = match body {
        [0x1F, 0x8B, ..] => &mut MultiGzDecoder::new(body),
        _ => &mut ZlibDecoder::new(body),
    };
    let mut plain = Vec::new();
    let read = reader.take(room_bytes as u64 + 1).read_to_end(&mut plain);
    read.map_err(|_| Failed::new(code::MESSAGE_CORRUPTED, "the body is not gzip"))?;
    Ok(plain.into())
}

fn is_printable(text: &str) -> bool {
    !text.contains(char::is_control)
}

fn check_labels(system: &SystemProperties) -> Result<(), Failed> {
    let is_label = |text: &str| is_printable(text) && (text.is_empty() || !text.trim().is_empty());
    let (id, tag, group) = (&system.message_id, system.tag(), system.message_group());
    require(
        (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic()),
        code::ILLEGAL_MESSAGE_ID,
        "a message id is 1 to 128 letters, digits or marks",
    )?;
    require(
        is_label(tag) && !tag.contains('|'),
        code::ILLEGAL_MESSAGE_TAG,
        "a tag may not be blank, or have | or a control character",
    )?;
    require(
        system.keys.iter().all(|key| is_label(key)),
        code::ILLEGAL_MESSAGE_KEY,
        "a key may not be blank, or have a control character",
    )?;
    require(
        is_label(group) && group.len() <= MAX_GROUP_BYTES,
        code::ILLEGAL_MESSAGE_GROUP,
        "a message group has at most 63 bytes, and may not be blank or have a control character",
    )?;
    require(
        is_printable(&system.born_host) && properties::can_hold(system.trace_context()),
        code::BAD_REQUEST,
        "the born host or the trace context has a control character",
    )?;
    require(
        system.lite_topic().is_empty() && system.priority.is_none(),
        code::UNSUPPORTED,
        "lite topics and priorities are not supported",
    )
}

fn push_labels(
    message: &Message,
    system: &SystemProperties,
    stored: &mut Vec<u8>,
) -> Result<(), Failed> {
    let (keys, own) = (system.keys.join(" "), &message.user_properties);
    let length = own.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
        + system.keys.iter().map(String::len).sum::<usize>()
        + system.tag().len();
    require(
        own.len() <= MAX_PROPERTIES && length <= MAX_PROPERTY_BYTES,
        code::MESSAGE_PROPERTIES_TOO_LARGE,
        "a message has at most 128 properties, which with its tag and keys take at most 16 KiB",
    )?;
    let labels = [
        (UNIQ_KEY, &*system.message_id),
        (TAGS, system.tag()),
        (KEYS, &keys),
        (SHARDING_KEY, system.message_group()),
        (TRACE_CONTEXT, system.trace_context()),
        (BORN_HOST, &system.born_host),
    ];
    for (name, value) in labels.into_iter().filter(|(_, value)| !value.is_empty()) {
        properties::push(stored, name, value.as_bytes());
    }
    for (name, value) in own {
        require(
            is_printable(name) && is_printable(value),
            code::ILLEGAL_MESSAGE_PROPERTY_KEY,
            "a property may not have a control character",
        )?;
        require(
            !properties::is_reserved(name.as_bytes()),
            code::ILLEGAL_MESSAGE_PROPERTY_KEY,
            format_args!("{name} is a property that RocketMQ keeps for itself"),
        )?;
        properties::push(stored, name.as_bytes(), value.as_bytes());
    }
    Ok(())
}

fn push_holds(topic: &str, system: &SystemProperties, stored: &mut Vec<u8>) -> Result<(), Failed> {
    let is_half = system.message_type == message_type::TRANSACTION;
    if let Some(due) = system.delivery_timestamp {
        let reason = "a transactional message cannot be delayed";
        require(!is_half, code::MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, reason)?;
        require(
            due.ms() <= (Now::read().wall_ms + MAX_DELAY_MS) as i64,
            code::ILLEGAL_DELIVERY_TIME,
            "a message can be timed at most 366 days ahead",
        )?;
        properties::push(stored, TIMER_DELIVER_MS, due.ms().to_string().as_bytes());
    }
    if is_half {
        properties::push(stored, TRAN_MSG, b"true");
        // These producers have no group, so any of the topic's is asked about it.
        properties::push(stored, PGROUP, topic.as_bytes());
        if let Some(wait) = system.orphaned_transaction_recovery_duration {
            let seconds = wait.seconds.to_string();
            properties::push(stored, CHECK_IMMUNITY_TIME_IN_SECONDS, seconds.as_bytes());
        }
    }
    Ok(())
}
