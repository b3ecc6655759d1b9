//! Groups, as tools see them.

use std::collections::BTreeSet;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{Actions, Blob, Kind, Method, Minutes, Offer, Seat, Stage};

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::groups::CONSUMER;
use crate::produce::put_text;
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
                Ok(Some(minutes)) => describe(group, &in_classic_terms(minutes)),
                Ok(None) => group.with_group_state("Dead".into()),
                Err(_) => group,
            });
        }
        DescribeGroupsResponse::default().with_groups(groups)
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

/// Tools ask about any group in the classic way if they have no other.
fn in_classic_terms(mut minutes: Minutes) -> Minutes {
    for ((.., share), topics) in minutes.members.iter_mut().zip(&minutes.allotted) {
        // Version 0, and after the topics no data of the user's.
        let mut encoded = vec![0, 0];
        encoded.put_i32(topics.len() as i32);
        for (name, queues) in topics {
            put_text(name, &mut encoded);
            [queues.len() as u32].iter().chain(queues).for_each(|&it| encoded.put_u32(it));
        }
        encoded.put_i32(-1);
        *share = encoded.into();
    }
    let strategy = minutes.method.map(|method| match method {
        Method::Even => "uniform",
        Method::Ranges => "range",
        Method::Together => "simple",
    });
    Minutes { strategy: strategy.map_or(minutes.strategy, Into::into), ..minutes }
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
