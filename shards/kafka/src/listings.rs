//! Groups, as tools see them.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::consumer_group_describe_response as allotted;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{Actions, Blob, Kind, Method, Minutes, Offer, Seat, Stage, Supply};

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::groups::CONSUMER;
use crate::metadata::topic_id;
use crate::requests::Call;

pub const LOOK: Actions = Actions::SUB.or(Actions::GET).or(Actions::LIST);

fn state_of(minutes: &Minutes) -> &'static str {
    match minutes.stage {
        Stage::Empty => "Empty",
        Stage::Joining => "PreparingRebalance",
        Stage::Sharing => "CompletingRebalance",
        Stage::Stable => "Stable",
    }
}

fn kind_of(minutes: &Minutes) -> StrBytes {
    text(match (minutes.method, minutes.members.first()) {
        (Some(Method::Together), _) => "share",
        (None, Some((_, offer, _))) => &offer.kind,
        _ => CONSUMER,
    })
}

impl Call<'_> {
    pub async fn list_groups(&self, request: ListGroupsRequest) -> ListGroupsResponse {
        let broker = &self.messaging.broker;
        let (names, ids): (Vec<_>, _) = broker
            .catalog()
            .groups()
            .filter(|(name, _)| self.may(LOOK, Kind::Group, name))
            .map(|(name, it)| (name.clone(), it.id))
            .unzip();
        let minutes = broker.minutes(ids, false).await.map_err(Fault::of_coordinator);
        let wanted = BTreeSet::from_iter(
            request.states_filter.iter().map(|state| state.to_ascii_lowercase()),
        );
        let is_wanted =
            |it| wanted.is_empty() || wanted.contains(&state_of(it).to_ascii_lowercase());
        let groups =
            names.iter().zip(minutes.iter().flatten()).filter(|(_, it)| is_wanted(it)).map(
                |(name, it)| {
                    ListedGroup::default()
                        .with_group_id(text(name))
                        .with_protocol_type(kind_of(it))
                        .with_group_state(state_of(it).into())
                },
            );
        ListGroupsResponse::default().with_error_code(minutes.code()).with_groups(groups.collect())
    }

    pub async fn describe_groups(&self, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
        let mut groups = Vec::new();
        for name in BTreeSet::from_iter(request.groups) {
            let minutes = self.minutes_of(&name, LOOK).await;
            let group =
                DescribedGroup::default().with_error_code(minutes.code()).with_group_id(name);
            groups.push(match minutes {
                Ok(Some(minutes)) => describe(group, &minutes),
                Ok(None) => group.with_group_state("Dead".into()),
                Err(_) => group,
            });
        }
        DescribeGroupsResponse::default().with_groups(groups)
    }

    /// Tools ask about any other group again, in the classic way.
    pub async fn describe_consumer_groups(
        &self,
        request: ConsumerGroupDescribeRequest,
    ) -> ConsumerGroupDescribeResponse {
        let mut groups = Vec::new();
        for name in BTreeSet::from_iter(request.group_ids) {
            let minutes = self.minutes_of(&name, LOOK).await.and_then(|minutes| {
                let own =
                    minutes.filter(|it| matches!(it.method, Some(Method::Even | Method::Ranges)));
                own.ok_or(Fault::new(
                    Code::GroupIdNotFound,
                    "it has no members with group.protocol=consumer",
                ))
            });
            let group = allotted::DescribedGroup::default()
                .with_error_code(minutes.code())
                .with_error_message(minutes.reason());
            groups.push(minutes.iter().fold(group.with_group_id(name), describe_allotment));
        }
        ConsumerGroupDescribeResponse::default().with_groups(groups)
    }

    pub async fn delete_groups(&self, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
        let (broker, mut results) = (&self.messaging.broker, Vec::new());
        for name in request.groups_names {
            let deleting = async {
                self.check_empty(&name, Actions::DELETE).await?;
                broker.delete_group(&name, false).await.map_err(Fault::of_coordinator)
            };
            results.push(
                DeletableGroupResult::default()
                    .with_error_code(deleting.await.code())
                    .with_group_id(name),
            );
        }
        DeleteGroupsResponse::default().with_results(results)
    }

    pub async fn check_empty(
        &self,
        name: &str,
        actions: Actions,
    ) -> Result<kerolox_broker::GroupId, Fault> {
        let broker = &self.messaging.broker;
        let group = self
            .known_group(name, actions)?
            .ok_or(Fault::new(Code::GroupIdNotFound, "there is no such group"))?
            .id;
        let minutes = broker.minutes(vec![group], false).await.map_err(Fault::of_coordinator)?;
        let others = broker.client_ids(name.into()).await.map_err(Fault::of_coordinator)?;
        let is_empty = minutes.iter().all(|it| it.members.is_empty()) && others.is_empty();
        require(is_empty, Code::NonEmptyGroup, "the group has members").map(|()| group)
    }

    /// `None` if there is no such group.
    pub async fn minutes_of(&self, name: &str, actions: Actions) -> Result<Option<Minutes>, Fault> {
        let ids = Vec::from_iter(self.known_group(name, actions)?.map(|group| group.id));
        Ok(self.messaging.broker.minutes(ids, true).await.map_err(Fault::of_coordinator)?.pop())
    }
}

fn describe_allotment(
    group: allotted::DescribedGroup,
    minutes: &Minutes,
) -> allotted::DescribedGroup {
    let topic = |(supply, queues): &(Supply, Vec<u32>)| {
        allotted::TopicPartitions::default()
            .with_topic_id(topic_id(supply.id))
            .with_topic_name(text(&supply.name))
            .with_partitions(queues.iter().map(|&it| it as i32).collect())
    };
    let member = |((seat, offer, _), held): (&(Seat, Offer, Blob), &Vec<_>)| {
        let assignment =
            allotted::Assignment::default().with_topic_partitions(held.iter().map(topic).collect());
        allotted::Member::default()
            .with_member_id(text(&seat.member_id))
            .with_instance_id(seat.instance.as_deref().map(text))
            .with_member_epoch(seat.generation)
            .with_client_id(text(&offer.client_id))
            .with_client_host(text(&offer.host))
            .with_subscribed_topic_names(offer.topics.iter().map(|it| text(it)).collect())
            .with_assignment(assignment)
    };
    let epoch = minutes.members.iter().map(|(seat, ..)| seat.generation).max().unwrap_or(0);
    group
        .with_group_state(
            if minutes.stage == Stage::Stable { "Stable" } else { "Reconciling" }.into(),
        )
        .with_group_epoch(epoch)
        .with_assignment_epoch(epoch)
        .with_assignor_name(
            if minutes.method == Some(Method::Ranges) { "range" } else { "uniform" }.into(),
        )
        .with_members(minutes.members.iter().zip(&minutes.allotted).map(member).collect())
}

/// Offers and shares are shown only once they are settled.
fn describe(group: DescribedGroup, minutes: &Minutes) -> DescribedGroup {
    let strategy = (minutes.stage == Stage::Stable).then_some(&minutes.strategy);
    let member = |(seat, offer, share): &(Seat, Offer, Blob)| {
        let offered =
            offer.strategies.iter().find(|(name, _)| Some(name) == strategy).map(|(_, blob)| blob);
        let shown = |blob: Option<&Blob>| blob.cloned().map(Bytes::from_owner).unwrap_or_default();
        DescribedGroupMember::default()
            .with_member_id(text(&seat.member_id))
            .with_group_instance_id(seat.instance.as_deref().map(text))
            .with_client_id(text(&offer.client_id))
            .with_client_host(text(&offer.host))
            .with_member_metadata(shown(offered))
            .with_member_assignment(shown(strategy.map(|_| share)))
    };
    group
        .with_group_state(state_of(minutes).into())
        .with_protocol_type(kind_of(minutes))
        .with_protocol_data(text(strategy.map_or("", |it| it)))
        .with_members(minutes.members.iter().map(member).collect())
}
