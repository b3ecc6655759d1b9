//! How far queues and groups have got, and moving a group.

use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_broker::{Error, Place, Topic};
use kerolox_wire::body::{MessageQueue, Progress, QueueStatistics, offset_table};
use kerolox_wire::{FieldError, Frame};

use crate::pull::readable_places;
use crate::refused::Refused;
use crate::session::Session;

/// These are answered one at a time, since each can be far larger than its request.
impl Session {
    pub async fn topic_statistics(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, topic) = (&self.front.broker, self.topic(frame.fields.text("topic")?)?);
        let places = &topic.places[..topic.settings.queues() as usize];
        let rows = self.for_each_queue(&topic, places.iter().copied().zip(0..), async |place| {
            let offsets = broker.offsets(place).await?;
            let last_update_timestamp = self.time_before(place, offsets.end).await?;
            Ok(QueueStatistics {
                min_offset: offsets.start,
                max_offset: offsets.end,
                last_update_timestamp,
            })
        });
        self.succeed_with(frame.head, &offset_table(&rows.await?))
    }

    pub async fn group_progress(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, fields) = (&self.front.broker, frame.fields);
        let group = broker.catalog().group_id(fields.text("consumerGroup")?);
        let named = fields.optional_text("topicList")?.or(fields.optional_text("topic")?);
        let names: std::collections::BTreeSet<Arc<str>> = match named {
            Some(names) => names.split(';').map(Arc::from).collect(),
            None => group
                .iter()
                .flat_map(|&group| Vec::from_iter(broker.catalog().interests(group).cloned()))
                .collect(),
        };
        let mut rows = Vec::new();
        for topic in names.iter().filter_map(|name| self.topic(name).ok()) {
            let of_topic = self.for_each_queue(
                &topic,
                readable_places(&topic).iter().copied().zip(0..),
                async |place| {
                    let offset = broker.group_offset(place, group, false).await?;
                    let offsets = broker.offsets(place).await?;
                    let (consumer_offset, broker_offset) =
                        (offset.unwrap_or(offsets.start), offsets.end);
                    let last_timestamp = self.time_before(place, consumer_offset).await?;
                    Ok(Progress {
                        broker_offset,
                        consumer_offset,
                        pull_offset: consumer_offset,
                        last_timestamp,
                    })
                },
            );
            rows.extend(of_topic.await?);
        }
        self.succeed_with(frame.head, &offset_table(&rows))
    }

    /// To a time, where -1 is the end, or one queue to an offset.
    pub async fn reset_offsets(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, fields) = (&self.front.broker, frame.fields);
        let (topic, name) = (self.topic(fields.text("topic")?)?, fields.text("group")?);
        let group = broker.catalog().group(name).ok_or_else(|| Refused::no_group(name))?.id;
        let given = |key| {
            Ok::<_, FieldError>(
                fields.optional_value::<i64>(key)?.and_then(|n| u64::try_from(n).ok()),
            )
        };
        let (time_ms, only) = (given("timestamp")?, given("queueId")?);
        let offset = given("offset")?.filter(|_| only.is_some());
        if let Some(queue_id) = only {
            let offsets = broker
                .offsets(self.place_of(&topic.name, queue_id.try_into().unwrap_or(u32::MAX))?)
                .await?;
            if offset.is_some_and(|offset| !(offsets.start..=offsets.end).contains(&offset)) {
                return Err(FieldError::Invalid("offset").into());
            }
        }
        let chosen = readable_places(&topic)
            .iter()
            .copied()
            .zip(0..)
            .filter(|&(_, id)| only.is_none_or(|only| only == id as u64));
        let rows = self.for_each_queue(&topic, chosen, async |place| {
            let offset = match (offset, time_ms) {
                (Some(offset), _) => offset,
                (None, Some(time_ms)) => broker.offset_at_time(place, time_ms).await?,
                (None, None) => broker.offsets(place).await?.end,
            };
            broker.reset(place, group, offset).await.map(|()| offset)
        });
        self.succeed_with(frame.head, &offset_table(&rows.await?))
    }

    async fn for_each_queue<T>(
        &self,
        topic: &Topic,
        queues: impl Iterator<Item = (Place, i32)>,
        row: impl AsyncFn(Place) -> Result<T, Error>,
    ) -> Result<Vec<(MessageQueue, T)>, Error> {
        let named_row = async |(place, queue_id)| {
            let broker_name = self.front.settings.broker_name.clone();
            Ok((
                MessageQueue { topic: topic.name.to_string(), broker_name, queue_id },
                row(place).await?,
            ))
        };
        try_join_all(queues.map(named_row)).await
    }

    /// When the message before `offset` was stored, or 0 if there is none.
    async fn time_before(&self, place: Place, offset: u64) -> Result<u64, Error> {
        let Some(last) = offset.checked_sub(1) else { return Ok(0) };
        Ok(self.front.broker.time_at_offset(place, last).await?.unwrap_or(0))
    }
}
