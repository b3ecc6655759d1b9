//! Reading, describing and storing single messages.

use std::cmp::Reverse;
use std::io::Read;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use kerolox_broker::{Destination, Error, Handle, Hold, Limits, Place, StoredMessage, Storing};
use kerolox_runtime::Now;
use kerolox_runtime::net::Part;
use kerolox_wire::compression::decompress;
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX, is_internal};
use kerolox_wire::operation::Message;
use kerolox_wire::properties::{self, CLUSTER, KEYS, RETRY_TOPIC, TAGS, UNIQ_KEY};
use kerolox_wire::record::{NewRecord, Record, offset_id_handle};

use crate::{Failure, Operator};

const SHOWN_BODY_BYTES: usize = 16 << 10;
/// So that an answer stays small, long lists show less of each body, and of its properties.
const SHOWN_BYTES_IN_ALL: usize = 1 << 20;
const MAX_LABEL_BYTES: usize = 1_024;
/// Each may be a trip to another core and to the disk.
pub(crate) const READ_AT_ONCE: usize = 64;

/// One stored record, which is known to parse.
pub struct Instance {
    part: Part,
    pub hold: Option<Hold>,
    pub hold_has_ended: bool,
}

impl Instance {
    pub fn of(
        StoredMessage { record: part, hold, hold_has_ended, .. }: StoredMessage,
    ) -> Option<Self> {
        Record::parse(part.bytes())?;
        Some(Self { part, hold, hold_has_ended })
    }

    pub fn record(&self) -> Record<'_> {
        Record::parse(self.part.bytes()).expect("it parsed when it was made")
    }

    pub fn id(&self) -> String {
        self.property(UNIQ_KEY).unwrap_or_default()
    }

    /// The one that it is stored in.
    pub fn topic(&self) -> &str {
        str::from_utf8(self.record().topic).unwrap_or_default()
    }

    /// The group that has failed it, and whether for good.
    pub fn failure(&self) -> Option<(&str, bool)> {
        let of = |prefix, is_dead| Some((self.topic().strip_prefix(prefix)?, is_dead));
        of(RETRY_PREFIX, false).or_else(|| of(DEAD_LETTER_PREFIX, true))
    }

    pub fn first_topic(&self) -> String {
        self.failure()
            .and_then(|_| self.property(RETRY_TOPIC))
            .unwrap_or_else(|| self.topic().to_owned())
    }

    /// As one of `among` in an answer.
    pub fn describe(&self, among: usize) -> Message {
        let (record, shown_bytes) =
            (self.record(), (SHOWN_BYTES_IN_ALL / among.max(1)).min(SHOWN_BODY_BYTES));
        let mut body = Vec::new();
        let read = decompress(record.body, record.sys_flag)
            .and_then(|reader| reader.take(shown_bytes as u64 + 1).read_to_end(&mut body));
        let is_body_cut = read.is_err() || body.len() > shown_bytes;
        body.truncate(shown_bytes);
        let mut room = shown_bytes;
        let properties = properties::iter(record.properties).filter(|(name, value)| {
            room.checked_sub(name.len() + value.len() + 8).map(|left| room = left).is_some()
        });
        let label = |name| {
            self.property(name).map(|it| it[..it.floor_char_boundary(MAX_LABEL_BYTES)].to_owned())
        };
        Message {
            id: label(UNIQ_KEY).unwrap_or_default(),
            offset_id: record.offset_id(),
            topic: self.first_topic(),
            queue: record.queue_id,
            offset: self.hold.is_none().then_some(record.queue_offset),
            stored_ms: record.stored_ms as u64,
            due_ms: if let Some(Hold::Timer { due_ms }) = self.hold { Some(due_ms) } else { None },
            sender: record.born_address().map(|address| address.to_string()).unwrap_or_default(),
            retries: record.reconsume_times.try_into().unwrap_or(0),
            tag: label(TAGS),
            keys: label(KEYS)
                .iter()
                .flat_map(|keys| keys.split_whitespace())
                .map(str::to_owned)
                .collect(),
            properties: properties.map(|(name, value)| (text(name), text(value))).collect(),
            body: text(&body),
            is_body_cut,
            stored_bytes: record.body.len() as u64,
        }
    }

    fn property(&self, name: &[u8]) -> Option<String> {
        properties::get(self.record().properties, name).map(text)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Operator {
    /// From `offset` on, or from the queue's start if that is later. It does not count as a delivery.
    pub(crate) async fn read(
        &self,
        place: Place,
        offset: u64,
        limits: Limits,
    ) -> Result<Vec<Instance>, Error> {
        let (mut copies, mut bytes, offsets) = (Vec::new(), 0, self.broker.offsets(place).await?);
        let wanted = stream::iter(offset.max(offsets.start)..offsets.end);
        let at_once = READ_AT_ONCE.min(limits.records as usize).max(1);
        let mut found =
            wanted.map(|offset| self.broker.message_at(place, offset)).buffered(at_once);
        while copies.len() < limits.records as usize
            && bytes <= limits.bytes
            && let Some(stored) = found.next().await
        {
            copies.extend(stored?.and_then(Instance::of));
            bytes += copies.last().map_or(0, |copy: &Instance| copy.part.bytes().len());
        }
        Ok(copies)
    }

    pub(crate) async fn find(&self, offset_id: &str) -> Result<Option<Instance>, Error> {
        let Some(handle) = offset_id_handle(offset_id) else { return Ok(None) };
        let copy = self.broker.find(Handle(handle)).await?.and_then(Instance::of);
        // Another broker has other messages under the same handles.
        Ok(copy.filter(|copy| copy.record().offset_id().eq_ignore_ascii_case(offset_id)))
    }

    /// Merges the queues from their ends.
    pub(crate) async fn newest(&self, topic: &str, limit: usize) -> Result<Vec<Message>, Failure> {
        let (mut heads, mut newest) = (Vec::new(), Vec::new());
        let before = async |place, end: u64| {
            let Some(offset) = end.checked_sub(1) else { return Ok(None) };
            let copy = self.broker.message_at(place, offset).await?.and_then(Instance::of);
            Ok::<_, Error>(copy.map(|copy| (place, copy.describe(limit))))
        };
        let last = async |place| before(place, self.broker.offsets(place).await?.end).await;
        for places in self.topic(topic)?.places.chunks(READ_AT_ONCE) {
            heads.extend(
                try_join_all(places.iter().copied().map(&last)).await?.into_iter().flatten(),
            );
            // No more queues than that can have any of the newest.
            heads.sort_by_key(|(_, message)| Reverse(message.stored_ms));
            heads.truncate(limit);
        }
        while newest.len() < limit
            && let Some(index) =
                (0..heads.len()).min_by_key(|&index| Reverse(heads[index].1.stored_ms))
        {
            let (place, message) = heads.swap_remove(index);
            heads.extend(before(place, message.offset.unwrap_or(0)).await?);
            newest.push(message);
        }
        Ok(newest)
    }

    pub(crate) async fn send(
        &self,
        name: &str,
        body: &str,
        tag: Option<String>,
        key: Option<String>,
    ) -> Result<Message, Failure> {
        let (topic, mut stored) = (self.topic(name)?, Vec::new());
        let invalid = |reason: &str| Err(Failure::Invalid(reason.to_owned()));
        let labels =
            [(TAGS, tag), (KEYS, key)].map(|(name, it)| (name, it.filter(|it| !it.is_empty())));
        if is_internal(name, &self.settings.cluster, &self.settings.broker_name) {
            return invalid("only the broker writes to that topic");
        } else if !topic.settings.writable || topic.settings.write_queues == 0 {
            return invalid("the topic may not be written");
        } else if !(1..=self.settings.max_message_bytes).contains(&body.len()) {
            return invalid("a body has at least one byte, and at most maxMessageSize");
        } else if labels[1].1.is_some()
            && topic.settings.deduplication.is_some_and(|rule| rule.by_key)
        {
            return invalid("this topic removes repeats by key, so a test message must have none");
        }
        for (name, value) in labels.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
        {
            if value.len() > MAX_LABEL_BYTES || !properties::can_hold(value) {
                return invalid("a tag or a key has at most 1,024 bytes, and no byte 1 or 2");
            }
            properties::push(&mut stored, name, value.as_bytes());
        }
        properties::push(&mut stored, UNIQ_KEY, &properties::unique_id(fastrand::u128(..)));
        properties::push(&mut stored, CLUSTER, self.settings.cluster.as_bytes());
        let (queue_id, store_host) =
            (fastrand::u32(..topic.settings.write_queues), self.settings.store_host);
        let record = NewRecord {
            queue_id,
            flag: 0,
            sys_flag: 0,
            born_ms: Now::read().wall_ms as i64,
            born_host: store_host.into(),
            store_host,
            reconsume_times: 0,
            body: body.as_bytes(),
            topic: name,
            properties: &stored,
        };
        self.broker.credit().await;
        let placed = self.store(topic.places[queue_id as usize], &record)?.await?;
        let copy = self.broker.find(placed.first_handle).await?.and_then(Instance::of);
        Ok(copy.ok_or(Error::Deleted)?.describe(1))
    }

    /// It is on its way at once, so calls keep their order.
    pub(crate) fn store(&self, place: Place, record: &NewRecord) -> Result<Storing, Error> {
        let destination = Destination { place, format: self.settings.format, hold: None };
        self.broker.store(destination, |out| record.write(out))
    }
}
