//! Messages that a client names by their id, or by a key.

use std::rc::Rc;

use kerolox_broker::{Broker, Handle, KeyQuery, MAX_FOUND_BYTES, Stored, StoredMessage};
use kerolox_runtime::Now;
use kerolox_wire::Frame;
use kerolox_wire::code::response;
use kerolox_wire::properties::{self, KEYS, UNIQ_KEY};
use kerolox_wire::record::Record;

use crate::format::FORMAT;
use crate::refused::Refused;
use crate::session::Session;

/// Apache's.
const MAX_QUERY_MESSAGES: u32 = 64;

pub(crate) async fn find(broker: &Broker, handle: Handle) -> Result<StoredMessage, Refused> {
    broker.find(handle).await?.filter(|found| found.format == FORMAT).ok_or_else(not_found)
}

pub(crate) fn record(found: &StoredMessage) -> Result<Record<'_>, Refused> {
    Record::parse(found.record.bytes()).ok_or_else(not_found)
}

/// Apache's code for it.
pub(crate) fn not_found() -> Refused {
    Refused::new(response::SYSTEM_ERROR, "no such message")
}

fn has_key(record: &Record, key: &[u8]) -> bool {
    let value = |name| properties::get(record.properties, name).unwrap_or_default();
    value(UNIQ_KEY) == key || value(KEYS).split(|&byte| byte == b' ').any(|listed| listed == key)
}

impl Session {
    /// The newest messages that have the key, as a business key or as their unique id.
    pub fn query_messages(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        if fields.get("indexType") == Some(b"T") {
            return Err(Refused::new(
                response::INVALID_PARAMETER,
                "messages are indexed by key and id, and not by tag",
            ));
        }
        let (topic, key) = (fields.text("topic")?.to_owned(), fields.text("key")?.to_owned());
        let time_ms = |name| fields.value::<i64>(name).map(|ms| ms.max(0) as u64);
        let limit = fields.value::<u32>("maxNum")?.clamp(1, MAX_QUERY_MESSAGES) as usize;
        let query = KeyQuery::new(
            topic.as_bytes(),
            key.as_bytes(),
            time_ms("beginTimestamp")?..=time_ms("endTimestamp")?,
            limit,
        );
        let query = query.only(move |stored: &Stored| {
            let record = Record::parse(stored.record.bytes()).filter(|_| stored.format == FORMAT);
            record.is_some_and(|record| {
                record.topic == topic.as_bytes() && has_key(&record, key.as_bytes())
            })
        });
        self.later(head, async move |session| {
            let (broker, mut parts, mut length) = (&session.front.broker, Vec::new(), 0);
            for found in broker.search(&query).await?.into_iter().take(limit) {
                length += found.record.bytes().len();
                if length > MAX_FOUND_BYTES && !parts.is_empty() {
                    break;
                }
                parts.push(found.record);
            }
            if parts.is_empty() {
                return Err(Refused::new(
                    response::QUERY_NOT_FOUND,
                    "no message has that key in that time",
                ));
            }
            session.check_not_backed_up()?;
            session.reply_with_parts(head, response::SUCCESS, parts, |frame| {
                frame
                    .number("indexLastUpdateTimestamp", Now::read().wall_ms)
                    .number("indexLastUpdatePhyoffset", 0)
            });
            Ok(())
        })
    }

    pub fn view_message(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, handle) = (frame.head, Handle(frame.fields.value("offset")?));
        self.later(head, async move |session| {
            session.succeed_with(head, find(&session.front.broker, handle).await?.record.bytes())
        })
    }
}
