//! What requests of every kind are made of.

/// A `google.protobuf.Timestamp` or `Duration`, which have the same fields.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Time {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

/// A topic or a group.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Resource {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Status {
    /// From [`code`](crate::code).
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

/// Every response starts with a status, so this is a whole one for any call that fails.
#[derive(Clone, PartialEq, prost::Message)]
pub struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
}

impl Time {
    pub fn from_ms(ms: i64) -> Self {
        Self { seconds: ms.div_euclid(1_000), nanos: ms.rem_euclid(1_000) as i32 * 1_000_000 }
    }

    pub fn ms(self) -> i64 {
        self.seconds.saturating_mul(1_000).saturating_add((self.nanos / 1_000_000).into())
    }
}

impl Resource {
    pub fn named(name: &str) -> Self {
        Self { namespace: String::new(), name: name.to_owned() }
    }
}

impl Status {
    pub fn new(code: i32, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn ok() -> Self {
        Self { code: crate::code::OK, message: String::new() }
    }
}

/// Empty if it was left out.
pub fn name_of(resource: &Option<Resource>) -> &str {
    resource.as_ref().map_or("", |resource| &resource.name)
}
