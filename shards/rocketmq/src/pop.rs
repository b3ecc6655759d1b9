//! POP: consumers that share queues, and acknowledge each message.
//!
//! A message that is not acknowledged comes back from its own queue, with a higher `reconsumeTimes`.
//! There is no retry topic. The reply's `popTime` is the lease's token.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_broker::{
    Borrow, Broker, Error, Extension, Filter, Lent, Limits, MAX_WAIT_MS, Place, TagFilter,
};
use kerolox_runtime::Now;
use kerolox_runtime::net::Part;
use kerolox_wire::code::response;
use kerolox_wire::pull::TAG_EXPRESSION;
use kerolox_wire::record::{self, Record};
use kerolox_wire::{FieldError, Fields, Frame, FrameWriter};

use crate::filter::RequestFilter;
use crate::pull::{MAX_BYTES, MAX_RECORDS};
use crate::refused::Refused;
use crate::session::Session;
use crate::{MAX_DELAY_MS, filter};

/// The `reviveQid` by which a client knows that its messages are in order.
pub(crate) const ORDERED: u32 = 999;
const FROM_START: u32 = 0;
/// How long a message that only another member wants is kept from being lent again.
const SET_ASIDE_MS: u64 = 200;

/// Sets a token apart from those that are times.
const DECLINED: u64 = 1 << 63;

struct Wants {
    member: RequestFilter,
    group: String,
    topic: Arc<str>,
}

impl Wants {
    /// The group has one cursor, which must pass nothing that any of its members now wants.
    fn of_group(&self, broker: &Broker) -> Filter {
        let mut all = Filter::clone(&self.member);
        broker
            .subscription(&self.group, &self.topic)
            .iter()
            .flat_map(|held| &held.filter)
            .for_each(|held| all.include(held));
        all
    }
}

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
        let expression = fields.optional_text("exp")?.unwrap_or("*");
        let wants = Wants {
            member: self.parse_filter(kind, expression)?,
            group: fields.text("consumerGroup")?.to_owned(),
            topic: topic.name.clone(),
        };
        let terms = Borrow {
            group,
            filter: TagFilter::default(),
            declined_token: DECLINED
                | BuildHasherDefault::<DefaultHasher>::new().hash_one((kind, expression)),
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
            + fields.optional_value::<u64>("pollTime")?.unwrap_or(0).min(MAX_WAIT_MS);
        let interest = self.front.broker.catalog().interest(group, &topic.name);

        self.later(head, async move |session| {
            let (broker, places) =
                (&session.front.broker, &topic.readable_places()[queue_ids.clone()]);
            // Set as each queue is asked, which may be long after the request came.
            let token = std::cell::Cell::new(0);
            let terms_for = |place| {
                token.set(Now::read().wall_ms);
                let from_start =
                    terms.from_start || interest.is_some_and(|interest| interest.predates(place));
                let of_group = wants.of_group(broker);
                let turn = filter::turn_limits(&of_group);
                let limits = Limits {
                    records: terms.limits.records.min(turn.records),
                    bytes: terms.limits.bytes.min(turn.bytes),
                };
                let filter = of_group.indexed().cloned().unwrap_or_default();
                Borrow { token: token.get(), from_start, filter, limits, ..terms.clone() }
            };
            let mut popped = Popped::default();
            for round in 0.. {
                let wait_ms = deadline_ms.saturating_sub(Now::read().steady_ms);
                if !popped.offsets.is_empty() || wait_ms == 0 && round > places.len() {
                    break;
                }
                session.check_not_backed_up()?;
                let Some((index, lent)) = broker
                    .borrow(session.peer, places, wait_ms, terms_for, || {
                        session.check_not_backed_up().is_ok()
                    })
                    .await?
                else {
                    break;
                };
                popped = session
                    .sort_out(
                        places[index],
                        &lent,
                        &wants,
                        &Borrow { token: token.get(), ..terms.clone() },
                    )
                    .await?;
                popped.queue_id = queue_ids.start + index;
            }
            // Room or not, what has been leased is sent: a refusal would hide it until its leases end.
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

impl Session {
    /// Keeps what the member wants, sets aside what only others do, and acknowledges the rest.
    async fn sort_out(
        &self,
        place: Place,
        lent: &Lent,
        wants: &Wants,
        terms: &Borrow,
    ) -> Result<Popped, Error> {
        let (mut popped, mut for_others, mut unwanted) =
            (Popped::default(), Vec::new(), Vec::new());
        let of_group = wants.of_group(&self.front.broker);
        let records = lent.parts.iter().flat_map(filter::records);
        for ((record, part), &(offset, deliveries)) in records.zip(&lent.messages) {
            if filter::accepts(&wants.member, &record) {
                popped.push(&record, part(), deliveries);
            } else if filter::accepts(&of_group, &record) {
                let (old_token, duration_ms) = (terms.token, SET_ASIDE_MS);
                for_others.push(Extension {
                    offset,
                    old_token,
                    new_token: terms.declined_token,
                    duration_ms,
                    untried: true,
                });
            } else {
                unwanted.push(offset);
            }
        }
        let broker = &self.front.broker;
        try_join_all(
            for_others.into_iter().map(|extension| broker.extend(place, terms.group, extension)),
        )
        .await?;
        if !unwanted.is_empty() {
            broker.acknowledge(place, terms.group, unwanted).await?;
        }
        Ok(popped)
    }
}

impl Popped {
    fn push(&mut self, record: &Record, part: Part, deliveries: u32) {
        self.offsets.push(record.queue_offset);
        if deliveries <= 1 {
            return self.parts.push(part);
        }
        let mut fixed = part.bytes()[..record.length.min(record::MAX_FIXED_BYTES)].to_vec();
        record::set_reconsume_times(
            &mut fixed,
            record.reconsume_times.saturating_add_unsigned(deliveries - 1),
        );
        let rest = part.slice(fixed.len()..record.length);
        self.parts.extend([Part::Memory(fixed.into()), rest]);
    }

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
