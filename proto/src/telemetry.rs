//! What a client and the broker tell each other of themselves.

use crate::{Endpoints, FilterExpression, Message, Resource, Status, Time};

/// Besides its status, each has one command.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TelemetryCommand {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, optional, tag = "2")]
    pub settings: Option<Settings>,
    #[prost(message, optional, tag = "5")]
    pub recover_orphaned_transaction: Option<RecoverOrphanedTransaction>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct RecoverOrphanedTransaction {
    #[prost(message, optional, tag = "1")]
    pub message: Option<Message>,
    #[prost(string, tag = "2")]
    pub transaction_id: String,
}

/// It has `publishing` or `subscription`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Settings {
    #[prost(int32, optional, tag = "1")]
    pub client_type: Option<i32>,
    #[prost(message, optional, tag = "2")]
    pub access_point: Option<Endpoints>,
    #[prost(message, optional, tag = "3")]
    pub backoff_policy: Option<RetryPolicy>,
    #[prost(message, optional, tag = "4")]
    pub request_timeout: Option<Time>,
    #[prost(message, optional, tag = "5")]
    pub publishing: Option<Publishing>,
    #[prost(message, optional, tag = "6")]
    pub subscription: Option<Subscription>,
    #[prost(message, optional, tag = "7")]
    pub user_agent: Option<UserAgent>,
    #[prost(message, optional, tag = "8")]
    pub metric: Option<Metric>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Publishing {
    #[prost(message, repeated, tag = "1")]
    pub topics: Vec<Resource>,
    #[prost(int32, tag = "2")]
    pub max_body_size: i32,
    #[prost(bool, tag = "3")]
    pub validate_message_type: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Subscription {
    #[prost(message, optional, tag = "1")]
    pub group: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    pub subscriptions: Vec<SubscriptionEntry>,
    #[prost(bool, optional, tag = "3")]
    pub fifo: Option<bool>,
    #[prost(int32, optional, tag = "4")]
    pub receive_batch_size: Option<i32>,
    #[prost(message, optional, tag = "5")]
    pub long_polling_timeout: Option<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SubscriptionEntry {
    #[prost(message, optional, tag = "1")]
    pub topic: Option<Resource>,
    #[prost(message, optional, tag = "2")]
    pub expression: Option<FilterExpression>,
}

/// It has one kind of backoff.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RetryPolicy {
    #[prost(int32, tag = "1")]
    pub max_attempts: i32,
    #[prost(message, optional, tag = "2")]
    pub exponential: Option<ExponentialBackoff>,
    #[prost(message, optional, tag = "3")]
    pub customized: Option<CustomizedBackoff>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ExponentialBackoff {
    #[prost(message, optional, tag = "1")]
    pub initial: Option<Time>,
    #[prost(message, optional, tag = "2")]
    pub max: Option<Time>,
    #[prost(float, tag = "3")]
    pub multiplier: f32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct CustomizedBackoff {
    #[prost(message, repeated, tag = "1")]
    pub next: Vec<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct UserAgent {
    #[prost(int32, tag = "1")]
    pub language: i32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Metric {
    #[prost(bool, tag = "1")]
    pub on: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct HeartbeatRequest {
    #[prost(message, optional, tag = "1")]
    pub group: Option<Resource>,
    #[prost(int32, tag = "2")]
    pub client_type: i32,
}

pub mod client_type {
    pub const PRODUCER: i32 = 1;
    pub const PUSH_CONSUMER: i32 = 2;
    pub const SIMPLE_CONSUMER: i32 = 3;
}
