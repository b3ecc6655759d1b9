//! Groups' offsets. They are the ones that RocketMQ's groups have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{Actions, Bookmark, Error, GroupId, Kind, Permit, Topic};

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::groups::seat;
use crate::listings::LOOK;
use crate::metadata::DESCRIBE;
use crate::reach::place_in;
use crate::requests::Call;

/// Kafka's.
const MAX_REMARK_BYTES: usize = 4_096;

/// `None` for a negative offset, which is how a client says that it has none.
pub fn bookmark(offset: i64, remark: &Option<StrBytes>) -> Result<Option<Bookmark>, Fault> {
    let remark = remark.as_deref().filter(|remark| !remark.is_empty());
    require(
        remark.is_none_or(|it| it.len() <= MAX_REMARK_BYTES),
        Code::OffsetMetadataTooLarge,
        "",
    )?;
    Ok(u64::try_from(offset).ok().map(|offset| Bookmark { offset, remark: remark.map(Arc::from) }))
}

impl Call<'_> {
    /// A topic that the group is about to have an offset in.
    pub async fn topic_read_by(
        &self,
        group: &Result<GroupId, Fault>,
        name: &str,
    ) -> Result<Arc<Topic>, Fault> {
        let (group, topic) = (group.clone()?, self.topic(name, Actions::SUB)?);
        self.messaging.broker.ensure_interest(group, name).await.map_err(Fault::of_coordinator)?;
        Ok(topic)
    }

    pub async fn commit_offsets(&self, request: OffsetCommitRequest) -> OffsetCommitResponse {
        let (broker, generation) = (&self.messaging.broker, request.generation_id_or_member_epoch);
        let checking = async {
            let group = self.consuming_group(&request.group_id).await?;
            let seat = (generation >= 0)
                .then(|| seat(&request.member_id, &request.group_instance_id, generation));
            if seat.is_none() {
                self.check_unshared(&request.group_id, Code::UnknownMemberId).await?;
            }
            broker.check_may_commit(group, seat).await.map_err(Fault::of_coordinator)
        };
        let permit = checking.await;
        let group = permit.clone().map(|it| it.group);
        let commit_topic = async |asked: &OffsetCommitRequestTopic| {
            let topic = self.topic_read_by(&group, &asked.name).await;
            let commit = async |it: &OffsetCommitRequestPartition| {
                let committing = async {
                    let (place, bookmark) = (
                        place_in(&topic, it.partition_index)?,
                        bookmark(it.committed_offset, &it.committed_metadata)?,
                    );
                    broker
                        .set_bookmark(place, permit.clone()?, bookmark)
                        .await
                        .map_err(Fault::of_coordinator)
                };
                OffsetCommitResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(committing.await.code())
            };
            let partitions = join_all(asked.partitions.iter().map(commit)).await;
            OffsetCommitResponseTopic::default()
                .with_name(asked.name.clone())
                .with_partitions(partitions)
        };
        OffsetCommitResponse::default()
            .with_topics(join_all(request.topics.iter().map(commit_topic)).await)
    }

    pub async fn fetch_offsets(&self, request: OffsetFetchRequest) -> OffsetFetchResponse {
        let broker = &self.messaging.broker;
        let group = self.known_group(&request.group_id, LOOK).map(|group| group.map(|it| it.id));
        // Before the offsets are read: a transaction moves them first, and only then stops being pending.
        let pending = match group {
            Ok(Some(group)) if request.require_stable => {
                broker.pending_offsets(group).await.map_err(Fault::of_coordinator)
            }
            _ => group.clone().map(|_| BTreeSet::new()),
        };
        let (mut topics, mut failure) = (Vec::new(), pending.code());
        let named = request
            .topics
            .as_ref()
            .map(|all| all.iter().map(|it| (it.name.as_str(), &it.partition_indexes[..])));
        for (name, indexes) in self.offsets_asked(named, group.clone().ok().flatten()) {
            let topic = self.topic(&name, DESCRIBE);
            let read = async |index| {
                let pending = pending.as_ref().map_err(Fault::clone)?;
                let (place, group) = match (place_in(&topic, index), group.clone()?) {
                    (Ok(place), Some(group)) => (place, group),
                    (Err(fault), _) if fault.code == Code::TopicAuthorizationFailed => {
                        return Err(fault);
                    }
                    _ => return Ok(None),
                };
                require(!pending.contains(&place.queue), Code::UnstableOffsetCommit, "")?;
                match broker.bookmark(place, group).await {
                    Err(Error::Deleted) => Ok(None),
                    read => read.map_err(Fault::of_coordinator),
                }
            };
            let mut partitions = Vec::new();
            for (&index, found) in
                indexes.iter().zip(join_all(indexes.iter().copied().map(read)).await)
            {
                // Clients try again after these only if the whole request has them.
                if let Err(Fault {
                    code: code @ (Code::NotCoordinator | Code::CoordinatorNotAvailable),
                    ..
                }) = found
                {
                    failure = code.code();
                }
                let bookmark = found.as_ref().ok().and_then(Option::as_ref);
                let partition = OffsetFetchResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(found.code())
                    .with_committed_offset(bookmark.map_or(-1, |it| it.offset as i64))
                    .with_metadata(Some(text(
                        bookmark.and_then(|it| it.remark.as_deref()).unwrap_or_default(),
                    )));
                partitions.extend(
                    (request.topics.is_some() || !matches!(found, Ok(None))).then_some(partition),
                );
            }
            let is_shown = !partitions.is_empty();
            topics.extend(is_shown.then(|| {
                OffsetFetchResponseTopic::default()
                    .with_name(text(&name))
                    .with_partitions(partitions)
            }));
        }
        OffsetFetchResponse::default().with_error_code(failure).with_topics(topics)
    }

    /// Each once. A request that names none means all that the group may have.
    pub fn offsets_asked<'a>(
        &self,
        named: Option<impl Iterator<Item = (&'a str, &'a [i32])>>,
        group: Option<GroupId>,
    ) -> BTreeMap<Arc<str>, BTreeSet<i32>> {
        let (catalog, mut asked) =
            (self.messaging.broker.catalog(), BTreeMap::<_, BTreeSet<_>>::new());
        let read = group
            .filter(|_| named.is_none())
            .into_iter()
            .flat_map(|group| catalog.interests(group));
        for (name, indexes) in named.into_iter().flatten() {
            asked.entry(name.into()).or_default().extend(indexes);
        }
        let read =
            read.filter(|name| self.is_topic_name(name) && self.may(DESCRIBE, Kind::Topic, name));
        asked.extend(read.filter_map(|name| {
            Some((name.clone(), (0..catalog.topic(name)?.settings.queues() as i32).collect()))
        }));
        asked
    }

    pub async fn delete_offsets(&self, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
        let finding = async {
            let minutes = self.minutes_of(&request.group_id, Actions::DELETE).await?;
            self.check_unshared(&request.group_id, Code::NonEmptyGroup).await?;
            let found = minutes.zip(self.known_group(&request.group_id, Actions::DELETE)?);
            found.ok_or(Fault::new(Code::GroupIdNotFound, ""))
        };
        let (minutes, group) = match finding.await {
            Ok(found) => found,
            failed => return OffsetDeleteResponse::default().with_error_code(failed.code()),
        };
        let subscribed = BTreeSet::from_iter(
            minutes.members.iter().flat_map(|(_, offer, _)| &offer.topics).map(|it| &**it),
        );
        let mut topics = Vec::new();
        for asked in request.topics {
            let topic = self.topic(&asked.name, Actions::SUB);
            let delete = async |index| {
                let deleting = async {
                    let place = place_in(&topic, index)?;
                    require(
                        !subscribed.contains(asked.name.as_str()),
                        Code::GroupSubscribedToTopic,
                        "",
                    )?;
                    self.messaging
                        .broker
                        .set_bookmark(place, Permit::for_operator(group.id), None)
                        .await
                        .map_err(Fault::of_coordinator)
                };
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(deleting.await.code())
            };
            let partitions =
                join_all(asked.partitions.iter().map(|it| delete(it.partition_index))).await;
            topics.push(
                OffsetDeleteResponseTopic::default()
                    .with_name(asked.name)
                    .with_partitions(partitions),
            );
        }
        OffsetDeleteResponse::default().with_topics(topics)
    }
}
