//! Messages, and what has become of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    /// On all pages.
    pub total: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// The one that applications see. Retries and dead letters keep it.
    pub id: String,
    /// Of this stored copy.
    pub offset_id: String,
    /// The one that it was first sent to.
    pub topic: String,
    pub queue: u32,
    /// `None` for a copy that is or was held.
    pub offset: Option<u64>,
    pub stored_ms: u64,
    /// For a timed message.
    pub due_ms: Option<u64>,
    pub sender: String,
    pub retries: u32,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// Its start, as text. Bytes that are not UTF-8 are replaced.
    pub body: String,
    pub is_body_cut: bool,
    /// As stored, so perhaps compressed.
    pub stored_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Story {
    /// Its oldest copy.
    pub message: Message,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// `None` for what is known only from how things stand now.
    pub time_ms: Option<u64>,
    pub group: Option<String>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Sent,
    Delayed {
        due_ms: u64,
    },
    /// Its delay ended, and it joined its queue.
    Released,
    Cancelled,
    /// It was sent in a transaction, which has yet to end.
    Undecided,
    Committed,
    RolledBack,
    /// The group has yet to get past it.
    Waiting,
    /// A member of the group has a lease on it.
    Leased {
        deliveries: u32,
    },
    /// The group has got past it. A filter or a reset may have passed it over.
    Delivered,
    Retried {
        attempt: u32,
        due_ms: Option<u64>,
    },
    DeadLettered,
    Redriven,
}
