//! The headers of a pull and of its reply.

use crate::{FieldError, Fields, FrameWriter};

const COMMIT_FLAG: i32 = 1;
const SUSPEND_FLAG: i32 = 2;
const EXPRESSION_FLAG: i32 = 4;

/// The expression type of a tag filter, and the default.
pub const TAG_EXPRESSION: &str = "TAG";
pub const SQL_EXPRESSION: &str = "SQL92";
/// A field of Kerolox's own. With it, a pull may get more messages than the 32 that Apache's broker gives.
pub const WANTS_MORE_FIELD: &str = "keroloxWantsMore";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PullRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue_id: u32,
    pub offset: i64,
    pub max_messages: u32,
    pub max_bytes: Option<u32>,
    /// The group's progress on this queue, to be stored on arrival.
    pub commit_offset: Option<u64>,
    /// How long the broker may hold the pull while there is nothing to return.
    pub wait_ms: u64,
    /// Without one, the subscription in the group's heartbeats applies.
    pub expression: Option<&'a str>,
    pub expression_type: &'a str,
    pub subscription_version: i64,
}

impl<'a> PullRequest<'a> {
    pub fn parse(fields: Fields<'a>) -> Result<Self, FieldError> {
        let flags: i32 = fields.value("sysFlag")?;
        let flagged = |flag: i32, key| -> Result<Option<u64>, FieldError> {
            let value = fields.optional_value::<i64>(key)?.filter(|_| flags & flag != 0);
            Ok(value.and_then(|value| value.try_into().ok()))
        };
        let expression = fields.optional_text("subscription")?.unwrap_or("*");
        Ok(Self {
            group: fields.text("consumerGroup")?,
            topic: fields.text("topic")?,
            queue_id: fields.value("queueId")?,
            offset: fields.value("queueOffset")?,
            max_messages: fields.value("maxMsgNums")?,
            max_bytes: fields.optional_value("maxMsgBytes")?,
            commit_offset: flagged(COMMIT_FLAG, "commitOffset")?,
            wait_ms: flagged(SUSPEND_FLAG, "suspendTimeoutMillis")?.unwrap_or(0),
            expression: (flags & EXPRESSION_FLAG != 0).then_some(expression),
            expression_type: fields.optional_text("expressionType")?.unwrap_or(TAG_EXPRESSION),
            subscription_version: fields.optional_value("subVersion")?.unwrap_or(0),
        })
    }

    pub fn write<'out>(&self, frame: FrameWriter<'out>) -> FrameWriter<'out> {
        let flag = |flag: i32, set: bool| if set { flag } else { 0 };
        let flags = flag(COMMIT_FLAG, self.commit_offset.is_some())
            | flag(SUSPEND_FLAG, self.wait_ms > 0)
            | flag(EXPRESSION_FLAG, self.expression.is_some());
        frame
            .text("consumerGroup", self.group)
            .text("topic", self.topic)
            .number("queueId", self.queue_id)
            .number("queueOffset", self.offset)
            .number("maxMsgNums", self.max_messages)
            .number("maxMsgBytes", self.max_bytes.unwrap_or(i32::MAX as u32))
            .number("sysFlag", flags)
            .number("commitOffset", self.commit_offset.unwrap_or(0))
            .number("suspendTimeoutMillis", self.wait_ms)
            .text("subscription", self.expression.unwrap_or_default())
            .number("subVersion", self.subscription_version)
            .text("expressionType", self.expression_type)
    }
}

/// The fields of every answer to a pull, whether or not it found anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PullReply {
    pub next_offset: u64,
    pub min_offset: u64,
    pub max_offset: u64,
    /// The id of the replica to pull from next, which is 0 for the master.
    pub next_broker: u64,
}

impl PullReply {
    pub fn parse(fields: Fields) -> Result<Self, FieldError> {
        Ok(Self {
            next_offset: fields.value("nextBeginOffset")?,
            min_offset: fields.value("minOffset")?,
            max_offset: fields.value("maxOffset")?,
            next_broker: fields.optional_value("suggestWhichBrokerId")?.unwrap_or(0),
        })
    }

    pub fn write<'out>(&self, frame: FrameWriter<'out>) -> FrameWriter<'out> {
        frame
            .number("nextBeginOffset", self.next_offset)
            .number("minOffset", self.min_offset)
            .number("maxOffset", self.max_offset)
            .number("suggestWhichBrokerId", self.next_broker)
    }
}

/// The tags in an expression such as `paid || shipped`. None at all means every message.
pub fn tags(expression: &str) -> impl Iterator<Item = &str> {
    let listed = if expression.trim_ascii() == "*" { "" } else { expression };
    // Java's trim, which the client applies before it checks the tag again.
    listed.split("||").map(|tag| tag.trim_matches(|c| c <= ' ')).filter(|tag| !tag.is_empty())
}
