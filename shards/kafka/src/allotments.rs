//! The heartbeats of groups whose partitions the broker assigns: `group.protocol=consumer`, and share groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{
    Actions, Allotted, Beat, Discord, Error, Item, Kind, Method, Seat, Supply, Topic, Wish,
};
use regex::{Regex, RegexBuilder};
use uuid::Uuid;

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::groups::{MAX_REBALANCE_MS, is_name, seat};
use crate::metadata::{by_topic, id_of, topic_id};
use crate::requests::Call;

/// Within the time for which a group waits for its members after a restart.
const HEARTBEAT_MS: i32 = 3_000;
const UNSETTLED_HEARTBEAT_MS: i32 = 200;
const MAX_PATTERN_BYTES: usize = 4 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// The epochs that mean leaving, for good and for a while.
const LEAVES: i32 = -1;
const STEPS_OUT: i32 = -2;

/// What a heartbeat has of a wish. The rest is as it was.
#[derive(Default)]
struct News {
    topics: Option<Vec<TopicName>>,
    pattern: Option<StrBytes>,
    method: Option<Method>,
    rebalance_ms: Option<u64>,
    reads: Option<BTreeSet<Item>>,
}

/// The two kinds have the same reply, in types of their own.
macro_rules! reply {
    ($module:ident :: $reply:ident, $heard:expr, $seat:expr) => {{
        let reply = $module::$reply::default()
            .with_error_code($heard.code())
            .with_error_message($heard.reason());
        let reply =
            reply.with_member_id(Some(text(&$seat.member_id))).with_member_epoch($seat.generation);
        let topic = |(id, partitions)| {
            $module::TopicPartitions::default().with_topic_id(id).with_partitions(partitions)
        };
        match $heard {
            Ok(Some(Allotted { epoch, items, is_changed, is_settled })) => reply
                .with_member_epoch(epoch)
                .with_heartbeat_interval_ms(if is_settled {
                    HEARTBEAT_MS
                } else {
                    UNSETTLED_HEARTBEAT_MS
                })
                .with_assignment(is_changed.then(|| {
                    $module::Assignment::default()
                        .with_topic_partitions(partitions(items).map(topic).collect())
                })),
            _ => reply,
        }
    }};
}

impl Call<'_> {
    pub async fn consumer_heartbeat(
        &self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> ConsumerGroupHeartbeatResponse {
        let mut seat = seat(&request.member_id, &request.instance_id, request.member_epoch);
        if self.version == 0 && seat.member_id.is_empty() {
            seat.member_id = format!("{:032x}", fastrand::u128(..)).into();
        }
        let hearing = async {
            let method = match request.server_assignor.as_deref() {
                None => None,
                Some("uniform") => Some(Method::Even),
                Some("range") => Some(Method::Ranges),
                Some(_) => {
                    return Err(Fault::new(
                        Code::UnsupportedAssignor,
                        "the assignors are uniform and range",
                    ));
                }
            };
            let items = |it: &consumer_group_heartbeat_request::TopicPartitions| {
                Vec::from_iter(
                    it.partitions.iter().map(|&at| (it.topic_id.as_u64_pair().1, at as u32)),
                )
            };
            let news = News {
                topics: request.subscribed_topic_names,
                pattern: request.subscribed_topic_regex,
                method,
                rebalance_ms: u64::try_from(request.rebalance_timeout_ms).ok(),
                reads: request.topic_partitions.map(|all| all.iter().flat_map(items).collect()),
            };
            self.hear(&request.group_id, &seat, news).await
        };
        let heard = hearing.await;
        reply!(consumer_group_heartbeat_response::ConsumerGroupHeartbeatResponse, heard, seat)
    }

    pub async fn share_heartbeat(
        &self,
        request: ShareGroupHeartbeatRequest,
    ) -> ShareGroupHeartbeatResponse {
        let seat = seat(&request.member_id, &None, request.member_epoch);
        let news = News {
            topics: request.subscribed_topic_names,
            method: Some(Method::Together),
            ..News::default()
        };
        let heard = self.hear(&request.group_id, &seat, news).await;
        reply!(share_group_heartbeat_response::ShareGroupHeartbeatResponse, heard, seat)
    }

    /// `None` if it has left.
    async fn hear(&self, name: &str, seat: &Seat, news: News) -> Result<Option<Allotted>, Fault> {
        let broker = &self.messaging.broker;
        let are_names = is_name(&seat.member_id) && seat.instance.as_deref().is_none_or(is_name);
        require(
            are_names,
            Code::InvalidRequest,
            "a member's id has 1 to 255 bytes, and no control character",
        )?;
        if let LEAVES | STEPS_OUT = seat.generation {
            let group = self.members_group(name)?;
            self.stop_attending(name).await;
            return broker
                .give_up_seat(group, seat.clone(), seat.generation == STEPS_OUT)
                .await
                .map(|()| None)
                .map_err(fault_of);
        }
        let (group, old) = if seat.generation == 0 {
            self.check_unshared(name, Code::GroupIdNotFound).await?;
            let (client_id, host) = self.client_and_host();
            (
                self.consuming_group(name).await?,
                Wish { client_id, host, rebalance_ms: MAX_REBALANCE_MS, ..Wish::default() },
            )
        } else {
            let group = self.members_group(name)?;
            (group, broker.wish_of(group, seat.member_id.clone()).await.map_err(fault_of)?)
        };
        // A client that has lost a reply says everything again, and is told everything again.
        let is_whole = news.topics.is_some() || news.pattern.is_some();
        let distinct = |names: Vec<TopicName>| {
            BTreeSet::from_iter(names.iter().map(|it| it.as_str()))
                .into_iter()
                .map(Arc::from)
                .collect()
        };
        let wish = Wish {
            topics: news.topics.map_or(old.topics, distinct),
            pattern: news.pattern.map_or(old.pattern, |it| it.as_str().into()),
            method: news.method.unwrap_or(old.method),
            rebalance_ms: news.rebalance_ms.unwrap_or(old.rebalance_ms).min(MAX_REBALANCE_MS),
            ..old
        };
        let supplies = self.supplies_for(&wish)?;
        let topics = Vec::from_iter(supplies.iter().map(|it| it.name.clone()));
        let beat = Beat { seat: seat.clone(), wish, supplies, reads: news.reads };
        let mut allotted = broker.beat(group, beat).await.map_err(fault_of)?;
        allotted.is_changed |= is_whole;
        self.keep_attending((name, group), &seat.member_id, &topics, allotted.is_changed).await;
        Ok(Some(allotted))
    }

    /// Worked out at every heartbeat, so that new topics, partitions and rights are noticed.
    fn supplies_for(&self, wish: &Wish) -> Result<Vec<Supply>, Fault> {
        let mut topics = BTreeMap::<_, Arc<Topic>>::new();
        for name in wish.topics.iter() {
            match self.topic(name, Actions::SUB) {
                Err(fault) if fault.code == Code::TopicAuthorizationFailed => return Err(fault),
                found => topics.extend(found.map(|it| (it.name.clone(), it))),
            }
        }
        if !wish.pattern.is_empty() {
            let (pattern, catalog) =
                (self.compiled(&wish.pattern)?, self.messaging.broker.catalog());
            let is_wanted = |name| {
                pattern.is_match(name)
                    && self.is_topic_name(name)
                    && self.may(Actions::SUB, Kind::Topic, name)
            };
            topics.extend(
                catalog
                    .topics()
                    .filter(|it| is_wanted(&it.name))
                    .map(|it| (it.name.clone(), it.clone())),
            );
        }
        let supply = |(name, it): (_, Arc<Topic>)| Supply {
            name,
            id: id_of(&it).as_u64_pair().1,
            queues: it.settings.queues(),
        };
        Ok(topics.into_iter().map(supply).collect())
    }

    /// It is to match a whole name.
    fn compiled(&self, pattern: &Arc<str>) -> Result<Regex, Fault> {
        if let Some((_, known)) = self.pattern.borrow().as_ref().filter(|(text, _)| text == pattern)
        {
            return Ok(known.clone());
        }
        require(
            pattern.len() <= MAX_PATTERN_BYTES,
            Code::InvalidRegularExpression,
            "a pattern has at most 4 KiB",
        )?;
        let built =
            RegexBuilder::new(&format!("^(?:{pattern})$")).size_limit(MAX_COMPILED_BYTES).build();
        let built = built.map_err(|error| Fault::new(Code::InvalidRegularExpression, error))?;
        self.pattern.replace(Some((pattern.clone(), built.clone())));
        Ok(built)
    }
}

fn partitions(items: BTreeSet<Item>) -> impl Iterator<Item = (Uuid, Vec<i32>)> {
    by_topic(items.into_iter().map(|(id, at)| (topic_id(id), at as i32)))
}

fn fault_of(error: Error) -> Fault {
    match error {
        Error::Discord(Discord::Stale) => Fault::new(Code::FencedMemberEpoch, error),
        Error::Discord(Discord::Fenced) => {
            Fault::new(Code::UnreleasedInstanceId, "a member with this instance id has not left")
        }
        Error::Discord(Discord::Incompatible) => Fault::new(
            Code::GroupIdNotFound,
            "the group has members of another kind; stop them first",
        ),
        error => Fault::of_coordinator(error),
    }
}
