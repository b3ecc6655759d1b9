//! Messages that a client names by their id, or by a key.

use std::rc::Rc;

use futures_util::future::try_join_all;
use kerolox_admin::{MAX_COPIES, READ};
use kerolox_broker::{Handle, KeyQuery, MAX_FOUND_BYTES, Stored, StoredMessage};
use kerolox_messaging::stored::{find_for, record};
use kerolox_messaging::{FORMAT, Refused};
use kerolox_runtime::Now;
use kerolox_wire::Frame;
use kerolox_wire::code::response;
use kerolox_wire::properties::{self, UNIQ_KEY};
use kerolox_wire::record::Record;

use crate::session::Session;

/// Apache's.
const MAX_QUERY_MESSAGES: u32 = 64;

fn has_key(record: &Record, key: &[u8]) -> bool {
    properties::get(record.properties, UNIQ_KEY) == Some(key)
        || properties::keys(record.properties).any(|listed| listed == key)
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
        let times_ms = time_ms("beginTimestamp")?..=time_ms("endTimestamp")?;
        let by_key = KeyQuery::new(topic.as_bytes(), key.as_bytes(), times_ms.clone(), limit);
        let by_id = KeyQuery::by_id(key.as_bytes(), times_ms, MAX_COPIES);
        let is_match = move |stored: &Stored| {
            let record = Record::parse(stored.record.bytes()).filter(|_| stored.format == FORMAT);
            record.is_some_and(|record| {
                record.topic == topic.as_bytes() && has_key(&record, key.as_bytes())
            })
        };
        let queries = match (fields.get("_UNIQUE_KEY_QUERY"), fields.get("indexType")) {
            (Some(b"true"), _) | (_, Some(b"U")) => vec![by_id],
            (_, Some(b"K")) => vec![by_key],
            _ => vec![by_key, by_id],
        };
        let queries = Vec::from_iter(queries.into_iter().map(|query| query.only(is_match.clone())));
        self.later(head, async move |session| {
            let (broker, mut parts, mut length) = (&session.messaging.broker, Vec::new(), 0);
            let found = try_join_all(queries.iter().map(|query| broker.search(query))).await?;
            let mut all = Vec::from_iter(found.into_iter().flatten());
            // A message may have its id as a key too.
            let place =
                |found: &StoredMessage| (found.stored_ms, record(found).map_or(0, |it| it.handle));
            all.sort_by_cached_key(|found| std::cmp::Reverse(place(found)));
            all.dedup_by_key(|found| place(found));
            for found in all.into_iter().take(limit) {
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
        let caller = self.caller();
        self.later(head, async move |session| {
            let found = find_for(&session.messaging.broker, handle, &caller, READ).await?;
            session.succeed_with(head, found.record.bytes())
        })
    }
}
