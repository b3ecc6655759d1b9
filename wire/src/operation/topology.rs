//! Topics, groups, and how far each group is behind.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicRow {
    pub topic: String,
    pub queues: u32,
    pub is_readable: bool,
    pub is_writable: bool,
    /// That are kept now.
    pub messages: u64,
    /// `None` for ever.
    pub retention_ms: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Topic {
    #[serde(flatten)]
    pub summary: TopicRow,
    /// The first [`MAX_ROWS`](super::MAX_ROWS).
    pub queue_rows: Vec<Queue>,
    /// Those that read it, with their lag on this topic alone.
    pub groups: Vec<GroupRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    pub queue: u32,
    pub start: u64,
    pub end: u64,
    pub newest_ms: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupRow {
    pub group: String,
    pub members: u64,
    pub lag: u64,
    /// The age of the oldest message that it has not finished with.
    pub lag_ms: u64,
    /// That have not been re-driven.
    pub dead_letters: u64,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    #[serde(flatten)]
    pub summary: GroupRow,
    pub topics: Vec<String>,
    pub member_rows: Vec<Member>,
    /// The furthest behind first, and at most [`MAX_ROWS`](super::MAX_ROWS).
    pub queue_rows: Vec<QueueLag>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub client_id: String,
    pub address: String,
    pub language: String,
    /// Each topic's filter.
    pub subscriptions: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueLag {
    pub topic: String,
    pub queue: u32,
    pub offset: u64,
    pub end: u64,
    pub lag: u64,
    pub lag_ms: u64,
    /// The client that consumes it in order.
    pub locked_by: Option<String>,
}

/// Why a group is not getting on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Obstacle {
    /// It is behind, and nobody is connected.
    NoMembers,
    /// Its `consumeEnable` is off.
    Disabled,
    Unreadable {
        topic: String,
    },
    /// Its members ask for different topics or filters, so some queues' messages are missed.
    ConflictingSubscriptions,
    /// Two members have one client id, so some queues have no reader.
    RepeatedClientId,
    /// An ordered consumer has been on this message for a while, and those after it wait.
    BlockedInOrder {
        topic: String,
        queue: u32,
        offset: u64,
        message_id: String,
        client_id: String,
    },
    /// A member was given this message a while ago, and the group has not got past it.
    Unfinished {
        topic: String,
        queue: u32,
        offset: u64,
        message_id: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub queue: u32,
    pub from: u64,
    pub to: u64,
}
