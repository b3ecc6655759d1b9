//! The headers of a send and of its reply.

use std::net::SocketAddrV4;

use crate::header::{required, value};
use crate::record::host_bytes;
use crate::{FieldError, Fields, FrameWriter};

/// A send's fields. Code 10 spells their names out; codes 310 and 320 use one letter each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct SendRequest<'a> {
    pub producer_group: &'a [u8],
    pub topic: &'a str,
    /// The topic to copy if `topic` does not exist, and how many queues to give the copy.
    pub default_topic: &'a [u8],
    pub default_queues: i32,
    /// Negative leaves the choice to the broker.
    pub queue_id: i32,
    pub sys_flag: i32,
    pub born_ms: i64,
    pub flag: i32,
    pub properties: &'a [u8],
    pub reconsume_times: i32,
    /// For a consumer's own send to its retry topic.
    pub max_reconsume_times: Option<i32>,
    /// This, and not the request code, says that the body is a batch.
    pub batch: bool,
}

impl<'a> SendRequest<'a> {
    #[inline]
    pub fn parse(fields: Fields<'a>) -> Result<Self, FieldError> {
        let mut send = Self::default();
        let (mut topic, mut queue_id) = (None, None);
        for (key, text) in fields.iter().filter(|(_, text)| !text.is_empty()) {
            match key {
                b"a" | b"producerGroup" => send.producer_group = text,
                b"b" | b"topic" => topic = Some(text),
                b"c" | b"defaultTopic" => send.default_topic = text,
                b"d" | b"defaultTopicQueueNums" => {
                    send.default_queues = value("defaultTopicQueueNums", text)?;
                }
                b"e" | b"queueId" => queue_id = Some(value("queueId", text)?),
                b"f" | b"sysFlag" => send.sys_flag = value("sysFlag", text)?,
                b"g" | b"bornTimestamp" => send.born_ms = value("bornTimestamp", text)?,
                b"h" | b"flag" => send.flag = value("flag", text)?,
                b"i" | b"properties" => send.properties = text,
                b"j" | b"reconsumeTimes" => send.reconsume_times = value("reconsumeTimes", text)?,
                b"l" | b"maxReconsumeTimes" => {
                    send.max_reconsume_times = Some(value("maxReconsumeTimes", text)?)
                }
                b"m" | b"batch" => send.batch = text.eq_ignore_ascii_case(b"true") || text == b"1",
                _ => {}
            }
        }
        let topic = str::from_utf8(required("topic", topic)?);
        send.topic = topic.map_err(|_| FieldError::Invalid("topic"))?;
        send.queue_id = required("queueId", queue_id)?;
        Ok(send)
    }

    /// Writes the fields for code 310 or 320.
    pub fn write<'out>(&self, frame: FrameWriter<'out>) -> FrameWriter<'out> {
        let frame = frame
            .text("a", &String::from_utf8_lossy(self.producer_group))
            .text("b", self.topic)
            .text("c", &String::from_utf8_lossy(self.default_topic))
            .number("d", self.default_queues)
            .number("e", self.queue_id)
            .number("f", self.sys_flag)
            .number("g", self.born_ms)
            .number("h", self.flag)
            .text("i", &String::from_utf8_lossy(self.properties))
            .number("j", self.reconsume_times)
            .boolean("k", false)
            .boolean("m", self.batch);
        match self.max_reconsume_times {
            Some(times) => frame.number("l", times),
            None => frame,
        }
    }
}

/// Where a send's messages went, as the broker reports it.
pub struct Stored {
    pub store_host: SocketAddrV4,
    pub handles: std::ops::Range<u64>,
    pub queue_id: u32,
    pub first_offset: u64,
}

impl Stored {
    #[inline]
    pub fn write<'out>(&self, frame: FrameWriter<'out>) -> FrameWriter<'out> {
        let write_ids = |out: &mut Vec<u8>| {
            let host = u128::from(u64::from_be_bytes(host_bytes(self.store_host))) << 64;
            for handle in self.handles.clone() {
                if handle != self.handles.start {
                    out.push(b',');
                }
                let id = (host | u128::from(handle)).to_be_bytes();
                out.extend_from_slice(const_hex::Buffer::<16>::new().format_upper(&id).as_bytes());
            }
        };
        frame
            .field("msgId", write_ids)
            .number("queueId", self.queue_id)
            .number("queueOffset", self.first_offset)
            // Without it, a Go producer that has tracing on traces nothing.
            .boolean("TRACE_ON", true)
    }
}

/// Where a send's messages went, as the client reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SendReply<'a> {
    /// One id per message, joined by commas.
    pub offset_ids: &'a [u8],
    pub queue_id: u32,
    pub first_offset: u64,
}

impl<'a> SendReply<'a> {
    #[inline]
    pub fn parse(fields: Fields<'a>) -> Result<Self, FieldError> {
        let field = |key| required(key, fields.get(key));
        Ok(Self {
            offset_ids: field("msgId")?,
            queue_id: value("queueId", field("queueId")?)?,
            first_offset: value("queueOffset", field("queueOffset")?)?,
        })
    }
}
