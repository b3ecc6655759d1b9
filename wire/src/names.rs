//! What RocketMQ allows in names, and the names it gives a meaning.

/// The topic whose route a producer borrows for a topic that does not exist yet.
pub const AUTO_CREATE_TOPIC: &str = "TBW102";
/// The group that command-line tools read as. It exists even where groups are not created on use.
pub const TOOLS_GROUP: &str = "TOOLS_CONSUMER";
pub const TRACE_TOPIC: &str = "RMQ_SYS_TRACE_TOPIC";
pub const RETRY_PREFIX: &str = "%RETRY%";
pub const DEAD_LETTER_PREFIX: &str = "%DLQ%";
/// In an outcome that one broker passes on to another, the only topic that the half message may have.
pub const EXPECTED_TOPIC_FIELD: &str = "keroloxTopic";
const REPLY_SUFFIX: &str = "_REPLY_TOPIC";

/// The longest name that a version 1 record holds.
pub const MAX_TOPIC_BYTES: usize = 127;
const MAX_DERIVED_TOPIC_BYTES: usize = 255;
const MAX_CLIENT_ID_BYTES: usize = 1024;
pub const MAX_GROUP_BYTES: usize = MAX_DERIVED_TOPIC_BYTES - RETRY_PREFIX.len();

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a {kind} name is 1 to {limit} letters, digits, %, |, _ or -")]
pub struct InvalidName {
    kind: &'static str,
    limit: usize,
}

pub fn reply_topic(cluster: &str) -> String {
    format!("{cluster}{REPLY_SUFFIX}")
}

/// Whether it is one that a broker of this name and cluster has for its own purposes.
pub fn is_system(topic: &str, cluster: &str, broker: &str) -> bool {
    [cluster, broker, AUTO_CREATE_TOPIC, TRACE_TOPIC].contains(&topic)
        || topic.strip_suffix(REPLY_SUFFIX) == Some(cluster)
}

/// Like [`is_system`], with groups' retry and dead-letter topics.
pub fn is_internal(topic: &str, cluster: &str, broker: &str) -> bool {
    topic.starts_with(RETRY_PREFIX)
        || topic.starts_with(DEAD_LETTER_PREFIX)
        || is_system(topic, cluster, broker)
}

pub fn check_topic(name: &str) -> Result<(), InvalidName> {
    let derived = name.starts_with(RETRY_PREFIX) || name.starts_with(DEAD_LETTER_PREFIX);
    check(name, "topic", if derived { MAX_DERIVED_TOPIC_BYTES } else { MAX_TOPIC_BYTES })
}

pub fn check_client_id(id: &str) -> Result<(), crate::FieldError> {
    (id.len() <= MAX_CLIENT_ID_BYTES).then_some(()).ok_or(crate::FieldError::Invalid("clientID"))
}

pub fn check_group(name: &str) -> Result<(), InvalidName> {
    check(name, "group", MAX_GROUP_BYTES)
}

fn check(name: &str, kind: &'static str, limit: usize) -> Result<(), InvalidName> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"%|_-".contains(&byte);
    let valid = (1..=limit).contains(&name.len()) && name.bytes().all(allowed);
    valid.then_some(()).ok_or(InvalidName { kind, limit })
}
