//! Queues that the broker assigns, and POP's acknowledgements.

use serde::{Deserialize, Serialize};

use super::MessageQueue;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RequestMode {
    #[default]
    Pull,
    Pop,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetMode {
    pub topic: String,
    pub consumer_group: String,
    #[serde(default)]
    pub mode: RequestMode,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AssignmentRequest {
    pub topic: String,
    pub consumer_group: String,
    pub client_id: String,
    pub strategy_name: String,
    pub message_model: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignments {
    pub message_queue_assignments: Vec<Assignment>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub message_queue: MessageQueue,
    pub mode: RequestMode,
}

#[derive(Debug, Deserialize)]
pub struct BatchAcks {
    pub acks: Vec<BatchAck>,
}

#[derive(Debug, Deserialize)]
pub struct BatchAck {
    #[serde(rename = "c", alias = "consumerGroup")]
    pub group: String,
    #[serde(rename = "t", alias = "topic")]
    pub topic: String,
    #[serde(rename = "q", alias = "queueId")]
    pub queue_id: u32,
    #[serde(rename = "so", alias = "startOffset")]
    pub start_offset: u64,
    /// Base64. Bit n, counting from the low end of the first byte, is for the start offset plus n.
    #[serde(rename = "b", alias = "bitSet")]
    pub bits: String,
}
