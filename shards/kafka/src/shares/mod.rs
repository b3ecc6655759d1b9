//! Share groups, whose members take single records from any partition. They are the broker's leases.
//!
//! A session belongs to its connection, and what it still holds when either ends is released.

mod acknowledging;
mod acquiring;
mod offsets;
pub mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::share_fetch_response::{PartitionData, ShareFetchableTopicResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{Actions, Group, Method, Place};
use kerolox_wire::names::MAX_GROUP_BYTES;
use uuid::Uuid;

use self::acknowledging::Verdicts;
use crate::fault::{Code, Fault, Outcome, require};
use crate::metadata::{by_topic, id_of};
use crate::reach::place_in;
use crate::requests::{Call, MAX_PARTITIONS};

/// The epochs that start and end a session.
const OPENS: i32 = 0;
const CLOSES: i32 = -1;

type Partition = (Uuid, i32);

pub(crate) struct ShareSession {
    name: StrBytes,
    group: Group,
    member_id: StrBytes,
    next_epoch: i32,
    /// Of its leases.
    token: u64,
    wanted: BTreeSet<Partition>,
    /// Finding a topic by its id means looking at them all.
    topic_names: BTreeMap<Uuid, Arc<str>>,
    held: BTreeMap<Partition, Held>,
}

struct Held {
    place: Place,
    /// For each offset, how often it has been delivered, and when it was last lent or renewed.
    records: BTreeMap<u64, (u32, u64)>,
}

/// Each partition that a fetch or an acknowledgement names, with its verdicts. The two have their own types for
/// these, with the same fields.
macro_rules! verdicts_in {
    ($request:expr) => {
        Vec::from_iter($request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let batches = it.acknowledgement_batches.iter();
                let ranges =
                    batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
                ((topic.topic_id, it.partition_index), Verdicts::from_iter(ranges))
            })
        }))
    };
}

impl Call<'_> {
    pub async fn share_fetch(&self, request: ShareFetchRequest) -> ShareFetchResponse {
        let epoch = request.share_session_epoch;
        let mut session =
            match self.take_session(&request.group_id, &request.member_id, epoch).await {
                Ok(session) => session,
                failed => {
                    return ShareFetchResponse::default()
                        .with_error_code(failed.code())
                        .with_error_message(failed.reason());
                }
            };
        let (verdicts, mut answers) = (verdicts_in!(request), BTreeMap::<_, PartitionData>::new());
        for &(partition, _) in &verdicts {
            if session.wanted.len() < MAX_PARTITIONS {
                session.wanted.insert(partition);
            }
        }
        for topic in &request.forgotten_topics_data {
            topic
                .partitions
                .iter()
                .for_each(|&index| _ = session.wanted.remove(&(topic.topic_id, index)));
        }
        for (partition, outcome) in self.acknowledge(&mut session, verdicts).await {
            let answer = answers.entry(partition).or_default();
            (answer.acknowledge_error_code, answer.acknowledge_error_message) =
                (outcome.code(), outcome.reason());
        }
        if epoch != CLOSES && !request.is_renew_ack && request.max_records > 0 {
            self.acquire(&mut session, &request, &mut answers).await;
        }
        let answers = answers.into_iter().map(|((id, index), it)| {
            let records = Some(it.records.clone().unwrap_or_default());
            (id, it.with_partition_index(index).with_records(records))
        });
        let topic = |(id, partitions)| {
            ShareFetchableTopicResponse::default().with_topic_id(id).with_partitions(partitions)
        };
        let reply = ShareFetchResponse::default()
            .with_acquisition_lock_timeout_ms(session.group.settings.sharing.lease_ms as i32)
            .with_responses(by_topic(answers).map(topic).collect());
        self.put_back(session, epoch).await;
        reply
    }

    pub async fn share_acknowledge(
        &self,
        request: ShareAcknowledgeRequest,
    ) -> ShareAcknowledgeResponse {
        use share_acknowledge_response::{PartitionData, ShareAcknowledgeTopicResponse};
        let epoch = request.share_session_epoch;
        let taking = async {
            require(
                epoch != OPENS,
                Code::InvalidShareSessionEpoch,
                "only a fetch opens a session",
            )?;
            self.take_session(&request.group_id, &request.member_id, epoch).await
        };
        let mut session = match taking.await {
            Ok(session) => session,
            failed => {
                return ShareAcknowledgeResponse::default()
                    .with_error_code(failed.code())
                    .with_error_message(failed.reason());
            }
        };
        let verdicts = verdicts_in!(request);
        let answers =
            self.acknowledge(&mut session, verdicts).await.into_iter().map(|((id, index), it)| {
                (
                    id,
                    PartitionData::default()
                        .with_partition_index(index)
                        .with_error_code(it.code())
                        .with_error_message(it.reason()),
                )
            });
        let topic = |(id, partitions)| {
            ShareAcknowledgeTopicResponse::default().with_topic_id(id).with_partitions(partitions)
        };
        let reply = ShareAcknowledgeResponse::default()
            .with_acquisition_lock_timeout_ms(if self.version >= 2 {
                session.group.settings.sharing.lease_ms as i32
            } else {
                0
            })
            .with_responses(by_topic(answers).map(topic).collect());
        self.put_back(session, epoch).await;
        reply
    }

    async fn take_session(
        &self,
        name: &Option<GroupId>,
        member_id: &Option<StrBytes>,
        epoch: i32,
    ) -> Result<ShareSession, Fault> {
        let (name, member_id) =
            (name.clone().unwrap_or_default().0, member_id.clone().unwrap_or_default());
        // Its dead letters' topic is named after it.
        require(
            name.len() <= MAX_GROUP_BYTES,
            Code::InvalidGroupId,
            "a share group's id has at most 248 bytes",
        )?;
        self.consuming_group(&name).await?;
        let group =
            self.known_group(&name, Actions::SUB)?.ok_or(Fault::new(Code::GroupIdNotFound, ""))?;
        if epoch == OPENS {
            self.check_unshared(&name, Code::GroupIdNotFound).await?;
            let minutes = self.messaging.broker.minutes(vec![group.id], false).await?;
            let is_shared = minutes
                .iter()
                .all(|it| it.members.is_empty() || it.method == Some(Method::Together));
            require(is_shared, Code::GroupIdNotFound, "the group has members of another kind")?;
            self.end_share_session().await;
            // Copied, so as not to keep the whole request.
            let (name, member_id) = (name.to_string().into(), member_id.to_string().into());
            let (wanted, topic_names, held) = Default::default();
            let token = fastrand::u64(..u64::MAX >> 1);
            return Ok(ShareSession {
                name,
                group,
                member_id,
                next_epoch: 0,
                token,
                wanted,
                topic_names,
                held,
            });
        }
        let mut slot = self.share_session.borrow_mut();
        let is_own = |it: &ShareSession| it.group.id == group.id && it.member_id == member_id;
        require(slot.as_deref().is_some_and(is_own), Code::ShareSessionNotFound, "")?;
        let session = slot.take_if(|it| epoch == CLOSES || epoch == it.next_epoch);
        session
            .map(|it| ShareSession { group, ..*it })
            .ok_or(Fault::new(Code::InvalidShareSessionEpoch, ""))
    }

    async fn put_back(&self, session: ShareSession, epoch: i32) {
        let next_epoch = epoch.checked_add(1).unwrap_or(1);
        self.share_session.replace(Some(Box::new(ShareSession { next_epoch, ..session })));
        if epoch == CLOSES {
            self.end_share_session().await;
        }
    }

    /// The place of each partition that the session wants.
    fn places_of(&self, session: &mut ShareSession) -> Vec<(Partition, Result<Place, Fault>)> {
        let ShareSession { wanted, topic_names, .. } = session;
        let ids = BTreeSet::from_iter(wanted.iter().map(|it| it.0));
        topic_names.retain(|id, _| ids.contains(id));
        if topic_names.len() < ids.len() {
            let catalog = self.messaging.broker.catalog();
            topic_names.extend(
                catalog
                    .topics()
                    .map(|it| (id_of(it), it))
                    .filter(|(id, _)| ids.contains(id))
                    .map(|(id, it)| (id, it.name.clone())),
            );
        }
        let place = |&(id, index): &Partition| {
            let unknown = || Fault::new(Code::UnknownTopicId, "");
            let topic =
                topic_names.get(&id).ok_or_else(unknown).and_then(|name| self.readable_topic(name));
            place_in(
                &topic.and_then(|it| (id_of(&it) == id).then_some(it).ok_or_else(unknown)),
                index,
            )
        };
        wanted.iter().map(|it| (*it, place(it))).collect()
    }
}
