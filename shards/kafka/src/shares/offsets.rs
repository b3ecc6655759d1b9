//! Where share groups are, for tools. A group's offset is that of its first unfinished record.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{join_all, try_join_all};
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup, DescribeShareGroupOffsetsResponsePartition,
    DescribeShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::*;
use kerolox_broker::{Actions, Permit};
use uuid::Uuid;

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::listings::LOOK;
use crate::metadata::{DESCRIBE, id_of};
use crate::reach::place_in;
use crate::requests::Call;

impl Call<'_> {
    pub async fn describe_share_offsets(
        &self,
        request: DescribeShareGroupOffsetsRequest,
    ) -> DescribeShareGroupOffsetsResponse {
        let mut groups = Vec::new();
        for (name, asked) in BTreeMap::from_iter(request.groups.iter().map(|it| (&it.group_id, it)))
        {
            let topics = self.share_offsets(asked).await;
            let group = DescribeShareGroupOffsetsResponseGroup::default()
                .with_error_code(topics.code())
                .with_error_message(topics.reason());
            groups.push(group.with_group_id(name.clone()).with_topics(topics.unwrap_or_default()));
        }
        DescribeShareGroupOffsetsResponse::default().with_groups(groups)
    }

    async fn share_offsets(
        &self,
        asked: &DescribeShareGroupOffsetsRequestGroup,
    ) -> Result<Vec<DescribeShareGroupOffsetsResponseTopic>, Fault> {
        let (broker, group) =
            (&self.messaging.broker, self.known_group(&asked.group_id, LOOK)?.map(|it| it.id));
        let named = asked
            .topics
            .as_ref()
            .map(|all| all.iter().map(|it| (it.topic_name.as_str(), &it.partitions[..])));
        let mut topics = Vec::new();
        for (name, indexes) in self.offsets_asked(named, group) {
            let topic = self.topic(&name, DESCRIBE);
            let describe = async |index| {
                let reading = async {
                    let (place, Some(group)) = (place_in(&topic, index)?, group) else {
                        return Ok(None);
                    };
                    let (bookmark, span) =
                        (broker.bookmark(place, group).await?, broker.span(place).await?);
                    Ok(bookmark.map(|it| {
                        (it.offset as i64, span.offsets.end.saturating_sub(it.offset) as i64)
                    }))
                };
                let read: Result<_, Fault> = reading.await;
                let (offset, lag) = read.clone().ok().flatten().unwrap_or((-1, -1));
                DescribeShareGroupOffsetsResponsePartition::default()
                    .with_partition_index(index)
                    .with_start_offset(offset)
                    .with_lag(if self.version >= 1 { lag } else { -1 })
                    .with_error_code(read.code())
                    .with_error_message(read.reason())
            };
            let partitions = join_all(indexes.into_iter().map(describe)).await;
            let described = DescribeShareGroupOffsetsResponseTopic::default()
                .with_topic_id(topic.as_deref().map_or(Uuid::nil(), id_of));
            topics.push(described.with_topic_name(text(&name)).with_partitions(partitions));
        }
        Ok(topics)
    }

    pub async fn alter_share_offsets(
        &self,
        request: AlterShareGroupOffsetsRequest,
    ) -> AlterShareGroupOffsetsResponse {
        let finding = async {
            let group = self.consuming_group(&request.group_id).await?;
            self.check_empty(&request.group_id, Actions::SUB).await.map(|_| group)
        };
        let (broker, group) = (&self.messaging.broker, finding.await);
        let mut topics = Vec::new();
        for asked in request.topics.iter().filter(|_| group.is_ok()) {
            let topic = self.topic_read_by(&group, &asked.topic_name).await;
            let alter = async |it: &alter_share_group_offsets_request::AlterShareGroupOffsetsRequestPartition| {
                let altering = async {
                    let place = place_in(&topic, it.partition_index)?;
                    require(it.start_offset >= 0, Code::InvalidRequest, "an offset is negative")?;
                    broker.reset(place, group.clone()?, it.start_offset as u64).await.map_err(Fault::of_coordinator)
                };
                let altered = altering.await;
                let partition = AlterShareGroupOffsetsResponsePartition::default().with_partition_index(it.partition_index);
                partition.with_error_code(altered.code()).with_error_message(altered.reason())
            };
            let partitions = join_all(asked.partitions.iter().map(alter)).await;
            let altered = AlterShareGroupOffsetsResponseTopic::default()
                .with_topic_id(topic.as_deref().map_or(Uuid::nil(), id_of));
            topics.push(
                altered.with_topic_name(asked.topic_name.clone()).with_partitions(partitions),
            );
        }
        AlterShareGroupOffsetsResponse::default()
            .with_error_code(group.code())
            .with_error_message(group.reason())
            .with_responses(topics)
    }

    pub async fn delete_share_offsets(
        &self,
        request: DeleteShareGroupOffsetsRequest,
    ) -> DeleteShareGroupOffsetsResponse {
        let (broker, group) =
            (&self.messaging.broker, self.check_empty(&request.group_id, Actions::DELETE).await);
        let mut topics = Vec::new();
        for name in BTreeSet::from_iter(
            request.topics.into_iter().map(|it| it.topic_name).filter(|_| group.is_ok()),
        ) {
            let deleting = async {
                let (group, topic) = (group.clone()?, self.topic(&name, Actions::SUB)?);
                let forget = async |&place| {
                    // Which ends its leases.
                    broker.reset(place, group, 0).await?;
                    broker.set_bookmark(place, Permit::for_operator(group), None).await
                };
                try_join_all(topic.places.iter().map(forget))
                    .await
                    .map_err(Fault::of_coordinator)?;
                Ok(id_of(&topic))
            };
            let deleted = deleting.await;
            let topic = DeleteShareGroupOffsetsResponseTopic::default()
                .with_error_code(deleted.code())
                .with_error_message(deleted.reason());
            topics.push(topic.with_topic_name(name).with_topic_id(deleted.unwrap_or_default()));
        }
        DeleteShareGroupOffsetsResponse::default()
            .with_error_code(group.code())
            .with_error_message(group.reason())
            .with_responses(topics)
    }
}
