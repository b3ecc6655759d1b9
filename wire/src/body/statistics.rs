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
pub fn offset_table(
    rows: &[(MessageQueue, impl Serialize)],
    consumed_per_second: Option<f64>,
) -> String {
    let rows: Vec<_> =
        rows.iter().map(|(queue, row)| format!("{}:{}", json!(queue), json!(row))).collect();
    let rate = consumed_per_second.map(|rate| format!(r#""consumeTps":{rate:.2},"#));
    format!(r#"{{{}"offsetTable":{{{}}}}}"#, rate.unwrap_or_default(), rows.join(","))
}
