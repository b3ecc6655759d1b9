//! A place in a consumer group, held as Java's push consumer holds it: by a heartbeat.

use anyhow::{Context, Result};
use kerolox_wire::code::request;
use kerolox_wire::names::RETRY_PREFIX;
use serde_json::json;

use crate::socket::Socket;
use crate::target::call;
use crate::{Filter, Target};

pub(crate) const SUBSCRIPTION_VERSION: i64 = 1;

/// Lasts until it is dropped, or for the two minutes that a broker trusts one heartbeat.
pub struct Member {
    pub(crate) group: String,
    pub(crate) filter: Filter,
    _connection: Socket,
}

impl Member {
    /// Joins a new group, which subscribes to the target's topic.
    pub fn join(target: &Target, filter: Filter) -> Result<Self> {
        let group = new_group();
        let tags = if filter == Filter::Tag { vec![filter.expression()] } else { Vec::new() };
        let heartbeat = json!({
            "clientID": group,
            "consumerDataSet": [{
                "groupName": group,
                "consumeType": "CONSUME_PASSIVELY",
                "messageModel": "CLUSTERING",
                "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
                "subscriptionDataSet": [{
                    "topic": target.topic,
                    "subString": filter.expression(),
                    "tagsSet": tags,
                    "codeSet": tags.iter().copied().map(java_hash).collect::<Vec<_>>(),
                    "subVersion": SUBSCRIPTION_VERSION,
                    "expressionType": filter.expression_type(),
                }],
            }],
        });
        let (mut connection, mut request) = (target.connect()?, Vec::new());
        let frame = target.request(&mut request, request::HEART_BEAT, 0);
        frame.finish(heartbeat.to_string().as_bytes());
        call(&mut connection, &request, |_| Ok(())).context("cannot join a group")?;
        Ok(Self { group, filter, _connection: connection })
    }

    /// Where the messages that this group sends back arrive.
    pub fn retry_topic(&self, target: &Target) -> Target {
        Target { topic: format!("{RETRY_PREFIX}{}", self.group), queues: 1, ..target.clone() }
    }
}

pub(crate) fn new_group() -> String {
    format!("loadgen-{:016x}", fastrand::u64(..))
}

/// Apache filters by the hashes that the client gives it.
fn java_hash(tag: &str) -> i32 {
    tag.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}
