//! What the command line and the console ask of a broker, beyond Apache's requests. Each is JSON, both as the
//! body of [`OPERATE`](crate::code::request::OPERATE) and over HTTP.
//!
//! A time is in milliseconds since 1970. Every answer is about one broker.

mod amqp;
mod message;
mod metrics;
mod status;
mod topology;

use serde::{Deserialize, Serialize};

pub use amqp::{
    AmqpListing, AmqpName, AmqpQueue, AmqpQueueRow, Binding, Dropped, Exchange, ExchangeRow,
};
pub use message::{Event, Message, Page, Step, Story};
pub use metrics::{
    AmqpMetrics, ExchangeMetrics, GroupMetrics, Metrics, OTHERS, QueueMetrics, TopicMetrics,
};
pub use status::{Core, Disk, LATENCY_BOUNDS_US, Node, Replica, Role, Sample, Status, Traffic};
pub use topology::{Group, GroupRow, Member, Moved, Obstacle, Queue, QueueLag, Topic, TopicRow};

/// The most rows that one answer has.
pub const MAX_ROWS: usize = 1_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Operation {
    /// Answered with a [`Status`].
    Status,
    /// The [`Sample`]s after a time: one a second, for the last quarter of an hour.
    History { after_ms: u64 },
    /// The [`Node`]s that the name servers know.
    Nodes,
    /// Answered with [`Metrics`].
    Metrics,
    /// A [`Page`] of [`TopicRow`]s, by name.
    Topics(Listing),
    /// Answered with a [`Topic`].
    Topic { topic: String },
    /// A [`Page`] of [`GroupRow`]s, the furthest behind first.
    Groups(Listing),
    /// Answered with a [`Group`].
    Group { group: String },
    /// A topic's newest [`Message`]s.
    Newest { topic: String, limit: usize },
    /// The [`Story`] of each message that has `text` as its id, its offset id or a key. A key needs a topic
    /// on a broker that has many.
    Find { text: String, topic: Option<String> },
    /// Sends to a topic that exists, and is answered with the [`Message`].
    Send { topic: String, body: String, tag: Option<String>, key: Option<String> },
    /// Answered with how each queue has [`Moved`], or would if it is a `rehearsal`.
    Reset { group: String, topic: String, to: Target, rehearsal: bool },
    /// A [`Page`] of the oldest dead letters that have not been re-driven, as [`Message`]s.
    DeadLetters { group: String, limit: usize },
    /// Hands up to `limit` of those to the group again, and is answered with a [`Page`] of their ids whose total
    /// is how many there were.
    Redrive { group: String, limit: usize },
    /// A [`Page`] of the [`Message`]s that are being held, oldest first on each log.
    Pending { kind: Held, topic: Option<String>, limit: usize },
    /// Drops a timed message, and is answered with the [`Message`].
    Cancel { offset_id: String },
    /// Ends a transaction, and is answered with the [`Message`].
    Resolve { offset_id: String, commit: bool },
    /// A [`Page`] of [`AmqpQueueRow`]s.
    Queues(AmqpListing),
    /// Answered with an [`AmqpQueue`].
    Queue(AmqpName),
    /// Drops the messages that are ready, and is answered with how many were [`Dropped`].
    PurgeQueue(AmqpName),
    /// Answered with how many messages were [`Dropped`] with it.
    DeleteQueue(AmqpName),
    /// A [`Page`] of [`ExchangeRow`]s.
    Exchanges(AmqpListing),
    /// Answered with an [`Exchange`].
    Exchange(AmqpName),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    /// Only names that contain this, in either case.
    #[serde(default)]
    pub filter: String,
    /// Whether retry, dead-letter and other topics that the broker makes for itself are listed.
    #[serde(default)]
    pub internal: bool,
    /// Only names after this one, and then by name. Unlike `skip`, that misses none while lags change.
    #[serde(default)]
    pub after: Option<String>,
    #[serde(default)]
    pub skip: usize,
    pub limit: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    Earliest,
    Latest,
    /// The first message stored at or after it.
    Time(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Held {
    Timer,
    Transaction,
}

/// In JSON it is its content alone.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Answer {
    Status(Status),
    History(Vec<Sample>),
    Nodes(Vec<Node>),
    Metrics(Metrics),
    Topics(Page<TopicRow>),
    Topic(Topic),
    Groups(Page<GroupRow>),
    Group(Group),
    Newest(Vec<Message>),
    Stories(Vec<Story>),
    Message(Message),
    Moved(Vec<Moved>),
    Messages(Page<Message>),
    Redriven(Page<String>),
    Queues(Page<AmqpQueueRow>),
    Queue(AmqpQueue),
    Dropped(Dropped),
    Exchanges(Page<ExchangeRow>),
    Exchange(Exchange),
}
