//! Ending or changing the leases that a POP gave.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::try_join_all;
use kerolox_broker::Extension;
use kerolox_runtime::Now;
use kerolox_wire::body::BatchAcks;
use kerolox_wire::code::response;
use kerolox_wire::{FieldError, Frame};

use crate::json;
use crate::pop::{ORDERED, invisible_ms, lease_fields};
use crate::session::Session;
use kerolox_messaging::Refused;

const MAX_BATCH_ACKS: usize = 16 << 10;

impl Session {
    pub fn acknowledge(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let (group, place) =
            (self.messaging.group_id(fields.text("consumerGroup")?)?, self.place(fields)??);
        let offset = fields.value("offset")?;
        self.later(head, async move |session| {
            session.messaging.broker.acknowledge(place, group, vec![offset]).await?;
            session.succeed(head)
        })
    }

    pub fn acknowledge_batch(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, BatchAcks { acks }) = (frame.head, json::decode(frame)?);
        let (mut batches, mut room) = (Vec::new(), MAX_BATCH_ACKS);
        for ack in acks {
            let bits = STANDARD.decode(&ack.bits).map_err(|_| FieldError::Invalid("bitSet"))?;
            let set = (0..bits.len() * 8).filter(|bit| bits[bit / 8] >> (bit % 8) & 1 == 1);
            let offsets: Vec<_> =
                set.map(|bit| ack.start_offset.saturating_add(bit as u64)).take(room + 1).collect();
            room = room.checked_sub(offsets.len()).ok_or(FieldError::Invalid("bitSet"))?;
            batches.push((
                self.messaging.place(&ack.topic, ack.queue_id)?,
                self.messaging.group_id(&ack.group)?,
                offsets,
            ));
        }
        self.later(head, async move |session| {
            let acknowledge = |(place, group, offsets)| {
                session.messaging.broker.acknowledge(place, group, offsets)
            };
            try_join_all(batches.into_iter().map(acknowledge)).await?;
            session.succeed(head)
        })
    }

    pub fn change_invisible_time(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let (group, place) =
            (self.messaging.group_id(fields.text("consumerGroup")?)?, self.place(fields)??);
        // The receipt: start offset, pop time, invisible time, revive queue, and more.
        let receipt = fields.text("extraInfo")?;
        let part = |n| {
            receipt
                .split(' ')
                .nth(n)
                .and_then(|part| part.parse::<u64>().ok())
                .ok_or(FieldError::Invalid("extraInfo"))
        };
        let ordered = part(3)? == u64::from(ORDERED);
        let extension = Extension {
            offset: fields.value("offset")?,
            old_token: part(1)?,
            new_token: Now::read().wall_ms,
            duration_ms: invisible_ms(fields)?,
            untried: fields.optional_value("suspend")?.unwrap_or(false),
        };
        self.later(head, async move |session| {
            if !session.messaging.broker.extend(place, group, extension).await? {
                return Err(Refused::new(
                    response::NO_MESSAGE,
                    "the message has been acknowledged, or popped again",
                ));
            }
            let Extension { new_token, duration_ms, .. } = extension;
            session.reply(head, response::SUCCESS, |frame| {
                lease_fields(frame, new_token, duration_ms, ordered).finish(&[])
            });
            Ok(())
        })
    }
}
