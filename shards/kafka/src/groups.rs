//! Group membership, which is the broker's assemblies.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{
    Actions, Discord, Error, Group, GroupId, Join, Joined, Kind, Offer, Profile, Seat, Setting,
    Share,
};
use kerolox_wire::Cursor;

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::requests::Call;
use crate::session::SILENCE_SECONDS;

pub const CONSUMER: &str = "consumer";
const MAX_NAME_BYTES: usize = 255;
const SESSION_MS: std::ops::RangeInclusive<i32> = 1_000..=1_800_000;
pub const MAX_REBALANCE_MS: u64 = 24 * 3_600_000;
const MAX_STRATEGIES: usize = 32;

pub fn seat(member_id: &str, instance: &Option<StrBytes>, generation: i32) -> Seat {
    Seat { member_id: member_id.into(), instance: instance.as_deref().map(Arc::from), generation }
}

pub fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

impl Call<'_> {
    /// One on which the caller has one of these rights, if it exists.
    pub fn known_group(&self, name: &str, actions: Actions) -> Result<Option<Group>, Fault> {
        require(
            is_name(name),
            Code::InvalidGroupId,
            "a group's id has 1 to 255 bytes, and no control character",
        )?;
        self.check(actions, Kind::Group, name)?;
        Ok(self.messaging.broker.catalog().group(name))
    }

    /// It is created if it is new and the settings allow that.
    pub async fn consuming_group(&self, name: &str) -> Result<GroupId, Fault> {
        if self.known_group(name, Actions::SUB)?.is_none()
            && self.messaging.in_force(Setting::CreatesGroups) != 0
        {
            self.messaging.broker.ensure_group(name).await.map_err(Fault::of_coordinator)?;
        }
        let group =
            self.known_group(name, Actions::SUB)?.filter(|group| group.settings.may_consume);
        group
            .map(|it| it.id)
            .ok_or_else(|| Fault::new(Code::GroupAuthorizationFailed, "the group may not consume"))
    }

    /// Refuses with `code` if the group has RocketMQ members.
    pub async fn check_unshared(&self, name: &str, code: Code) -> Result<(), Fault> {
        let members =
            self.messaging.broker.members(name.into()).await.map_err(Fault::of_coordinator)?;
        require(members.iter().all(|(.., it)| it.profile.manner == Profile::ASSEMBLED), code, "")
    }

    pub fn members_group(&self, name: &str) -> Result<GroupId, Fault> {
        Ok(self.known_group(name, Actions::SUB)?.ok_or(Error::Discord(Discord::Stranger))?.id)
    }

    pub fn client_and_host(&self) -> (Arc<str>, Arc<str>) {
        let client_id = &self.client_id[..self.client_id.floor_char_boundary(MAX_NAME_BYTES)];
        (client_id.into(), format!("/{}", self.connection.peer.ip().to_canonical()).into())
    }

    pub async fn join_group(&self, request: JoinGroupRequest) -> JoinGroupResponse {
        let mut member_id = request.member_id.clone();
        let joined = self.join(&request, &mut member_id).await;
        let reply = JoinGroupResponse::default()
            .with_error_code(joined.code())
            .with_generation_id(-1)
            .with_member_id(member_id);
        let Ok(Joined { member_id, generation, strategy, leader, offers }) = joined else {
            return reply;
        };
        let member = |(seat, offer): (Seat, Arc<[u8]>)| {
            JoinGroupResponseMember::default()
                .with_member_id(text(&seat.member_id))
                .with_group_instance_id(
                    seat.instance.as_deref().filter(|_| self.version >= 5).map(text),
                )
                .with_metadata(Bytes::from_owner(offer))
        };
        reply
            .with_generation_id(generation)
            .with_protocol_type(Some(request.protocol_type))
            .with_protocol_name(Some(text(&strategy)))
            .with_leader(text(&leader))
            .with_member_id(text(&member_id))
            .with_members(offers.into_iter().map(member).collect())
    }

    /// A newcomer may be refused with its `member_id`.
    async fn join(
        &self,
        request: &JoinGroupRequest,
        member_id: &mut StrBytes,
    ) -> Result<Joined, Fault> {
        let (broker, group) =
            (&self.messaging.broker, self.consuming_group(&request.group_id).await?);
        require(SESSION_MS.contains(&request.session_timeout_ms), Code::InvalidSessionTimeout, "")?;
        require(request.protocols.len() <= MAX_STRATEGIES, Code::InconsistentGroupProtocol, "")?;
        require(
            request.group_instance_id.as_deref().is_none_or(is_name),
            Code::InvalidRequest,
            "",
        )?;
        let mut names = request.protocols.iter().map(|it| &it.name).chain([&request.protocol_type]);
        require(names.all(|name| is_name(name)), Code::InconsistentGroupProtocol, "")?;
        if member_id.is_empty() {
            self.check_unshared(&request.group_id, Code::InconsistentGroupProtocol).await?;
        }
        let subscription = request.protocols.first().filter(|_| request.protocol_type == *CONSUMER);
        let (client_id, host) = self.client_and_host();
        let session_ms = request.session_timeout_ms as u64;
        let offer = Offer {
            kind: request.protocol_type.as_str().into(),
            strategies: request
                .protocols
                .iter()
                .map(|it| (it.name.as_str().into(), it.metadata[..].into()))
                .collect(),
            topics: subscription
                .and_then(|it| subscribed_topics(&it.metadata))
                .into_iter()
                .flatten()
                .collect(),
            session_ms,
            rebalance_ms: u64::try_from(request.rebalance_timeout_ms)
                .unwrap_or(session_ms)
                .min(MAX_REBALANCE_MS),
            client_id: client_id.clone(),
            host,
        };
        let unused_id = format!(
            "{}-{:032x}",
            request.group_instance_id.as_deref().unwrap_or(&client_id),
            fastrand::u128(..)
        );
        let seat = seat(member_id, &request.group_instance_id, -1);
        let join =
            Join { seat, offer, unused_id: unused_id.into(), confirms_id: self.version >= 4 };
        // It says nothing while it waits for the others.
        self.connection.allow_silence(u32::MAX);
        let joined = broker.join(group, join).await;
        self.connection.allow_silence(SILENCE_SECONDS);
        joined.map_err(|error| {
            if let Error::Discord(Discord::NeedsId(id)) = &error {
                *member_id = text(id);
            }
            Fault::of_coordinator(error)
        })
    }

    pub async fn sync_group(&self, request: SyncGroupRequest) -> SyncGroupResponse {
        let sharing = async {
            let group = self.members_group(&request.group_id)?;
            let seat = seat(&request.member_id, &request.group_instance_id, request.generation_id);
            let plan = request
                .assignments
                .iter()
                .map(|it| (it.member_id.as_str().into(), it.assignment[..].into()));
            let share = self
                .messaging
                .broker
                .share(group, seat, plan.collect())
                .await
                .map_err(Fault::of_coordinator)?;
            self.keep_attending(
                (&request.group_id, group),
                &request.member_id,
                &share.topics,
                true,
            )
            .await;
            Ok(share)
        };
        let share = sharing.await;
        let reply = SyncGroupResponse::default().with_error_code(share.code());
        let Ok(Share { own, kind, strategy, .. }) = share else { return reply };
        reply
            .with_protocol_type(Some(text(&kind)))
            .with_protocol_name(Some(text(&strategy)))
            .with_assignment(Bytes::from_owner(own))
    }

    pub async fn heartbeat(&self, request: HeartbeatRequest) -> HeartbeatResponse {
        let beating = async {
            let seat = seat(&request.member_id, &request.group_instance_id, request.generation_id);
            let group = self.members_group(&request.group_id)?;
            let topics = self
                .messaging
                .broker
                .keep_seat(group, seat)
                .await
                .map_err(Fault::of_coordinator)?;
            self.keep_attending((&request.group_id, group), &request.member_id, &topics, false)
                .await;
            Ok(())
        };
        HeartbeatResponse::default().with_error_code(beating.await.code())
    }

    pub async fn leave_group(&self, request: LeaveGroupRequest) -> LeaveGroupResponse {
        let broker = &self.messaging.broker;
        let leave = async |member_id: &StrBytes, instance: &Option<StrBytes>| {
            let group = self.members_group(&request.group_id)?;
            broker
                .give_up_seat(group, seat(member_id, instance, -1), false)
                .await
                .map_err(Fault::of_coordinator)
        };
        self.stop_attending(&request.group_id).await;
        if self.version < 3 {
            return LeaveGroupResponse::default()
                .with_error_code(leave(&request.member_id, &None).await.code());
        }
        let mut members = Vec::new();
        for it in &request.members {
            let code = leave(&it.member_id, &it.group_instance_id).await.code();
            let member = MemberResponse::default().with_member_id(it.member_id.clone());
            members.push(
                member.with_group_instance_id(it.group_instance_id.clone()).with_error_code(code),
            );
        }
        LeaveGroupResponse::default().with_members(members)
    }
}

/// Every version of a consumer's offer starts with them.
fn subscribed_topics(offer: &[u8]) -> Option<BTreeSet<Arc<str>>> {
    let mut cursor = Cursor(offer);
    let (_version, count) = (cursor.i16()?, cursor.i32()?);
    (0..count).map(|_| str::from_utf8(cursor.short_bytes()?).ok().map(Arc::from)).collect()
}
