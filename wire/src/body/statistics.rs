//! Tables with a row for each queue.

use serde::Serialize;
use serde_json::json;

use super::MessageQueue;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatistics {
    pub min_offset: u64,
    pub max_offset: u64,
    pub last_update_timestamp: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub broker_offset: u64,
    pub consumer_offset: u64,
    pub pull_offset: u64,
    /// When the last message that the group has finished was stored.
    pub last_timestamp: u64,
}

/// The keys are objects, which is not JSON but is what Java reads.
pub fn offset_table(rows: &[(MessageQueue, impl Serialize)]) -> Vec<u8> {
    let rows: Vec<_> =
        rows.iter().map(|(queue, row)| format!("{}:{}", json!(queue), json!(row))).collect();
    format!(r#"{{"offsetTable":{{{}}}}}"#, rows.join(",")).into()
}
