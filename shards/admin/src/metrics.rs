//! The figures that are scraped: a row for each of the largest topics and lags, and one for all the rest.

use std::collections::BTreeMap;

use kerolox_wire::names::{RETRY_PREFIX, is_internal};
use kerolox_wire::operation::{GroupMetrics, MAX_ROWS, Metrics, OTHERS, TopicMetrics};

use crate::lag::{QueueProgress, lag_of, longest};
use crate::{Failure, Operator};

/// The greatest [`MAX_ROWS`] by their keys.
struct Greatest<K, V>(BTreeMap<K, V>);

impl<K: Ord, V> Greatest<K, V> {
    /// Returns the one that has had to make way.
    fn offer(&mut self, key: K, value: V) -> Option<V> {
        self.0.insert(key, value);
        (self.0.len() > MAX_ROWS).then(|| self.0.pop_first()).flatten().map(|(_, least)| least)
    }
}

impl Operator {
    pub(crate) async fn metrics(&self) -> Result<Metrics, Failure> {
        let (topics, groups) = (self.topic_metrics().await?, self.group_metrics().await?);
        Ok(Metrics { status: self.status().await?, topics, groups })
    }

    async fn topic_metrics(&self) -> Result<Vec<TopicMetrics>, Failure> {
        let topics = Vec::from_iter(self.broker.catalog().topics().cloned());
        let (mut greatest, mut others) = (Greatest(BTreeMap::new()), None::<TopicMetrics>);
        self.visit_topics(&topics, |topic, standings| {
            let mut received = kerolox_broker::Tally::default();
            standings.iter().for_each(|queue| received += queue.received);
            if let Some(least) = greatest.offer((received.messages, topic.name.clone()), received) {
                let others = others.get_or_insert_with(|| TopicMetrics {
                    topic: OTHERS.into(),
                    ..Default::default()
                });
                others.messages_in += least.messages;
                others.bytes_in += least.bytes;
            }
        })
        .await?;
        // Freeing a hundred thousand references is no work for a core.
        kerolox_runtime::on_helper(move || drop(topics)).await;
        let rows = greatest.0.into_iter().map(|((_, topic), received)| TopicMetrics {
            is_system: is_internal(&topic, &self.settings.cluster, &self.settings.broker_name),
            topic: topic.to_string(),
            messages_in: received.messages,
            bytes_in: received.bytes,
        });
        Ok(rows.chain(others).collect())
    }

    async fn group_metrics(&self) -> Result<Vec<GroupMetrics>, Failure> {
        let (mut greatest, mut others) = (Greatest(BTreeMap::new()), None::<GroupMetrics>);
        self.visit_lags(&self.named_groups(|_| true), None, |group| {
            let retries = format!("{RETRY_PREFIX}{}", group.name);
            let mut topics = Vec::from_iter(
                (group.queues.chunk_by(|one, other| one.topic.name == other.topic.name))
                    .map(|queues| (&*queues[0].topic.name, queues)),
            );
            if group.dead_letters_ever > 0 && topics.iter().all(|(topic, _)| *topic != retries) {
                topics.push((&retries, &[]));
            }
            for (topic, queues) in topics {
                let (is_retry, sum) = (topic == retries, |count: fn(&QueueProgress) -> u64| {
                    queues.iter().map(count).sum()
                });
                let row = GroupMetrics {
                    group: group.name.to_string(),
                    topic: topic.to_owned(),
                    is_retry,
                    members: group.members,
                    messages_out: sum(|it| it.standing.given.messages),
                    bytes_out: sum(|it| it.standing.given.bytes),
                    lag: lag_of(queues),
                    in_flight: sum(|it| it.standing.in_flight),
                    lag_ms: 0,
                    dead_letters_ever: if is_retry { group.dead_letters_ever } else { 0 },
                    dead_letters: if is_retry { group.dead_letters } else { 0 },
                };
                let key = (
                    row.lag + row.dead_letters,
                    row.messages_out,
                    group.name.clone(),
                    row.topic.clone(),
                );
                if let Some((least, _)) = greatest.offer(key, (row, longest(queues))) {
                    fold(others.get_or_insert_default(), &least);
                }
            }
        })
        .await?;
        let mut rows = Vec::new();
        for (row, queues) in greatest.0.into_values() {
            rows.push(GroupMetrics {
                lag_ms: self.ages_ms(&queues).await?.into_iter().max().unwrap_or(0),
                ..row
            });
        }
        rows.extend(others.map(|others| GroupMetrics {
            group: OTHERS.into(),
            topic: OTHERS.into(),
            ..others
        }));
        Ok(rows)
    }
}

fn fold(all: &mut GroupMetrics, one: &GroupMetrics) {
    all.messages_out += one.messages_out;
    all.bytes_out += one.bytes_out;
    all.lag += one.lag;
    all.in_flight += one.in_flight;
    all.dead_letters_ever += one.dead_letters_ever;
    all.dead_letters += one.dead_letters;
}
