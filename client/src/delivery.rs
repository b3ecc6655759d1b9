//! A message that has come in.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use kerolox_wire::names::RETRY_PREFIX;
use kerolox_wire::properties::{self, KEYS, RETRY_TOPIC, TAGS, UNIQ_KEY};
use kerolox_wire::record::{Record, body_checksum, sys_flag};
use kerolox_wire::send::SendRequest;

use crate::client::Namespace;
use crate::{Error, Queue, compression};

/// What all of a queue's messages have in common.
pub(crate) struct Origin {
    pub queue: Queue,
    pub namespace: Namespace,
}

/// What the messages of one reply share. Each then needs only one count of references, which is a good part of
/// what a message costs.
pub(crate) struct Parcel {
    pub origin: Arc<Origin>,
    pub bytes: Bytes,
}

/// It shares a buffer with those that came with it, so copy what you will keep for long.
#[derive(Clone)]
pub struct Delivery {
    parcel: Arc<Parcel>,
    pub(crate) offset: u64,
    /// What RocketMQ calls the commit-log offset.
    pub(crate) handle: u64,
    born_ms: i64,
    stored_ms: i64,
    pub(crate) retries: u32,
    properties: Range<usize>,
    body: Range<usize>,
}

/// A delivery whose body has yet to be checked, and may be far longer once it is decompressed.
pub(crate) struct Sealed {
    pub delivery: Delivery,
    sys_flag: i32,
    checksum: i32,
}

impl Sealed {
    /// `record` is somewhere in the parcel.
    pub fn new(parcel: Arc<Parcel>, record: &Record) -> Self {
        let range_of = |part: &[u8]| {
            let start = part.as_ptr().addr() - parcel.bytes.as_ptr().addr();
            start..start + part.len()
        };
        let delivery = Delivery {
            offset: record.queue_offset,
            handle: record.handle,
            born_ms: record.born_ms,
            stored_ms: record.stored_ms,
            retries: record.reconsume_times.try_into().unwrap_or(0),
            properties: range_of(record.properties),
            body: range_of(record.body),
            parcel,
        };
        Self { delivery, sys_flag: record.sys_flag, checksum: record.body_checksum }
    }

    /// For one that was never stored.
    pub fn of_reply(
        origin: Arc<Origin>,
        header: &SendRequest,
        stored_ms: i64,
        body: &[u8],
    ) -> Self {
        let bytes = Bytes::from([body, header.properties].concat());
        let delivery = Delivery {
            offset: 0,
            handle: 0,
            born_ms: header.born_ms,
            stored_ms,
            retries: 0,
            properties: body.len()..bytes.len(),
            body: 0..body.len(),
            parcel: Arc::new(Parcel { origin, bytes }),
        };
        Self { delivery, sys_flag: header.sys_flag, checksum: body_checksum(body) }
    }

    pub fn held_bytes(&self) -> usize {
        self.delivery.body.len() + self.delivery.properties.len()
    }

    pub fn open(&self) -> Result<Delivery, Error> {
        let delivery = &self.delivery;
        let flawed = |problem| Error::BadBody {
            queue: delivery.queue().clone(),
            offset: delivery.offset,
            problem,
        };
        if body_checksum(delivery.body()) != self.checksum {
            return Err(flawed("fails its checksum"));
        } else if self.sys_flag & sys_flag::COMPRESSED == 0 {
            return Ok(delivery.clone());
        }
        let mut bytes = compression::inflate(delivery.body(), self.sys_flag).map_err(flawed)?;
        let body = 0..bytes.len();
        bytes.extend_from_slice(delivery.raw_properties());
        let (properties, origin) = (body.end..bytes.len(), delivery.parcel.origin.clone());
        Ok(Delivery {
            parcel: Arc::new(Parcel { origin, bytes: bytes.into() }),
            properties,
            body,
            ..*delivery
        })
    }
}

impl Delivery {
    /// As the producer's application gave it, so not compressed.
    pub fn body(&self) -> &[u8] {
        &self.parcel.bytes[self.body.clone()]
    }

    /// The same, to send on without copying.
    pub fn shared_body(&self) -> Bytes {
        self.parcel.bytes.slice(self.body.clone())
    }

    pub(crate) fn raw_properties(&self) -> &[u8] {
        &self.parcel.bytes[self.properties.clone()]
    }

    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, Error> {
        Ok(serde_json::from_slice(self.body())?)
    }

    /// The one that it was sent to, even on a retry.
    pub fn topic(&self) -> Cow<'_, str> {
        let Origin { queue, namespace } = &*self.parcel.origin;
        let first = queue.topic.starts_with(RETRY_PREFIX).then(|| self.get(RETRY_TOPIC));
        namespace.unwrap(first.flatten().unwrap_or(&queue.topic))
    }

    /// The same each time that it is delivered, and in its producer's [`Receipt`](crate::Receipt).
    pub fn id(&self) -> Option<&str> {
        self.get(UNIQ_KEY)
    }

    pub fn tag(&self) -> Option<&str> {
        self.get(TAGS)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.get(KEYS).into_iter().flat_map(|keys| keys.split(' ')).filter(|key| !key.is_empty())
    }

    /// A property's value, if it is text.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&str> {
        str::from_utf8(properties::get(self.raw_properties(), name.as_ref())?).ok()
    }

    /// With those that brokers and clients add.
    pub fn properties(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let text = String::from_utf8_lossy;
        properties::iter(self.raw_properties()).map(move |(name, value)| (text(name), text(value)))
    }

    /// Where it was read from. For a retry, that may be a queue of the group's retry topic.
    pub fn queue(&self) -> &Queue {
        &self.parcel.origin.queue
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// How many times it has been failed. A delivery that a crash repeats may not count.
    pub fn retries(&self) -> u32 {
        self.retries
    }

    /// By the producer's clock.
    pub fn sent_at(&self) -> SystemTime {
        time_of(self.born_ms)
    }

    pub fn stored_at(&self) -> SystemTime {
        time_of(self.stored_ms)
    }
}

fn time_of(epoch_ms: i64) -> SystemTime {
    let since = Duration::from_millis(epoch_ms.try_into().unwrap_or(0));
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}

impl fmt::Debug for Delivery {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Delivery")
            .field("queue", self.queue())
            .field("offset", &self.offset)
            .field("id", &self.id())
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}
