//! The figures that are scraped: a row for each of the largest topics, lags, queues and exchanges, and one for
//! all the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use kerolox_broker::post::Exchange;
use kerolox_broker::{Caller, Depth};
use kerolox_runtime::{next_moment, on_helper};
use kerolox_wire::names::{RETRY_PREFIX, is_internal};
use kerolox_wire::operation::{
    AmqpMetrics, ExchangeMetrics, GroupMetrics, MAX_ROWS, Metrics, OTHERS, QueueMetrics,
    TopicMetrics,
};

use crate::amqp::{Key, may_see};
use crate::groups::GROUPS_AT_ONCE;
use crate::lag::{QueueProgress, lag_of, longest};
use crate::{Failure, Operator};

const QUEUES_PER_TURN: usize = 1_024;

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
    pub(crate) async fn metrics(&self, caller: &Caller) -> Result<Metrics, Failure> {
        let (topics, groups) = (self.topic_metrics().await?, self.group_metrics().await?);
        let (queue_count, queues) = self.queue_metrics(caller).await?;
        let (exchange_count, exchanges) = self.exchange_metrics(caller).await;
        let amqp = AmqpMetrics { queue_count, exchange_count, queues, exchanges };
        Ok(Metrics { status: self.status().await?, topics, groups, amqp })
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
        on_helper(move || drop(topics)).await;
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
        let aged = async |(row, queues): (GroupMetrics, Vec<_>)| {
            let ages_ms = self.ages_ms(&queues).await;
            ages_ms.map(|it| GroupMetrics { lag_ms: it.into_iter().max().unwrap_or(0), ..row })
        };
        let rows = stream::iter(greatest.0.into_values()).map(&aged).buffered(GROUPS_AT_ONCE);
        let mut rows: Vec<_> = rows.try_collect().await?;
        rows.extend(others.map(|others| GroupMetrics {
            group: OTHERS.into(),
            topic: OTHERS.into(),
            ..others
        }));
        Ok(rows)
    }

    /// With how many queues there are. The list of them is freed on a helper.
    async fn queue_metrics(&self, caller: &Caller) -> Result<(u64, Vec<QueueMetrics>), Failure> {
        let all = Vec::from_iter(self.broker.catalog().post.mailboxes().cloned());
        let (all, shown) = sight(caller, all, |it| (&it.realm, &it.name)).await;
        let (mut greatest, mut others) = (Greatest(BTreeMap::new()), None::<QueueMetrics>);
        for (turn, (some, shown)) in
            all.chunks(QUEUES_PER_TURN).zip(shown.chunks(QUEUES_PER_TURN)).enumerate()
        {
            if turn > 0 {
                next_moment().await;
            }
            let depths = self.broker.depths(some).await?;
            for ((mailbox, is_shown), depth) in some.iter().zip(shown).zip(depths) {
                // Among equals the oldest, so that the same ones have series from scrape to scrape.
                let rank = (
                    depth.ready + depth.unacknowledged,
                    depth.received.messages,
                    Reverse(mailbox.id()),
                );
                let row = (mailbox, depth);
                let left_out = if *is_shown { greatest.offer(rank, row) } else { Some(row) };
                if let Some((_, depth)) = left_out {
                    add_depth(others.get_or_insert_default(), depth);
                }
            }
        }
        let rows = greatest.0.into_values().map(|(mailbox, depth)| {
            let (vhost, queue) = (mailbox.realm.to_string(), mailbox.name.to_string());
            let mut row = QueueMetrics { vhost, queue, ..Default::default() };
            add_depth(&mut row, depth);
            row
        });
        let others = others.map(|others| QueueMetrics { queue: OTHERS.into(), ..others });
        let rows = rows.chain(others).collect();
        Ok((on_helper(move || all.len() as u64).await, rows))
    }

    /// Likewise.
    async fn exchange_metrics(&self, caller: &Caller) -> (u64, Vec<ExchangeMetrics>) {
        let all = Vec::from_iter(self.broker.catalog().post.exchanges().cloned());
        let (all, shown) = sight(caller, all, |it| (&it.realm, &it.name)).await;
        let (mut greatest, mut others) = (Greatest(BTreeMap::new()), None::<ExchangeMetrics>);
        let mut shown = shown.into_iter();
        self.visit_exchanges(&all, |exchange, bindings| {
            let (rank, row) =
                ((bindings, Reverse((&exchange.realm, &exchange.name))), (exchange, bindings));
            let left_out =
                if shown.next() == Some(true) { greatest.offer(rank, row) } else { Some(row) };
            if let Some((_, bindings)) = left_out {
                others.get_or_insert_default().bindings += bindings;
            }
        })
        .await;
        let rows =
            greatest.0.into_values().map(|(exchange, bindings): (&Exchange, _)| ExchangeMetrics {
                vhost: exchange.realm.to_string(),
                exchange: exchange.name.to_string(),
                kind: exchange.matching.name().into(),
                bindings,
            });
        let others = others.map(|others| ExchangeMetrics { exchange: OTHERS.into(), ..others });
        let rows = rows.chain(others).collect();
        (on_helper(move || all.len() as u64).await, rows)
    }
}

/// Gives them back, with whether the caller may see each.
async fn sight<T: Send + Sync + 'static>(
    caller: &Caller,
    all: Vec<Arc<T>>,
    key: Key<T>,
) -> (Vec<Arc<T>>, Vec<bool>) {
    let caller = caller.clone();
    on_helper(move || {
        let keys = all.iter().map(|it| key(it));
        let shown = keys.map(|(realm, name)| may_see(&caller, realm, name)).collect();
        (all, shown)
    })
    .await
}

fn add_depth(row: &mut QueueMetrics, depth: Depth) {
    row.ready += depth.ready;
    row.unacknowledged += depth.unacknowledged;
    row.consumers += depth.consumers;
    row.stored_bytes += depth.stored_bytes;
    row.messages_in += depth.received.messages;
    row.messages_out += depth.given.messages;
}

fn fold(all: &mut GroupMetrics, one: &GroupMetrics) {
    all.messages_out += one.messages_out;
    all.bytes_out += one.bytes_out;
    all.lag += one.lag;
    all.in_flight += one.in_flight;
    all.dead_letters_ever += one.dead_letters_ever;
    all.dead_letters += one.dead_letters;
}
