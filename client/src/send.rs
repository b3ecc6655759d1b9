//! Sending.

use std::time::SystemTime;

use kerolox_wire::code::request;
use kerolox_wire::names::AUTO_CREATE_TOPIC;
use kerolox_wire::send::{SendReply, SendRequest};
use kerolox_wire::{Frame, FrameWriter, batch};

use crate::client::NEW_TOPIC_QUEUES;
use crate::{Client, Error, Message, Queue};

const PRODUCER_GROUP: &[u8] = b"kerolox-client";

/// Where one message was stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub offset: u64,
    /// The broker's id for it, which RocketMQ calls the offset message id.
    pub id: String,
}

impl Client {
    /// Stores the messages one after another in the queue: all of them or none.
    pub async fn send(&self, queue: &Queue, messages: &[Message]) -> Result<Vec<Receipt>, Error> {
        let (mut properties, mut members) = (Vec::new(), Vec::new());
        let (code, body) = match messages {
            [] => return Ok(Vec::new()),
            [message] => {
                properties = message.encode_properties()?;
                (request::SEND_MESSAGE_V2, &message.body)
            }
            _ => {
                for message in messages {
                    let properties = &message.encode_properties()?;
                    batch::Member { flag: 0, body: &message.body, properties }.write(&mut members);
                }
                (request::SEND_BATCH_MESSAGE, &members)
            }
        };
        let request = SendRequest {
            producer_group: PRODUCER_GROUP,
            topic: &queue.topic,
            default_topic: AUTO_CREATE_TOPIC.as_bytes(),
            default_queues: NEW_TOPIC_QUEUES as i32,
            queue_id: queue.id as i32,
            born_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64,
            properties: &properties,
            batch: code == request::SEND_BATCH_MESSAGE,
            ..SendRequest::default()
        };
        let write = |frame: FrameWriter| request.write(frame).finish(body);
        let read = |reply: &Frame| {
            let reply = SendReply::parse(reply.fields)?;
            let ids = String::from_utf8_lossy(reply.offset_ids);
            let receipts = ids.split(',').zip(reply.first_offset..);
            Ok(receipts.map(|(id, offset)| Receipt { offset, id: id.to_owned() }).collect())
        };
        self.call(&queue.address, code, write, read).await
    }
}
