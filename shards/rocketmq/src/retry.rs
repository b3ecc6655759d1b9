//! Messages that a consumer failed: each goes to its group's retry topic after a growing delay, and in
//! the end to the group's dead letters. The consumer is answered once the copy is stored.

use std::rc::Rc;

use kerolox_broker::{Actions, Destination, Group, Handle, Hold, Place, Sender};
use kerolox_runtime::Now;
use kerolox_wire::Frame;
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use kerolox_wire::properties::{
    self, DELAY, ORIGIN_MESSAGE_ID, RETRY_TOPIC, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS,
};
use kerolox_wire::record::{NewRecord, Record};
use kerolox_wire::send::SendRequest;

use crate::allowance::Allowance;
use crate::format::FORMAT;
use crate::refused::Refused;
use crate::send::Ticket;
use crate::session::Session;
use crate::{attributes, intake, stored};

/// The first retry waits for this level, 10 s by default, and each later one for the next.
const FIRST_RETRY_LEVEL: u64 = 3;

thread_local! {
    /// For the failed messages that are being found, or are waiting for credit.
    static FAILED: Rc<Allowance> = Allowance::new(128 << 20);
}

impl Session {
    pub async fn send_back(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let (name, handle) = (fields.text("group")?.to_owned(), Handle(fields.value("offset")?));
        let (asked_level, group) = (fields.value::<i32>("delayLevel")?, self.group(&name).await?);
        let max_retries = max_retries(fields.optional_value("maxReconsumeTimes")?, group);
        if group.settings.retry_queues == 0 {
            return self.succeed(head);
        }
        let (sender, caller) = (self.clone() as Rc<dyn Sender>, self.caller());
        self.later(head, async move |session| {
            let broker = &session.front.broker;
            // First, so that a flood of these waits without holding messages. Their sizes are not known yet.
            let most_bytes = session.front.settings.max_message_bytes + properties::MAX_BYTES;
            let _share = FAILED.with(Rc::clone).take(most_bytes).await;
            let found = stored::find_for(broker, handle, &caller, Actions::SUB).await?;
            let failed = stored::record(&found)
                .ok()
                .filter(|_| found.hold.is_none())
                .ok_or_else(stored::not_found)?;
            let retries = u32::try_from(failed.reconsume_times).unwrap_or(0);
            let level = u64::try_from(asked_level).ok().filter(|_| retries < max_retries);
            let level =
                level.map(
                    |level| if level == 0 { FIRST_RETRY_LEVEL + u64::from(retries) } else { level },
                );

            let (topic, (place, queue_id)) =
                session.queue_for_failure(&name, group, level.is_none()).await?;
            let due_ms = |level| {
                intake::after(Now::read().wall_ms, intake::level_ms(&session.front.settings, level))
            };
            let hold = level.map(|level| Hold::Timer { due_ms: due_ms(level) });
            let copy = NewRecord {
                queue_id,
                reconsume_times: failed.reconsume_times.saturating_add(1),
                topic: &topic,
                properties: &retry_properties(&failed, level)?,
                ..failed.copied(session.store_host)
            };
            broker.credit().await;
            broker.append(
                Destination { place, format: FORMAT, hold },
                (sender, Ticket::pack(head, queue_id)),
                |out| {
                    copy.write(out);
                    Ok(())
                },
            )
        })
    }

    /// A consumer sends to its retry topic itself if it cannot send back, or, if it consumes in order,
    /// when it gives up.
    pub async fn send_own_retry(
        self: &Rc<Self>,
        frame: &Frame<'_>,
        request: SendRequest<'_>,
    ) -> Result<(), Refused> {
        if request.batch {
            return Err(Refused::illegal("a batch cannot go to a retry topic"));
        }
        let name = &request.topic[RETRY_PREFIX.len()..];
        let group = self.group(name).await?;
        let dead = i64::from(request.reconsume_times)
            > max_retries(request.max_reconsume_times, group).into()
            || self.ordered_groups.borrow().contains(&group.id);
        let (topic, queue) = self.queue_for_failure(name, group, dead).await?;
        let undelayed = dead.then(|| without_delays(request.properties));
        let properties = undelayed.as_deref().unwrap_or(request.properties);
        // Being retried is what tells a committed message from a new half.
        let reconsume_times = request.reconsume_times.max(1);
        self.store(
            frame,
            &SendRequest { topic: &topic, properties, reconsume_times, ..request },
            queue,
            None,
        )
    }

    async fn queue_for_failure(
        &self,
        name: &str,
        group: Group,
        dead: bool,
    ) -> Result<(String, (Place, u32)), Refused> {
        let (prefix, queues) = if dead {
            (DEAD_LETTER_PREFIX, 1)
        } else {
            (RETRY_PREFIX, group.settings.retry_queues.max(1))
        };
        let (broker, topic) = (&self.front.broker, format!("{prefix}{name}"));
        broker.ensure_topic(&topic, attributes::new_topic(&topic, queues)).await?;
        let queue = broker.catalog().topic(&topic).and_then(|topic| {
            let queue_id = fastrand::u32(..topic.settings.write_queues.max(1));
            Some((*topic.places.get(queue_id as usize)?, queue_id))
        });
        queue.ok_or_else(|| Refused::no_queue(&topic, 0)).map(|queue| (topic, queue))
    }
}

/// The client's limit, unless it has none.
fn max_retries(asked: Option<i32>, group: Group) -> u32 {
    asked.and_then(|asked| asked.try_into().ok()).unwrap_or(group.settings.max_retries)
}

/// The consumer is shown the first topic and id, however often the message has been retried.
fn retry_properties(failed: &Record, level: Option<u64>) -> Result<Vec<u8>, Refused> {
    let mut kept = without_delays(failed.properties);
    for (name, first) in
        [(RETRY_TOPIC, failed.topic), (ORIGIN_MESSAGE_ID, failed.offset_id().as_bytes())]
    {
        if properties::get(&kept, name).is_none() {
            properties::push(&mut kept, name, first);
        }
    }
    if let Some(level) = level {
        properties::push(&mut kept, DELAY, level.to_string().as_bytes());
    }
    (kept.len() <= properties::MAX_BYTES)
        .then_some(kept)
        .ok_or_else(|| Refused::illegal("the properties are too long"))
}

fn without_delays(all: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(all.len() + 128);
    for (name, value) in properties::iter(all) {
        if ![DELAY, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS].contains(&name) {
            properties::push(&mut kept, name, value);
        }
    }
    kept
}
