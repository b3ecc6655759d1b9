//! The cluster as clients are told of it: one node, which leads every partition and coordinates everything.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{Actions, Kind, Setting, Topic, TopicSettings};
use uuid::Uuid;

use crate::fault::{Code, Fault, Outcome, text};
use crate::requests::Call;

const NODE: BrokerId = BrokerId(0);
/// Any of these lets a user see that a topic is there.
pub const DESCRIBE: Actions = Actions::PUB
    .or(Actions::SUB)
    .or(Actions::GET)
    .or(Actions::LIST)
    .or(Actions::CREATE)
    .or(Actions::UPDATE);
/// Kafka keeps the lowest ids for itself.
const TOPIC_ID_PREFIX: u64 = u64::from_be_bytes(*b"kerolox\0");

/// Programs take it for granted in any Kafka cluster. It stays empty, since offsets are stored with their queues.
const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A queue's id is never used again.
pub fn id_of(topic: &Topic) -> Uuid {
    topic.places.first().map_or(Uuid::nil(), |first| topic_id(first.queue.0))
}

pub fn topic_id(first_queue: u64) -> Uuid {
    Uuid::from_u64_pair(TOPIC_ID_PREFIX, first_queue)
}

pub fn by_topic<T>(all: impl Iterator<Item = (Uuid, T)>) -> impl Iterator<Item = (Uuid, Vec<T>)> {
    let mut topics = std::collections::BTreeMap::<_, Vec<_>>::new();
    all.for_each(|(id, it)| topics.entry(id).or_default().push(it));
    topics.into_iter()
}

impl Call<'_> {
    pub async fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        let topics = match request.topics.filter(|topics| self.version > 0 || !topics.is_empty()) {
            None => self
                .visible_topics()
                .into_iter()
                .map(|it| self.describe(Some(&it.name), &Ok(it.clone())))
                .collect(),
            Some(asked) => {
                let (by_name, by_id): (Vec<_>, Vec<_>) = asked.iter().partition(|it| {
                    it.name.as_ref().is_some_and(|it| !it.is_empty()) || it.topic_id.is_nil()
                });
                let names = BTreeSet::from_iter(
                    by_name.iter().map(|it| it.name.as_ref().map_or("", |it| it.as_str())),
                );
                let find = async |name| {
                    self.describe(
                        Some(name),
                        &self.topic_or_new(name, request.allow_auto_topic_creation).await,
                    )
                };
                let mut topics = join_all(names.into_iter().map(find)).await;
                let mut ids = BTreeSet::from_iter(by_id.iter().map(|it| it.topic_id));
                let all = if ids.is_empty() { Vec::new() } else { self.visible_topics() };
                topics.extend(
                    all.iter()
                        .filter(|it| ids.remove(&id_of(it)))
                        .map(|it| self.describe(Some(&it.name), &Ok(it.clone()))),
                );
                let unknown = Err(Fault::new(Code::UnknownTopicId, ""));
                topics.extend(ids.into_iter().map(|id| {
                    self.describe((self.version < 12).then_some(""), &unknown).with_topic_id(id)
                }));
                topics
            }
        };
        let (host, port) = self.address();
        MetadataResponse::default()
            .with_brokers(vec![
                MetadataResponseBroker::default()
                    .with_node_id(NODE)
                    .with_host(host)
                    .with_port(port),
            ])
            .with_cluster_id(Some(self.cluster_id()))
            .with_controller_id(NODE)
            .with_topics(topics)
    }

    pub async fn find_coordinator(&self, _: FindCoordinatorRequest) -> FindCoordinatorResponse {
        let (host, port) = self.address();
        FindCoordinatorResponse::default()
            .with_error_message(None)
            .with_node_id(NODE)
            .with_host(host)
            .with_port(port)
    }

    pub async fn describe_cluster(&self, _: DescribeClusterRequest) -> DescribeClusterResponse {
        let (host, port) = self.address();
        DescribeClusterResponse::default()
            .with_brokers(vec![
                DescribeClusterBroker::default()
                    .with_broker_id(NODE)
                    .with_host(host)
                    .with_port(port),
            ])
            .with_cluster_id(self.cluster_id())
            .with_controller_id(NODE)
    }

    /// A partition never moves.
    pub async fn list_reassignments(
        &self,
        _: ListPartitionReassignmentsRequest,
    ) -> ListPartitionReassignmentsResponse {
        ListPartitionReassignmentsResponse::default().with_error_message(None)
    }

    pub async fn describe_log_dirs(
        &self,
        request: DescribeLogDirsRequest,
    ) -> DescribeLogDirsResponse {
        let asked = request
            .topics
            .as_ref()
            .map(|all| BTreeSet::from_iter(all.iter().map(|it| it.topic.as_str())));
        let mut topics = Vec::new();
        for topic in self
            .visible_topics()
            .iter()
            .filter(|it| asked.as_ref().is_none_or(|asked| asked.contains(&*it.name)))
        {
            let spans =
                join_all(topic.places.iter().map(|&place| self.messaging.broker.span(place))).await;
            let partitions = spans.into_iter().zip(0..).filter_map(|(span, index)| {
                Some(
                    DescribeLogDirsPartition::default()
                        .with_partition_index(index)
                        .with_partition_size(span.ok()?.bytes as i64),
                )
            });
            topics.push(
                DescribeLogDirsTopic::default()
                    .with_name(text(&topic.name))
                    .with_partitions(partitions.collect()),
            );
        }
        let store =
            DescribeLogDirsResult::default().with_log_dir(text("store")).with_topics(topics);
        DescribeLogDirsResponse::default().with_results(vec![store])
    }

    pub fn visible_topics(&self) -> Vec<Arc<Topic>> {
        let is_visible = |it: &&Arc<Topic>| {
            self.is_topic_name(&it.name) && self.may(DESCRIBE, Kind::Topic, &it.name)
        };
        self.messaging.broker.catalog().topics().filter(is_visible).cloned().collect()
    }

    async fn topic_or_new(&self, name: &str, may_create: bool) -> Result<Arc<Topic>, Fault> {
        let messaging = &self.messaging;
        match self.topic(name, DESCRIBE) {
            Err(Fault { code: Code::UnknownTopicOrPartition, .. }) if name == OFFSETS_TOPIC => {
                let settings = TopicSettings { writable: false, ..TopicSettings::with_queues(1) };
                self.new_topic(name, settings).await
            }
            Err(Fault { code: Code::UnknownTopicOrPartition, .. })
                if may_create
                    && messaging.in_force(Setting::CreatesTopics) != 0
                    && self.may(Actions::PUB | Actions::CREATE, Kind::Topic, name) =>
            {
                let settings = TopicSettings::with_queues(messaging.settings.default_topic_queues);
                self.new_topic(name, settings).await
            }
            found => found,
        }
    }

    async fn new_topic(&self, name: &str, settings: TopicSettings) -> Result<Arc<Topic>, Fault> {
        let created = self.messaging.broker.ensure_topic(name, settings).await;
        created.map_err(|error| Fault::new(Code::LeaderNotAvailable, error))?;
        self.topic(name, DESCRIBE)
    }

    fn address(&self) -> (StrBytes, i32) {
        let local = self.connection.local;
        let host = self
            .front
            .settings
            .host
            .clone()
            .unwrap_or_else(|| local.ip().to_canonical().to_string());
        (host.into(), local.port().into())
    }

    /// The same on every replica.
    fn cluster_id(&self) -> StrBytes {
        format!("{}-{}", self.messaging.settings.cluster, self.messaging.settings.broker_name)
            .into()
    }

    fn describe(
        &self,
        name: Option<&str>,
        topic: &Result<Arc<Topic>, Fault>,
    ) -> MetadataResponseTopic {
        let partition = |index| {
            MetadataResponsePartition::default()
                .with_partition_index(index as i32)
                .with_leader_id(NODE)
                .with_replica_nodes(vec![NODE])
                .with_isr_nodes(vec![NODE])
        };
        MetadataResponseTopic::default()
            .with_error_code(topic.code())
            .with_name(name.map(text))
            .with_is_internal(self.version >= 1 && name == Some(OFFSETS_TOPIC))
            .with_topic_id(topic.as_deref().map_or(Uuid::nil(), id_of))
            .with_partitions(
                (0..topic.as_ref().map_or(0, |it| it.settings.queues())).map(partition).collect(),
            )
    }
}
