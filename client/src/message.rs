//! A message on its way out.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use kerolox_wire::properties::{
    self, DELAY, KEYS, PGROUP, TAGS, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS, TRAN_MSG,
    UNIQ_KEY,
};

use crate::{Error, OrderKey, epoch_ms};

const TIMING: [&[u8]; 4] = [DELAY, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS];

/// A mistake in making one is reported when it is sent.
///
/// ```
/// # use kerolox_client::Message;
/// let message = Message::new("orders", "2 lamps").tag("paid").key("order-17").ordered_by("customer-4");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Message {
    pub(crate) topic: String,
    pub(crate) body: Bytes,
    pub(crate) properties: Vec<u8>,
    pub(crate) order_hash: Option<i32>,
    pub(crate) is_delayed: bool,
    pub(crate) flaw: Option<&'static str>,
}

impl Message {
    pub fn new(topic: impl Into<String>, body: impl Into<Bytes>) -> Self {
        let (topic, body) = (topic.into(), body.into());
        Self {
            topic,
            body,
            properties: Vec::new(),
            order_hash: None,
            is_delayed: false,
            flaw: None,
        }
    }

    /// [`Delivery::json`](crate::Delivery::json) reads it.
    pub fn json(topic: impl Into<String>, body: &impl serde::Serialize) -> Result<Self, Error> {
        Ok(Self::new(topic, serde_json::to_vec(body)?))
    }

    /// What consumers can filter on most cheaply. A message has one.
    pub fn tag(self, tag: &str) -> Self {
        self.with(TAGS, tag)
    }

    /// The business's own name for it, such as an order number, by which it can be looked up. It may have
    /// several, and a space separates two.
    pub fn key(self, key: &str) -> Self {
        let keys =
            self.get(KEYS).map_or_else(|| key.to_owned(), |others| format!("{others} {key}"));
        self.with(KEYS, &keys)
    }

    /// For SQL filters, and for consumers to read.
    pub fn property(self, name: &str, value: &str) -> Self {
        let bytes = name.as_bytes();
        if name.is_empty()
            || !properties::can_hold(name)
            || TIMING.contains(&bytes)
            || [TRAN_MSG, PGROUP].contains(&bytes)
        {
            return Self {
                flaw: Some("a property's name is empty, reserved, or has the byte 1 or 2"),
                ..self
            };
        }
        self.with(bytes, value)
    }

    /// Without this, each send gets a new one. Consumers, and topics that remove repeats, tell repeats by it.
    pub fn id(self, id: &str) -> Self {
        self.with(UNIQ_KEY, id)
    }

    /// Messages with equal keys go to one queue, in the order in which they were given to the producer.
    /// One that is delayed or transactional takes its place when it is due, or is committed.
    pub fn ordered_by(self, key: impl OrderKey) -> Self {
        Self { order_hash: Some(key.java_hash_code()), ..self }
    }

    /// Consumers get it so long after the broker does.
    pub fn delay(self, delay: Duration) -> Self {
        self.timed(TIMER_DELAY_MS, delay.as_nanos().div_ceil(1_000_000))
    }

    /// By the broker's clock.
    pub fn deliver_at(self, time: SystemTime) -> Self {
        self.timed(TIMER_DELIVER_MS, epoch_ms(time).into())
    }

    /// One of the broker's fixed delays, counting from 1, which is all that RocketMQ 4 has.
    pub fn delay_level(self, level: u8) -> Self {
        self.timed(DELAY, level.into())
    }

    pub fn topic(&self) -> &str {
        &self.topic
    }

    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// A property's value. The tag is `TAGS`, and the keys are `KEYS`.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&str> {
        str::from_utf8(properties::get(&self.properties, name.as_ref())?).ok()
    }

    fn timed(mut self, name: &[u8], value: u128) -> Self {
        TIMING.iter().for_each(|name| self.remove(name));
        Self { is_delayed: true, ..self }.with(name, &value.to_string())
    }

    pub(crate) fn with(mut self, name: &[u8], value: &str) -> Self {
        if !properties::can_hold(value) {
            return Self {
                flaw: Some("a tag, key or property cannot hold the bytes 1 and 2"),
                ..self
            };
        }
        self.remove(name);
        // Java drops a pair that has no value.
        if !value.is_empty() {
            properties::push(&mut self.properties, name, value.as_bytes());
        }
        self
    }

    fn remove(&mut self, name: &[u8]) {
        if properties::get(&self.properties, name).is_some() {
            let all = std::mem::take(&mut self.properties);
            let others = properties::iter(&all).filter(|&(other, _)| other != name);
            others.for_each(|(name, value)| properties::push(&mut self.properties, name, value));
        }
    }
}

#[test]
fn the_last_tag_or_delay_counts_and_keys_add_up() {
    let message = Message::new("t", "")
        .tag("a")
        .key("1")
        .delay_level(2)
        .tag("b")
        .key("2")
        .delay(Duration::from_micros(1_001));
    assert_eq!(message.properties, b"TAGS\x01b\x02KEYS\x011 2\x02TIMER_DELAY_MS\x012\x02");
    assert!(
        message.clone().tag("a\x02DELAY\x013").flaw.is_some()
            && message.property("DELAY", "3").flaw.is_some()
    );
}
