//! JSON bodies. Unknown keys are ignored, and absent ones take Apache's defaults.

mod access;
mod group;
mod heartbeat;
mod registration;
mod route;
mod scalar;
mod sharing;
mod statistics;

pub use access::{Acl, Policy, PolicyEntry, UserInfo};
pub use group::{
    ConsumerList, ExponentialRetries, GroupConfig, ListedRetries, LockReply, LockRequest,
    MessageQueue, RetryKind, RetryPolicy,
};
pub use heartbeat::{ClientConfig, Consumer, Heartbeat, Producer, Subscription};
pub use registration::{DataVersion, Registration, TopicConfig, TopicTable};
pub use route::{BrokerData, ClusterInfo, GRPC_SERVICE, IdStyle, QueueData, Route, TopicList};

pub use sharing::{
    Assignment, AssignmentRequest, Assignments, BatchAck, BatchAcks, RequestMode, SetMode,
};
pub use statistics::{Progress, QueueStatistics, offset_table};

use crate::{MAX_JSON_DEPTH, nesting};

/// Bits of a topic's `perm`.
pub mod permission {
    /// New topics may be created as copies of this one.
    pub const INHERIT: u32 = 1;
    pub const WRITE: u32 = 2;
    pub const READ: u32 = 4;
}

pub fn encode(body: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("bodies hold only strings, numbers and string-keyed maps")
}

pub fn decode<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, serde_json::Error> {
    if nesting::is_too_deep(body, 0) {
        let problem = format_args!("nesting deeper than {MAX_JSON_DEPTH} levels");
        return Err(serde::de::Error::custom(problem));
    }
    serde_json::from_slice(body)
}

/// Go writes an empty slice, and C++ an empty array, as null.
fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}
