//! What is scraped. Its size has a bound, however many topics, groups, queues and exchanges there are.

use serde::{Deserialize, Serialize};

use super::Status;

/// The name of a row that sums those that did not fit. No topic or group can have it. A queue or an exchange can, so
/// that row has an empty vhost, which they cannot.
pub const OTHERS: &str = "(others)";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub status: Status,
    /// At most [`MAX_ROWS`](super::MAX_ROWS), and one for [`OTHERS`].
    pub topics: Vec<TopicMetrics>,
    /// Likewise. Those that are furthest behind have rows of their own, with or without members.
    pub groups: Vec<GroupMetrics>,
    pub amqp: AmqpMetrics,
}

/// What the caller may not see is summed with [`OTHERS`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AmqpMetrics {
    pub queue_count: u64,
    pub exchange_count: u64,
    /// The deepest [`MAX_ROWS`](super::MAX_ROWS), and one for [`OTHERS`].
    pub queues: Vec<QueueMetrics>,
    /// Likewise, those with the most bindings.
    pub exchanges: Vec<ExchangeMetrics>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueMetrics {
    pub vhost: String,
    pub queue: String,
    pub ready: u64,
    pub unacknowledged: u64,
    pub consumers: u64,
    pub stored_bytes: u64,
    pub messages_in: u64,
    pub messages_out: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExchangeMetrics {
    pub vhost: String,
    pub exchange: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub bindings: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicMetrics {
    pub topic: String,
    pub is_system: bool,
    pub messages_in: u64,
    pub bytes_in: u64,
}

/// One group on one topic.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupMetrics {
    pub group: String,
    pub topic: String,
    /// Whether the topic is the group's retry topic.
    pub is_retry: bool,
    /// Of the whole group.
    pub members: u64,
    pub messages_out: u64,
    pub bytes_out: u64,
    /// What it has not finished with.
    pub lag: u64,
    /// What of that has been handed to a member.
    pub in_flight: u64,
    /// The age of the oldest of them.
    pub lag_ms: u64,
    /// Only on the row of the retry topic: how many the group has ever had, and how many wait to be re-driven.
    pub dead_letters_ever: u64,
    pub dead_letters: u64,
}
