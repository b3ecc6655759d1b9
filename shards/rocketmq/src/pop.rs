//! POP, as a request and a reply.
//!
//! A message that comes back has a higher `reconsumeTimes`. The reply's `popTime` is the lease's token.

use std::rc::Rc;

use kerolox_messaging::{Leased, MAX_DELAY_MS, Pop, Popped, Refused};
use kerolox_runtime::Now;
use kerolox_runtime::net::Part;
use kerolox_wire::code::response;
use kerolox_wire::pull::TAG_EXPRESSION;
use kerolox_wire::record::{self, Record};
use kerolox_wire::{FieldError, Fields, Frame, FrameWriter};

use crate::session::Session;

/// The `reviveQid` by which a client knows that its messages are in order.
pub(crate) const ORDERED: u32 = 999;
const FROM_START: u32 = 0;

impl Session {
    pub async fn pop(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let group = self.messaging.consuming_group(fields.text("consumerGroup")?).await?.id;
        let topic = self.messaging.readable_topic(fields.text("topic")?)?;
        let queues = match u32::try_from(fields.value::<i32>("queueId")?) {
            Ok(id) if id >= topic.settings.read_queues => {
                return Err(Refused::no_queue(&topic.name, id));
            }
            Ok(id) => id as usize..id as usize + 1,
            Err(_) => 0..topic.settings.read_queues as usize,
        };
        let kind = fields.optional_text("expType")?.unwrap_or(TAG_EXPRESSION);
        let expression = fields.optional_text("exp")?.unwrap_or("*");
        let pop = Pop {
            peer: self.peer,
            group,
            group_name: fields.text("consumerGroup")?.to_owned(),
            topic,
            queues,
            retries: None,
            filter: self.parse_filter(kind, expression)?,
            declined_token: Pop::declined_token((kind, expression)),
            records: fields.value("maxMsgNums")?,
            duration_ms: invisible_ms(fields)?,
            ordered: fields.optional_value("order")?.unwrap_or(false),
            from_start: fields.optional_value("initMode")? == Some(FROM_START),
            wait_ms: fields.optional_value("pollTime")?.unwrap_or(0),
        };
        self.later(head, async move |session| {
            // Room or not, what has been leased is sent: a refusal would hide it until its leases end.
            let popped = session.messaging.pop(&pop, || session.check_not_backed_up()).await?;
            let (code, token, mut parts) = match &popped {
                Some(popped) => (response::SUCCESS, popped.token, Vec::new()),
                None => (response::POLLING_TIMEOUT, Now::read().wall_ms, Vec::new()),
            };
            popped.iter().flat_map(|it| &it.messages).for_each(|it| push_counted(it, &mut parts));
            session.reply_with_parts(head, code, parts, |frame| {
                let frame = lease_fields(frame, token, pop.duration_ms, pop.ordered);
                popped.iter().fold(frame, receipt_fields).number("restNum", 0)
            });
            Ok(())
        })
    }
}

pub(crate) fn invisible_ms(fields: Fields) -> Result<u64, FieldError> {
    Some(fields.value("invisibleTime")?)
        .filter(|&ms| ms <= MAX_DELAY_MS)
        .ok_or(FieldError::Invalid("invisibleTime"))
}

pub(crate) fn lease_fields(
    frame: FrameWriter,
    token: u64,
    duration_ms: u64,
    ordered: bool,
) -> FrameWriter {
    frame
        .number("popTime", token)
        .number("invisibleTime", duration_ms)
        .number("reviveQid", if ordered { ORDERED } else { 0 })
}

/// The record, with its deliveries added to its `reconsumeTimes`.
fn push_counted(Leased { record: part, deliveries, .. }: &Leased, parts: &mut Vec<Part>) {
    let Some(record) = (*deliveries > 1).then(|| Record::parse(part.bytes())).flatten() else {
        return parts.push(part.clone());
    };
    let mut fixed = part.bytes()[..record.length.min(record::MAX_FIXED_BYTES)].to_vec();
    record::set_reconsume_times(
        &mut fixed,
        record.reconsume_times.saturating_add_unsigned(deliveries - 1),
    );
    let rest = part.slice(fixed.len()..record.length);
    parts.extend([Part::Memory(fixed.into()), rest]);
}

/// The client makes each message's receipt from these.
fn receipt_fields<'out>(frame: FrameWriter<'out>, popped: &Popped) -> FrameWriter<'out> {
    let (queue_id, offsets) = (popped.queue_id, popped.messages.iter().map(|it| it.offset));
    let first = offsets.clone().min().unwrap_or_default();
    let offsets = Vec::from_iter(offsets.map(|offset| offset.to_string())).join(",");
    frame
        .text("startOffsetInfo", &format!("0 {queue_id} {first}"))
        .text("msgOffsetInfo", &format!("0 {queue_id} {offsets}"))
}
