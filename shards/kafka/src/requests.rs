//! Which requests are served, in which versions, and the method for each.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use kerolox_wire::Cursor;

use crate::counted::Counted;
use crate::fault::Code;
use crate::sasl::Login;
use crate::session::{Closing, Session};

pub const PRODUCE: i16 = ApiKey::Produce as i16;
/// Of one request, with its topics.
pub const MAX_PARTITIONS: usize = 65_536;

/// About those of Kafka 2.8, and the newer kinds of group. Produce is served from 3, but librdkafka compresses only if it is offered 0.
const SERVED: [(ApiKey, RangeInclusive<i16>); 41] = [
    (ApiKey::Produce, 0..=8),
    (ApiKey::Fetch, 4..=11),
    (ApiKey::ListOffsets, 1..=6),
    (ApiKey::Metadata, 0..=12),
    (ApiKey::OffsetCommit, 2..=9),
    (ApiKey::OffsetFetch, 1..=7),
    (ApiKey::FindCoordinator, 0..=3),
    (ApiKey::JoinGroup, 0..=7),
    (ApiKey::Heartbeat, 0..=4),
    (ApiKey::LeaveGroup, 0..=4),
    (ApiKey::SyncGroup, 0..=5),
    (ApiKey::DescribeGroups, 0..=5),
    (ApiKey::ListGroups, 0..=4),
    (ApiKey::SaslHandshake, 0..=1),
    (ApiKey::ApiVersions, 0..=3),
    (ApiKey::CreateTopics, 2..=7),
    (ApiKey::DeleteTopics, 1..=5),
    (ApiKey::DeleteRecords, 0..=2),
    (ApiKey::InitProducerId, 0..=4),
    (ApiKey::AddPartitionsToTxn, 0..=3),
    (ApiKey::AddOffsetsToTxn, 0..=3),
    (ApiKey::EndTxn, 0..=3),
    (ApiKey::TxnOffsetCommit, 0..=3),
    (ApiKey::DescribeConfigs, 1..=4),
    (ApiKey::AlterConfigs, 0..=2),
    (ApiKey::DescribeLogDirs, 1..=2),
    (ApiKey::SaslAuthenticate, 0..=2),
    (ApiKey::CreatePartitions, 0..=3),
    (ApiKey::DeleteGroups, 0..=2),
    (ApiKey::IncrementalAlterConfigs, 0..=1),
    (ApiKey::ListPartitionReassignments, 0..=0),
    (ApiKey::OffsetDelete, 0..=0),
    (ApiKey::DescribeCluster, 0..=0),
    (ApiKey::ConsumerGroupHeartbeat, 0..=1),
    (ApiKey::ConsumerGroupDescribe, 0..=0),
    (ApiKey::ShareGroupHeartbeat, 1..=1),
    (ApiKey::ShareFetch, 1..=2),
    (ApiKey::ShareAcknowledge, 1..=2),
    (ApiKey::DescribeShareGroupOffsets, 0..=1),
    (ApiKey::AlterShareGroupOffsets, 0..=0),
    (ApiKey::DeleteShareGroupOffsets, 0..=0),
];

#[derive(Clone, Copy)]
pub struct Head {
    pub key: i16,
    pub version: i16,
    pub correlation_id: i32,
}

impl Head {
    pub fn of(frame: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(frame);
        Some(Self { key: cursor.i16()?, version: cursor.i16()?, correlation_id: cursor.i32()? })
    }
}

/// A request that is being handled.
pub(crate) struct Call<'a> {
    pub session: &'a Session,
    pub version: i16,
    pub client_id: StrBytes,
    pub may_wait: bool,
    head: Head,
    body: Bytes,
}

impl std::ops::Deref for Call<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session
    }
}

fn malformed(error: impl std::fmt::Display) -> Closing {
    Closing::because(format!("a request is malformed: {error}"))
}

impl Session {
    /// Without `may_wait`, the input behind it is holding a buffer that other connections need.
    pub async fn handle(&self, head: Head, mut body: Bytes, may_wait: bool) -> Result<(), Closing> {
        let served = SERVED
            .iter()
            .find(|(key, versions)| *key as i16 == head.key && versions.contains(&head.version));
        let key = match served {
            Some(&(key, _)) => key,
            // In the version that every client can read, so that it asks again.
            None if head.key == ApiKey::ApiVersions as i16 => {
                let reply = versions().with_error_code(Code::UnsupportedVersion.code());
                return self.reply(Head { version: 0, ..head }, &reply);
            }
            None => {
                return Err(Closing::because(format!(
                    "version {} of request {} is not served",
                    head.version, head.key
                )));
            }
        };
        let header = RequestHeader::decode(&mut body, key.request_header_version(head.version))
            .map_err(malformed)?;
        let call = Call {
            session: self,
            version: head.version,
            client_id: header.client_id.unwrap_or_default(),
            may_wait,
            head,
            body,
        };
        match key {
            ApiKey::ApiVersions => self.reply(head, &versions()),
            ApiKey::SaslHandshake => call.answer(Call::choose_mechanism).await,
            ApiKey::SaslAuthenticate => call.answer(Call::authenticate).await,
            _ if !matches!(*self.login.borrow(), Login::Done(_)) => {
                Err(Closing::because("it has not logged in with SASL"))
            }
            ApiKey::JoinGroup | ApiKey::SyncGroup if !may_wait => {
                Err(Closing::because("it has sent over 16 KiB behind a request that waits"))
            }
            ApiKey::Fetch => self.fetch(head, call.request()?, may_wait).await,
            ApiKey::ListOffsets => call.answer(Call::list_offsets).await,
            ApiKey::DeleteRecords => call.answer(Call::delete_records).await,
            ApiKey::Metadata => call.answer(Call::metadata).await,
            ApiKey::FindCoordinator => call.answer(Call::find_coordinator).await,
            ApiKey::DescribeCluster => call.answer(Call::describe_cluster).await,
            ApiKey::DescribeLogDirs => call.answer(Call::describe_log_dirs).await,
            ApiKey::ListPartitionReassignments => call.answer(Call::list_reassignments).await,
            ApiKey::OffsetCommit => call.answer(Call::commit_offsets).await,
            ApiKey::OffsetFetch => call.answer(Call::fetch_offsets).await,
            ApiKey::OffsetDelete => call.answer(Call::delete_offsets).await,
            ApiKey::JoinGroup => call.answer(Call::join_group).await,
            ApiKey::SyncGroup => call.answer(Call::sync_group).await,
            ApiKey::Heartbeat => call.answer(Call::heartbeat).await,
            ApiKey::LeaveGroup => call.answer(Call::leave_group).await,
            ApiKey::ConsumerGroupHeartbeat => call.answer(Call::consumer_heartbeat).await,
            ApiKey::ShareGroupHeartbeat => call.answer(Call::share_heartbeat).await,
            ApiKey::ShareFetch => call.answer(Call::share_fetch).await,
            ApiKey::ShareAcknowledge => call.answer(Call::share_acknowledge).await,
            ApiKey::DescribeShareGroupOffsets => call.answer(Call::describe_share_offsets).await,
            ApiKey::AlterShareGroupOffsets => call.answer(Call::alter_share_offsets).await,
            ApiKey::DeleteShareGroupOffsets => call.answer(Call::delete_share_offsets).await,
            ApiKey::ConsumerGroupDescribe => call.answer(Call::describe_consumer_groups).await,
            ApiKey::ListGroups => call.answer(Call::list_groups).await,
            ApiKey::DescribeGroups => call.answer(Call::describe_groups).await,
            ApiKey::DeleteGroups => call.answer(Call::delete_groups).await,
            ApiKey::InitProducerId => call.answer(Call::init_producer).await,
            ApiKey::AddPartitionsToTxn => call.answer(Call::add_partitions).await,
            ApiKey::AddOffsetsToTxn => call.answer(Call::add_group).await,
            ApiKey::TxnOffsetCommit => call.answer(Call::add_offsets).await,
            ApiKey::EndTxn => call.answer(Call::end_transaction).await,
            ApiKey::CreateTopics => call.answer(Call::create_topics).await,
            ApiKey::DeleteTopics => call.answer(Call::delete_topics).await,
            ApiKey::CreatePartitions => call.answer(Call::create_partitions).await,
            ApiKey::DescribeConfigs => call.answer(Call::describe_configs).await,
            ApiKey::AlterConfigs => call.answer(Call::replace_configs).await,
            ApiKey::IncrementalAlterConfigs => call.answer(Call::alter_configs).await,
            _ => Err(Closing::because(format!("request {} is not served", head.key))),
        }
    }

    fn reply<R: Encodable + HeaderVersion>(&self, head: Head, reply: &R) -> Result<(), Closing> {
        let (header, mut frame) =
            (ResponseHeader::default().with_correlation_id(head.correlation_id), vec![0; 4]);
        let encoded = header.encode(&mut frame, R::header_version(head.version));
        encoded.and_then(|()| reply.encode(&mut frame, head.version)).map_err(Closing::because)?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.connection.write(|out| out.extend_from_slice(&frame));
        Ok(())
    }
}

impl Call<'_> {
    fn request<Q: Decodable + Counted>(&self) -> Result<Q, Closing> {
        let request = Q::decode(&mut self.body.clone(), self.version).map_err(malformed)?;
        if request.items() > MAX_PARTITIONS {
            return Err(Closing::because("a request names over 65,536 topics and partitions"));
        }
        Ok(request)
    }

    async fn answer<Q: Decodable + Counted, R: Encodable + HeaderVersion>(
        &self,
        method: impl AsyncFnOnce(&Self, Q) -> R,
    ) -> Result<(), Closing> {
        let reply = method(self, self.request()?).await;
        self.reply(self.head, &reply)
    }
}

fn versions() -> ApiVersionsResponse {
    let one = |(key, versions): (ApiKey, RangeInclusive<i16>)| {
        ApiVersion::default()
            .with_api_key(key as i16)
            .with_min_version(*versions.start())
            .with_max_version(*versions.end())
    };
    ApiVersionsResponse::default().with_api_keys(SERVED.map(one).into())
}
