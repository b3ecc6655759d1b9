//! AMQP's queues and exchanges, and the bindings between them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Page;

/// Which queue or exchange. Either part may hold any character.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmqpName {
    pub vhost: String,
    pub name: String,
}

/// Rows come by vhost, and then by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmqpListing {
    /// `None` for all.
    #[serde(default)]
    pub vhost: Option<String>,
    /// Only names that contain this, in either case.
    #[serde(default)]
    pub filter: String,
    /// Only rows after this one. Unlike `skip`, that misses none while others come and go.
    #[serde(default)]
    pub after: Option<AmqpName>,
    #[serde(default)]
    pub skip: usize,
    pub limit: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AmqpQueueRow {
    #[serde(flatten)]
    pub id: AmqpName,
    pub is_durable: bool,
    pub is_exclusive: bool,
    pub is_auto_delete: bool,
    /// Those that the broker acts on.
    pub arguments: BTreeMap<String, String>,
    pub ready: u64,
    pub unacknowledged: u64,
    pub consumers: u64,
    /// What it takes in the log, with finished messages whose space has yet to be reclaimed.
    pub stored_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AmqpQueue {
    #[serde(flatten)]
    pub summary: AmqpQueueRow,
    /// The bindings that lead to it. The total also counts those that the caller may not see.
    pub incoming: Page<Binding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExchangeRow {
    #[serde(flatten)]
    pub id: AmqpName,
    #[serde(rename = "type")]
    pub kind: String,
    pub is_durable: bool,
    pub is_auto_delete: bool,
    pub is_internal: bool,
    /// The exchange that is given what matches no binding.
    pub alternate: Option<String>,
    /// A topic that is given everything.
    pub topic: Option<String>,
    /// That lead from it.
    pub bindings: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(flatten)]
    pub summary: ExchangeRow,
    /// The bindings that lead from it, and to it. The totals also count those that the caller may not see.
    pub outgoing: Page<Binding>,
    pub incoming: Page<Binding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub source: String,
    pub key: String,
    pub destination: String,
    /// Otherwise the destination is a queue.
    pub is_to_exchange: bool,
    /// What a headers exchange looks for. `None` asks only that the header be there.
    pub headers: BTreeMap<String, Option<String>>,
    /// Whether one of those will do.
    pub matches_any: bool,
}

/// What a purge or a deletion has thrown away.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub messages: u64,
}
