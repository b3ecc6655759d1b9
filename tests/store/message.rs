//! Messages whose bodies say which they are, so that no test has to keep one.

use anyhow::{Context, Result, ensure};
use kerolox_harness::Reply;
use kerolox_wire::properties::{self, RETRY_TOPIC};
use kerolox_wire::record::Record;

/// Where a message was stored, as a send's reply or a read reports it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message {
    /// Counts the sends to its queue, refused ones too.
    pub number: u64,
    pub offset: u64,
    pub handle: u64,
}

impl Message {
    pub fn acknowledged_by(reply: &Reply, number: u64) -> Result<Self> {
        Ok(Self { number, offset: reply.number("queueOffset")?, handle: handle_in(reply)? })
    }

    /// Fails unless every byte of the body is as it was sent.
    pub fn read_from(record: &Record) -> Result<Self> {
        let first_topic = properties::get(record.properties, RETRY_TOPIC).unwrap_or(record.topic);
        let (topic, offset) = (str::from_utf8(first_topic)?, record.queue_offset);
        let number = str::from_utf8(record.body)?.split(['#', ';']).nth(1);
        let number = number.context("a body has no number")?.parse()?;
        let is_intact = record.body == body(topic, number, record.body.len());
        ensure!(is_intact, "the body at offset {offset} of {topic} is not what was sent");
        Ok(Self { number, offset, handle: record.handle })
    }
}

/// A message's key, which its body repeats.
pub fn label(topic: &str, number: u64) -> String {
    format!("{topic}#{number};")
}

pub fn body(topic: &str, number: u64, length: usize) -> Vec<u8> {
    let label = label(topic, number);
    let mut body = label.repeat(length.div_ceil(label.len())).into_bytes();
    body.truncate(length);
    body
}

/// A send's `msgId` ends in the handle.
pub fn handle_in(reply: &Reply) -> Result<u64> {
    let id = reply.fields.get("msgId").context("no msgId")?;
    Ok(u64::from_str_radix(&id[id.len() - 16..], 16)?)
}
