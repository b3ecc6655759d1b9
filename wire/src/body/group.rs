//! Consumer groups: their settings, their members and their locks.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupConfig {
    pub group_name: String,
    pub consume_enable: bool,
    pub consume_broadcast_enable: bool,
    pub retry_queue_nums: u32,
    pub retry_max_times: u32,
    pub notify_consumer_ids_changed_enable: bool,
    pub consume_message_orderly: bool,
    #[serde(deserialize_with = "super::null_as_default")]
    pub group_retry_policy: RetryPolicy,
}

/// Only the part that its kind names counts. Without that part, it has Apache's defaults.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RetryPolicy {
    #[serde(rename = "type")]
    pub kind: RetryKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customized_retry_policy: Option<ListedRetries>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exponential_retry_policy: Option<ExponentialRetries>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RetryKind {
    #[default]
    Customized,
    Exponential,
}

/// In milliseconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRetries {
    pub next: Vec<u64>,
}

/// In milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExponentialRetries {
    pub initial: u64,
    pub max: u64,
    pub multiplier: u64,
}

impl Default for ExponentialRetries {
    fn default() -> Self {
        Self { initial: 5_000, max: 2 * 3_600_000, multiplier: 2 }
    }
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self {
            group_name: String::new(),
            consume_enable: true,
            consume_broadcast_enable: true,
            retry_queue_nums: 1,
            retry_max_times: 16,
            notify_consumer_ids_changed_enable: true,
            consume_message_orderly: false,
            group_retry_policy: RetryPolicy::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerList {
    pub consumer_id_list: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageQueue {
    pub topic: String,
    pub broker_name: String,
    /// For POP, -1 is any of the broker's.
    pub queue_id: i32,
}

/// To lock queues, or to unlock them.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LockRequest {
    pub consumer_group: String,
    pub client_id: String,
    #[serde(rename = "mqSet", default, deserialize_with = "super::null_as_default")]
    pub queues: Vec<MessageQueue>,
}

#[derive(Debug, Serialize)]
pub struct LockReply {
    #[serde(rename = "lockOKMQSet")]
    pub locked: Vec<MessageQueue>,
}
