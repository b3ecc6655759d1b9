//! The broker's figures, under the names that Apache's tools read, and Kerolox's own operations.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use kerolox_broker::{Error, Place};
use kerolox_runtime::Now;
use kerolox_wire::code::response;
use kerolox_wire::operation::{Role, Sample};
use kerolox_wire::{Frame, VERSION, body};
use serde_json::json;

use crate::json;
use crate::session::Session;
use kerolox_messaging::Refused;

/// Tools fail without these, which measure thread pools, a lock and a timer wheel that Kerolox does not have.
const ALWAYS_ZERO: [&str; 9] = [
    "sendThreadPoolQueueSize",
    "sendThreadPoolQueueHeadWaitTimeMills",
    "pullThreadPoolQueueSize",
    "pullThreadPoolQueueHeadWaitTimeMills",
    "pageCacheLockTimeMills",
    "timerReadBehind",
    "timerOffsetBehind",
    "timerEnqueueTps",
    "timerDequeueTps",
];
const WINDOWS: [(&str, u64); 3] = [("statsMinute", 60), ("statsHour", 3_600), ("statsDay", 86_400)];

impl Session {
    pub async fn operate(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let answer = self.front.operator.perform(&self.caller(), json::decode(frame)?).await?;
        self.succeed_with(frame.head, &body::encode(&answer))
    }

    pub async fn runtime_info(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let status = self.front.operator.status().await?;
        let (history, traffic) = (self.front.operator.desk.history(), &status.traffic);
        let rates = |rate: fn(&Sample) -> f64| {
            [10, 60, 600].map(|seconds| format!("{:.2}", history.mean(seconds, rate))).join(" ")
        };
        let used = 1.0 - status.disk.free_bytes as f64 / status.disk.total_bytes.max(1) as f64;
        let [yesterday, today] = &history.mornings;
        let counts = [
            ("brokerVersion", VERSION as u64),
            ("bootTimestamp", status.started_ms),
            ("putMessageTimesTotal", traffic.messages_in),
            ("putMessageSizeTotal", traffic.bytes_in),
            ("putMessageFailedTimes", traffic.failed_sends),
            ("putMessageAverageSize", traffic.bytes_in / traffic.messages_in.max(1)),
            ("msgPutTotalYesterdayMorning", yesterday.messages_in),
            ("msgPutTotalTodayMorning", today.messages_in),
            ("msgPutTotalTodayNow", traffic.messages_in),
            ("msgGetTotalYesterdayMorning", yesterday.messages_out),
            ("msgGetTotalTodayMorning", today.messages_out),
            ("msgGetTotalTodayNow", traffic.messages_out),
            ("timerCongestNum", status.pending_timers),
        ];
        let counts = counts.into_iter().chain(ALWAYS_ZERO.map(|key| (key, 0)));
        let mut table = BTreeMap::from_iter(counts.map(|(key, count)| (key, count.to_string())));
        table.extend([
            ("brokerVersionDesc", format!("Kerolox_{}", status.version)),
            ("brokerActive", (status.role != Role::Slave).to_string()),
            ("commitLogDiskRatio", format!("{used:.4}")),
            ("consumeQueueDiskRatio", format!("{used:.4}")),
            ("putTps", rates(|it| it.messages_in)),
        ]);
        // Java 4 and 5 spell the last differently.
        table.extend(
            ["getTotalTps", "getTransferedTps", "getTransferredTps"]
                .map(|key| (key, rates(|it| it.messages_out))),
        );
        self.succeed_with(frame.head, &body::encode(&json!({ "table": table })))
    }

    /// How many messages a topic has taken in the last minute, hour and day, or how many of those a group has read.
    pub async fn window_statistics(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (broker, key) = (&self.messaging.broker, frame.fields.text("statsKey")?);
        let (topic, group) = match (frame.fields.text("statsName")?, key.split_once('@')) {
            ("TOPIC_PUT_NUMS", _) => (key, None),
            ("GROUP_GET_NUMS", Some((topic, name))) => (
                topic,
                Some(broker.catalog().group_id(name).ok_or_else(|| Refused::no_group(name))?),
            ),
            _ => return Err(Refused::new(response::SYSTEM_ERROR, "there are no such statistics")),
        };
        let (topic, mut windows) = (self.messaging.topic(topic)?, BTreeMap::new());
        for (name, seconds) in WINDOWS {
            let count = async |&place: &Place| {
                let first =
                    broker.offset_at_time(place, Now::read().wall_ms - seconds * 1_000).await?;
                let end = match group {
                    Some(_) => broker.group_offset(place, group, false).await?.unwrap_or(0),
                    None => broker.offsets(place).await?.end,
                };
                Ok::<_, Error>(end.saturating_sub(first))
            };
            let sum: u64 = try_join_all(topic.places.iter().map(count)).await?.iter().sum();
            windows.insert(name, json!({ "sum": sum, "tps": sum as f64 / seconds as f64 }));
        }
        self.succeed_with(frame.head, &body::encode(&windows))
    }
}
