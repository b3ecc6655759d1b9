//! POP: consumers that share queues, and acknowledge each message.
//!
//! A message that is not acknowledged comes back from its own queue, with a higher `reconsumeTimes`.
//! There is no retry topic. The reply's `popTime` is the lease's token.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::try_join_all;
use kerolox_broker::{Borrow, Extension, Filter, GroupId, Lent, Limits, TagFilter};
use kerolox_runtime::Now;
use kerolox_runtime::net::Part;
use kerolox_wire::body::{self, BatchAcks};
use kerolox_wire::code::response;
use kerolox_wire::pull::TAG_EXPRESSION;
use kerolox_wire::{FieldError, Fields, Frame, FrameWriter, Refusal, record};

use crate::pull::{MAX_BYTES, MAX_RECORDS, readable_places};
use crate::refused::Refused;
use crate::session::Session;
use crate::{MAX_DELAY_MS, filter};

/// The `reviveQid` by which a client knows that its messages are in order.
const ORDERED: u32 = 999;
const FROM_START: u32 = 0;
const MAX_BATCH_ACK_BYTES: usize = 256 << 10;

/// What a reply carries.
#[derive(Default)]
struct Popped {
    queue_id: usize,
    parts: Vec<Part>,
    offsets: Vec<u64>,
}

impl Session {
    pub async fn pop(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let group = self.consuming_group(fields.text("consumerGroup")?).await?.id;
        let topic = self.readable_topic(fields.text("topic")?)?;
        let queue_ids = match u32::try_from(fields.value::<i32>("queueId")?) {
            Ok(id) if id >= topic.settings.read_queues => {
                return Err(Refused::no_queue(&topic.name, id));
            }
            Ok(id) => id as usize..id as usize + 1,
            Err(_) => 0..topic.settings.read_queues as usize,
        };
        let kind = fields.optional_text("expType")?.unwrap_or(TAG_EXPRESSION);
        let filter = self.parse_filter(kind, fields.optional_text("exp")?.unwrap_or("*"))?;
        let terms = Borrow {
            group,
            filter: if let Filter::Tags(tags) = &filter {
                tags.clone()
            } else {
                TagFilter::default()
            },
            limits: Limits {
                records: fields.value::<u32>("maxMsgNums")?.min(MAX_RECORDS),
                bytes: MAX_BYTES as usize,
            },
            token: 0,
            duration_ms: invisible_ms(fields)?,
            ordered: fields.optional_value("order")?.unwrap_or(false),
            from_start: fields.optional_value("initMode")? == Some(FROM_START),
        };
        let deadline_ms = Now::read().steady_ms
            + u64::from(fields.optional_value::<u32>("pollTime")?.unwrap_or(0));
        let interest = self.front.broker.catalog().interest(group, &topic.name);

        self.later(head, async move |session| {
            let (broker, places) =
                (&session.front.broker, &readable_places(&topic)[queue_ids.clone()]);
            // Set as each queue is asked, which may be long after the request came.
            let token = std::cell::Cell::new(0);
            let terms_for = |place| {
                token.set(Now::read().wall_ms);
                let from_start =
                    terms.from_start || interest.is_some_and(|interest| interest.predates(place));
                Borrow { token: token.get(), from_start, ..terms.clone() }
            };
            let mut popped = Popped::default();
            while popped.offsets.is_empty() && !session.is_backed_up() {
                let wait_ms = deadline_ms.saturating_sub(Now::read().steady_ms);
                let Some((index, lent)) =
                    broker.borrow(session.peer, places, wait_ms, terms_for).await?
                else {
                    break;
                };
                let unwanted;
                (popped, unwanted) = select(queue_ids.start + index, &lent, &filter);
                if !unwanted.is_empty() {
                    broker.acknowledge(places[index], group, unwanted).await?;
                }
            }
            let code = if popped.offsets.is_empty() {
                response::POLLING_TIMEOUT
            } else {
                response::SUCCESS
            };
            session.reply_with_parts(head, code, std::mem::take(&mut popped.parts), |frame| {
                popped.describe(lease_fields(frame, token.get(), terms.duration_ms, terms.ordered))
            });
            Ok(())
        })
    }

    pub fn acknowledge(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let (group, place) = (self.group_id(fields.text("consumerGroup")?)?, self.place(fields)??);
        let offset = fields.value("offset")?;
        self.later(head, async move |session| {
            session.front.broker.acknowledge(place, group, vec![offset]).await?;
            session.succeed(head)
        })
    }

    pub fn acknowledge_batch(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        if frame.body.len() > MAX_BATCH_ACK_BYTES {
            return Err(Refused::new(
                response::INVALID_PARAMETER,
                "a batch of acknowledgements has at most 256 KiB",
            ));
        }
        let (head, BatchAcks { acks }) =
            (frame.head, body::decode(frame.body).map_err(Refusal::from)?);
        let mut batches = Vec::new();
        for ack in acks {
            let bits = STANDARD.decode(&ack.bits).map_err(|_| FieldError::Invalid("bitSet"))?;
            let set = (0..bits.len() * 8).filter(|bit| bits[bit / 8] >> (bit % 8) & 1 == 1);
            let offsets = set.map(|bit| ack.start_offset.saturating_add(bit as u64)).collect();
            batches.push((
                self.place_of(&ack.topic, ack.queue_id)?,
                self.group_id(&ack.group)?,
                offsets,
            ));
        }
        self.later(head, async move |session| {
            let acknowledge =
                |(place, group, offsets)| session.front.broker.acknowledge(place, group, offsets);
            try_join_all(batches.into_iter().map(acknowledge)).await?;
            session.succeed(head)
        })
    }

    pub fn change_invisible_time(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let (group, place) = (self.group_id(fields.text("consumerGroup")?)?, self.place(fields)??);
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
            if !session.front.broker.extend(place, group, extension).await? {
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

    fn group_id(&self, name: &str) -> Result<GroupId, Refused> {
        self.front.broker.catalog().group_id(name).ok_or_else(|| Refused::no_group(name))
    }
}

fn invisible_ms(fields: Fields) -> Result<u64, FieldError> {
    Some(fields.value("invisibleTime")?)
        .filter(|&ms| ms <= MAX_DELAY_MS)
        .ok_or(FieldError::Invalid("invisibleTime"))
}

fn lease_fields(frame: FrameWriter, token: u64, duration_ms: u64, ordered: bool) -> FrameWriter {
    frame
        .number("popTime", token)
        .number("invisibleTime", duration_ms)
        .number("reviveQid", if ordered { ORDERED } else { 0 })
}

/// What to send, and the offsets of the messages that the filter does not want.
fn select(queue_id: usize, lent: &Lent, filter: &Filter) -> (Popped, Vec<u64>) {
    let (mut popped, mut unwanted) = (Popped { queue_id, ..Popped::default() }, Vec::new());
    let records = lent.parts.iter().flat_map(filter::records);
    for ((record, part), &(offset, deliveries)) in records.zip(&lent.messages) {
        if matches!(filter, Filter::Selectors(selectors) if !filter::selects(selectors, &record)) {
            unwanted.push(offset);
            continue;
        }
        popped.offsets.push(offset);
        popped.parts.push(if deliveries <= 1 {
            part
        } else {
            let mut copy = part.bytes().to_vec();
            record::set_reconsume_times(
                &mut copy,
                record.reconsume_times.saturating_add_unsigned(deliveries - 1),
            );
            Part::Memory(copy.into())
        });
    }
    (popped, unwanted)
}

impl Popped {
    /// The client makes each message's receipt from these fields.
    fn describe<'out>(&self, mut frame: FrameWriter<'out>) -> FrameWriter<'out> {
        if let Some(first) = self.offsets.iter().min() {
            let offsets: Vec<_> = self.offsets.iter().map(u64::to_string).collect();
            frame = frame
                .text("startOffsetInfo", &format!("0 {} {first}", self.queue_id))
                .text("msgOffsetInfo", &format!("0 {} {}", self.queue_id, offsets.join(",")));
        }
        frame.number("restNum", 0)
    }
}
