//! The copy of a message that a consumer has failed, for its group's retry topic or its dead letters.

use std::net::SocketAddrV4;

use kerolox_broker::{Destination, Group, GroupSettings, Hold, Place};
use kerolox_runtime::Now;
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use kerolox_wire::properties::{
    self, DELAY, ORIGIN_MESSAGE_ID, RETRY_TOPIC, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS,
};
use kerolox_wire::record::{NewRecord, Record};

use crate::{FORMAT, Messaging, Refused, attributes, intake};

impl Messaging {
    /// Stores the copy, which is a dead letter unless it has a delay `level`.
    pub async fn store_failure(
        &self,
        (name, settings): (&str, &GroupSettings),
        failed: &Record<'_>,
        level: Option<u64>,
        store_host: SocketAddrV4,
    ) -> Result<(), Refused> {
        let (topic, (place, queue_id)) =
            self.queue_for_failure(name, settings, level.is_none()).await?;
        let due_ms =
            |level| intake::after(Now::read().wall_ms, intake::level_ms(&self.settings, level));
        let hold = level.map(|level| Hold::Timer { due_ms: due_ms(level) });
        let copy = NewRecord {
            queue_id,
            reconsume_times: failed.reconsume_times.saturating_add(1),
            topic: &topic,
            properties: &retry_properties(failed, level)?,
            ..failed.copied(store_host)
        };
        self.broker.credit().await;
        self.broker
            .store(Destination { place, format: FORMAT, hold }, |out| copy.write(out))?
            .await?;
        Ok(())
    }

    /// Makes a dead letter of a leased message. The copy is stored first, so a crash may repeat one but loses none.
    pub async fn bury(
        &self,
        (name, group): (&str, &Group),
        (place, record): (Place, Record<'_>),
        attempts: u32,
        store_host: SocketAddrV4,
    ) -> Result<(), Refused> {
        let reconsume_times = attempts.saturating_sub(1).try_into().unwrap_or(i32::MAX);
        let failed = Record { reconsume_times, ..record };
        self.store_failure((name, &group.settings), &failed, None, store_host).await?;
        Ok(self.broker.acknowledge(place, group.id, vec![failed.queue_offset]).await?)
    }

    pub async fn queue_for_failure(
        &self,
        name: &str,
        settings: &GroupSettings,
        dead: bool,
    ) -> Result<(String, (Place, u32)), Refused> {
        let (prefix, queues) = if dead {
            (DEAD_LETTER_PREFIX, 1)
        } else {
            (RETRY_PREFIX, settings.retry_queues.max(1))
        };
        let topic = format!("{prefix}{name}");
        self.broker.ensure_topic(&topic, attributes::new_topic(&topic, queues)).await?;
        let queue = self.broker.catalog().topic(&topic).and_then(|topic| {
            let queue_id = fastrand::u32(..topic.settings.write_queues.max(1));
            Some((*topic.places.get(queue_id as usize)?, queue_id))
        });
        queue.ok_or_else(|| Refused::no_queue(&topic, 0)).map(|queue| (topic, queue))
    }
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

pub fn without_delays(all: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(all.len() + 128);
    for (name, value) in properties::iter(all) {
        if ![DELAY, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS].contains(&name) {
            properties::push(&mut kept, name, value);
        }
    }
    kept
}
