//! A topic's settings in Kafka's words. One whose promise we would break is refused.

use kerolox_broker::{Compaction, Labels, Topic, TopicRetention, TopicSettings};
use kerolox_messaging::{MAX_MESSAGE_BYTES, Messaging, attributes};

use crate::Settings;

const POLICY: &str = "cleanup.policy";
/// These two are also RocketMQ's attributes, so they are kept in the settings alone.
const AGE: &str = "retention.ms";
const BYTES: &str = "retention.bytes";
const MAX_BYTES: &str = "max.message.bytes";
const TIMESTAMPS: &str = "message.timestamp.type";
const LAG: &str = "min.compaction.lag.ms";
const TOMBSTONES: &str = "delete.retention.ms";
const RATIO: &str = "min.cleanable.dirty.ratio";
const SEGMENT: &str = "segment.ms";
const IN_SYNC: &str = "min.insync.replicas";
const COMPRESSION: &str = "compression.type";
/// They tune Kafka's own files and replication, and promise a client nothing.
const HARMLESS: &str = "segment.bytes segment.index.bytes segment.jitter.ms index.interval.bytes file.delete.delay.ms \
    preallocate unclean.leader.election.enable leader.replication.throttled.replicas \
    follower.replication.throttled.replicas compression.gzip.level compression.lz4.level compression.zstd.level";
const NO_LIMIT: i64 = i64::MAX;
const MAX_VALUE_BYTES: usize = 256;
const TOMBSTONE_MS: u64 = 24 * 3_600_000;
/// Kafka leaves its newest segment alone, so that consumers who keep up see every value. This stands for that.
const SEGMENT_MS: u64 = 3_600_000;

/// Those that the topic has of its own.
pub fn own(topic: &Topic) -> Labels {
    let shared = attributes::show(&topic.settings)
        .into_iter()
        .filter(|(name, _)| [AGE, BYTES].contains(name));
    topic
        .labels
        .clone()
        .into_iter()
        .chain(shared.map(|(name, value)| (name.to_owned(), value)))
        .collect()
}

pub fn defaults(messaging: &Messaging, front: &Settings) -> Labels {
    let age_ms = messaging.in_force(kerolox_broker::Setting::AgeMs);
    let all = [
        (POLICY, "delete".to_owned()),
        (AGE, (age_ms as i64).max(-1).to_string()),
        (BYTES, "-1".to_owned()),
        (MAX_BYTES, messaging.settings.max_message_bytes.to_string()),
        (TIMESTAMPS, "CreateTime".to_owned()),
        (LAG, "0".to_owned()),
        (TOMBSTONES, TOMBSTONE_MS.to_string()),
        (RATIO, "0.5".to_owned()),
        (SEGMENT, SEGMENT_MS.to_string()),
        (IN_SYNC, front.least_copies.to_string()),
        (COMPRESSION, "producer".to_owned()),
    ];
    all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// `wanted` replaces all that the topic had of its own.
pub fn apply(
    old: TopicSettings,
    mut wanted: Labels,
    front: &Settings,
) -> Result<(TopicSettings, Labels), String> {
    let retention = TopicRetention {
        has_dead_letters: old.retention.has_dead_letters,
        ..TopicRetention::default()
    };
    let mut settings =
        TopicSettings { retention, max_bundle_bytes: None, dates_bundles: false, ..old };
    let mut compaction = Compaction { lag_ms: 0, tombstone_ms: TOMBSTONE_MS, new_percent: 50 };
    let (mut compacts, mut segment_ms) = (false, SEGMENT_MS);
    for (name, value) in &wanted {
        if name.len().max(value.len()) > MAX_VALUE_BYTES {
            return Err(format!(
                "a setting's name and value have at most {MAX_VALUE_BYTES} bytes each"
            ));
        }
        let refuse = |reason: &str| format!("{name} cannot be {value:?}: {reason}");
        let number = |least: i64| {
            value
                .trim()
                .parse()
                .ok()
                .filter(|&it: &i64| it >= least)
                .ok_or_else(|| refuse(&format!("it is a whole number from {least}")))
        };
        match (name.as_str(), value.trim()) {
            (POLICY, list) => {
                let policies = Vec::from_iter(list.split(',').map(str::trim));
                if !policies.iter().all(|it| ["delete", "compact"].contains(it)) {
                    return Err(refuse("it is delete, compact or both"));
                }
                (compacts, settings.retention.never_expires) =
                    (policies.contains(&"compact"), !policies.contains(&"delete"));
            }
            (AGE, _) => {
                settings.retention.age_ms =
                    Some(u64::try_from(number(-1)?).unwrap_or(TopicRetention::FOR_EVER_MS))
            }
            (BYTES, _) => settings.retention.bytes = u64::try_from(number(-1)?).ok(),
            (MAX_BYTES, _) if number(0)? > MAX_MESSAGE_BYTES as i64 => {
                return Err(refuse("a batch has at most 15 MiB"));
            }
            (MAX_BYTES, _) => settings.max_bundle_bytes = Some(number(0)? as u32),
            (TIMESTAMPS, kind @ ("CreateTime" | "LogAppendTime")) => {
                settings.dates_bundles = kind != "CreateTime"
            }
            (TIMESTAMPS, _) => return Err(refuse("it is CreateTime or LogAppendTime")),
            (LAG, _) => compaction.lag_ms = number(0)? as u64,
            (TOMBSTONES, _) => compaction.tombstone_ms = number(0)? as u64,
            (SEGMENT, _) => segment_ms = segment_ms.min(number(1)? as u64),
            (RATIO, ratio) => {
                let ratio = ratio.parse::<f64>().ok().filter(|it| (0.0..=1.0).contains(it));
                compaction.new_percent =
                    (ratio.ok_or_else(|| refuse("it is from 0 to 1"))? * 100.0) as u8;
            }
            (IN_SYNC, _) if number(1)? as u64 <= front.least_copies => {}
            (IN_SYNC, _) => return Err(refuse("that is more than the broker's minInSyncReplicas")),
            (COMPRESSION, "producer") | ("remote.storage.enable", "false") => {}
            (COMPRESSION, _) => {
                return Err(refuse(
                    "batches are stored as they are sent, so set it on the producer",
                ));
            }
            ("flush.messages" | "flush.ms", _) if number(0)? == NO_LIMIT || front.is_durable => {}
            ("flush.messages" | "flush.ms", _) => {
                return Err(refuse("flushing is the broker's flushDiskType"));
            }
            (
                "max.compaction.lag.ms"
                | "message.timestamp.before.max.ms"
                | "message.timestamp.after.max.ms",
                _,
            ) => (number(0)? == NO_LIMIT)
                .then_some(())
                .ok_or_else(|| refuse("Kerolox would not keep to that limit"))?,
            (name, _) if HARMLESS.split(' ').any(|it| it == name) => {}
            _ => return Err(refuse("Kerolox does not have that setting")),
        }
    }
    settings.retention.compaction =
        compacts.then_some(Compaction { lag_ms: compaction.lag_ms.max(segment_ms), ..compaction });
    wanted.retain(|name, _| ![AGE, BYTES].contains(&name.as_str()));
    Ok((settings, wanted))
}
