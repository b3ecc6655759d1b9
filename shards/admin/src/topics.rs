//! Topics and their queues.

use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_broker::{Actions, Caller, Error, Kind, Standing};
use kerolox_runtime::on_helper;
use kerolox_wire::names::is_internal;
use kerolox_wire::operation::{Listing, MAX_ROWS, Page, Queue, Topic, TopicRow};

use crate::listing::{first_by_name, is_listed};
use crate::{Failure, Operator, READ, check_topic};

type Stored = Arc<kerolox_broker::Topic>;

impl Operator {
    pub(crate) async fn topic_page(
        &self,
        caller: &Caller,
        listing: Listing,
    ) -> Result<Page<TopicRow>, Failure> {
        let mut topics = Vec::from_iter(self.broker.catalog().topics().cloned());
        let (caller, cluster, broker) =
            (caller.clone(), self.settings.cluster.clone(), self.settings.broker_name.clone());
        let (page, total) = on_helper(move || {
            topics.retain(|topic| {
                is_listed(&topic.name, &listing)
                    && (listing.internal || !is_internal(&topic.name, &cluster, &broker))
                    && check_topic(&caller, READ | Actions::LIST | Actions::PUB, &topic.name)
                        .is_ok()
            });
            let total = topics.len() as u64;
            (first_by_name(topics, |topic| &topic.name, &listing), total)
        })
        .await;
        let mut rows = Vec::new();
        self.visit_topics(&page, |topic, standings| rows.push(self.topic_row(topic, standings)))
            .await?;
        Ok(Page { rows, total })
    }

    /// Shows `visit` each topic with its queues.
    pub(crate) async fn visit_topics(
        &self,
        topics: &[Stored],
        mut visit: impl FnMut(&Stored, &[Standing]),
    ) -> Result<(), Error> {
        const TOPICS_PER_TURN: usize = 512;
        for (turn, topics) in topics.chunks(TOPICS_PER_TURN).enumerate() {
            if turn > 0 {
                kerolox_runtime::next_moment().await;
            }
            let wanted = Vec::from_iter(
                topics.iter().flat_map(|topic| &topic.places).map(|&place| (place, None)),
            );
            let standings = self.broker.survey(&wanted).await?;
            let mut rest = &standings[..];
            for topic in topics {
                visit(topic, rest.split_off(..topic.places.len()).unwrap_or_default());
            }
        }
        Ok(())
    }

    pub(crate) async fn describe_topic(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<Topic, Failure> {
        let (topic, mut standings) = (self.topic(name)?, Vec::new());
        self.visit_topics(std::slice::from_ref(&topic), |_, found| standings = found.to_vec())
            .await?;
        let row = async |(queue, Standing { offsets, .. }): (u32, &Standing)| {
            let newest = self
                .broker
                .time_at_offset(topic.places[queue as usize], offsets.end.saturating_sub(1));
            Ok::<_, Error>(Queue {
                queue,
                start: offsets.start,
                end: offsets.end,
                newest_ms: newest.await?,
            })
        };
        let queue_rows =
            try_join_all((0..topic.settings.queues()).zip(&standings).take(MAX_ROWS).map(row))
                .await?;
        let readers = Vec::from_iter(
            (self.broker.catalog().readers(name))
                .filter(|(group, _)| caller.may(READ | Actions::LIST, Kind::Group, group))
                .map(|(name, group)| (name.clone(), group)),
        );
        let groups = self.furthest_behind(&readers, &topic.name).await?;
        Ok(Topic { summary: self.topic_row(&topic, &standings), queue_rows, groups })
    }

    fn topic_row(&self, topic: &Stored, standings: &[Standing]) -> TopicRow {
        TopicRow {
            topic: topic.name.to_string(),
            queues: topic.settings.queues(),
            is_readable: topic.settings.readable,
            is_writable: topic.settings.writable,
            messages: standings.iter().map(|it| it.offsets.end - it.offsets.start).sum(),
            retention_ms: self.retention().age_ms(&topic.settings),
        }
    }
}
