//! How far queues and groups have got, and moving a group.

use std::cell::Cell;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_admin::{READ, check_topic};
use kerolox_broker::{Error, GroupId, Place, Topic};
use kerolox_wire::body::{MessageQueue, Progress, QueueStatistics, offset_table};
use kerolox_wire::operation::Target;
use kerolox_wire::{FieldError, Frame, MAX_FRAME_BYTES};
use serde_json::json;

use crate::session::Session;
use kerolox_messaging::Refused;

/// These are answered one at a time, since each can be far larger than its request.
impl Session {
    pub async fn topic_statistics(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, topic) =
            (&self.messaging.broker, self.messaging.topic(frame.fields.text("topic")?)?);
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
        self.succeed_with(frame.head, offset_table(&rows.await?, None).as_bytes())
    }

    pub async fn group_progress(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, fields) = (&self.messaging.broker, frame.fields);
        let name = Arc::<str>::from(fields.text("consumerGroup")?);
        let group = broker.catalog().group_id(&name);
        let named = fields.optional_text("topicList")?.or(fields.optional_text("topic")?);
        let names: std::collections::BTreeSet<Arc<str>> = match named {
            Some(names) => names.split(';').map(Arc::from).collect(),
            None => group
                .iter()
                .flat_map(|&group| Vec::from_iter(broker.catalog().interests(group).cloned()))
                .collect(),
        };
        let (caller, mut topics) = (self.caller(), Vec::from_iter(names));
        topics.retain(|topic| check_topic(&caller, READ, topic).is_ok());
        let (table, _) = self.progress(group.map(|id| (id, name)), &topics).await?;
        self.succeed_with(frame.head, table.as_bytes())
    }

    pub async fn all_progress(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (mut groups, mut total_lag, mut length) = (Vec::new(), 0, 0);
        for (name, group) in self.all_groups() {
            let topics =
                Vec::from_iter(self.messaging.broker.catalog().interests(group.id).cloned());
            let (table, lag) = self.progress(Some((group.id, name.clone())), &topics).await?;
            (total_lag, length) = (total_lag + lag, length + table.len());
            groups.push(format!("{{{}:[{table}]}}", json!(name)));
            // It is going to be refused.
            if length > MAX_FRAME_BYTES {
                break;
            }
        }
        let (address, groups) = (self.hosts.store, groups.join(","));
        let body = format!(
            r#"{{"brokerAddr":"{address}","consumeStatsList":[{groups}],"totalDiff":{total_lag}}}"#
        );
        self.succeed_with(frame.head, body.as_bytes())
    }

    /// The table, and the lag in it.
    async fn progress(
        &self,
        group: Option<(GroupId, Arc<str>)>,
        topics: &[Arc<str>],
    ) -> Result<(String, u64), Error> {
        let (mut rows, rate) = (Vec::new(), Cell::new(0.0));
        for topic in topics.iter().filter_map(|name| self.messaging.topic(name).ok()) {
            let places = topic.readable_places().iter().copied().zip(0..);
            let of_topic = self.for_each_queue(&topic, places, async |place| {
                let standing =
                    self.messaging.broker.survey(&[(place, group.clone())]).await?.remove(0);
                let consumer_offset = standing.offset.unwrap_or(standing.offsets.start);
                rate.update(|rate| rate + standing.given_per_second);
                Ok(Progress {
                    broker_offset: standing.offsets.end,
                    consumer_offset,
                    pull_offset: consumer_offset + standing.in_flight,
                    last_timestamp: self.time_before(place, consumer_offset).await?,
                })
            });
            rows.extend(of_topic.await?);
        }
        let lag = rows.iter().map(|(_, row)| row.broker_offset - row.consumer_offset).sum();
        Ok((offset_table(&rows, Some(rate.get())), lag))
    }

    /// To a time, where -1 is the end, or one queue to an offset.
    pub async fn reset_offsets(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, fields) = (&self.messaging.broker, frame.fields);
        let (topic, name) = (self.messaging.topic(fields.text("topic")?)?, fields.text("group")?);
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
                .offsets(
                    self.messaging.place(&topic.name, queue_id.try_into().unwrap_or(u32::MAX))?,
                )
                .await?;
            if offset.is_some_and(|offset| !(offsets.start..=offsets.end).contains(&offset)) {
                return Err(FieldError::Invalid("offset").into());
            }
        }
        let chosen = topic
            .readable_places()
            .iter()
            .copied()
            .zip(0..)
            .filter(|&(_, id)| only.is_none_or(|only| only == id as u64));
        broker.ensure_interest(group, &topic.name).await?;
        let rows = self.for_each_queue(&topic, chosen, async |place| {
            let offset = match offset {
                Some(offset) => offset,
                None => {
                    self.front
                        .operator
                        .offset_of(place, time_ms.map_or(Target::Latest, Target::Time))
                        .await?
                }
            };
            broker.reset(place, group, offset).await.map(|()| offset)
        });
        self.succeed_with(frame.head, offset_table(&rows.await?, None).as_bytes())
    }

    async fn for_each_queue<T>(
        &self,
        topic: &Topic,
        queues: impl Iterator<Item = (Place, i32)>,
        row: impl AsyncFn(Place) -> Result<T, Error>,
    ) -> Result<Vec<(MessageQueue, T)>, Error> {
        let named_row = async |(place, queue_id)| {
            let broker_name = self.messaging.settings.broker_name.clone();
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
        Ok(self.messaging.broker.time_at_offset(place, last).await?.unwrap_or(0))
    }
}
