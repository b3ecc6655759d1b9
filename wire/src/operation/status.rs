//! How a broker is doing.

use serde::{Deserialize, Serialize};

/// The upper bounds of the buckets of [`Traffic::send_latency`], which has one more for the rest.
pub const LATENCY_BOUNDS_US: [u64; 20] = [
    100, 200, 300, 500, 700, 1_000, 1_500, 2_000, 3_000, 5_000, 7_000, 10_000, 15_000, 25_000,
    50_000, 100_000, 250_000, 500_000, 1_000_000, 3_000_000,
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub cluster: String,
    pub broker: String,
    pub version: String,
    pub role: Role,
    /// Why it cannot do its job, and what to do about that. Empty while all is well.
    pub problems: Vec<String>,
    /// When it took its role. Counts start from there.
    pub started_ms: u64,
    pub now_ms: u64,
    pub topics: u64,
    pub groups: u64,
    pub pending_timers: u64,
    pub pending_transactions: u64,
    pub traffic: Traffic,
    pub cores: Vec<Core>,
    pub disk: Disk,
    /// On a master, its slaves.
    pub replicas: Vec<Replica>,
    /// On a slave that is following one, the master's address.
    pub master: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    AsyncMaster,
    SyncMaster,
    Slave,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    pub messages_in: u64,
    pub bytes_in: u64,
    pub messages_out: u64,
    pub bytes_out: u64,
    /// Sends that the store did not take.
    pub failed_sends: u64,
    /// Requests that access control refused.
    pub denied_requests: u64,
    /// How many sends took up to each of [`LATENCY_BOUNDS_US`] and longer than the one before.
    pub send_latency: Vec<u64>,
    pub send_latency_sum_us: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Core {
    /// The CPU time that its thread has used.
    pub busy_us: u64,
    pub connections: u64,
}

/// The store's file system.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    pub broker_id: u64,
    pub is_connected: bool,
    pub is_in_sync: bool,
    pub behind_bytes: u64,
}

/// Rates are for each second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub time_ms: u64,
    pub messages_in: f64,
    pub bytes_in: f64,
    pub messages_out: f64,
    pub bytes_out: f64,
    /// The bounds of their buckets, or `None` if nothing was sent.
    pub send_p50_us: Option<u64>,
    pub send_p99_us: Option<u64>,
    /// From 0 to 1.
    pub core_loads: Vec<f64>,
    pub disk: Disk,
}

/// A process that is registered with the name servers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub cluster: String,
    pub broker: String,
    /// 0 for a master.
    pub broker_id: u64,
    pub address: String,
}
