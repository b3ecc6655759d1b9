//! A topic's `attributes`: `+name=value` or `-name`, joined by commas.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kerolox_broker::{Deduplication, TopicRetention, TopicSettings};
use kerolox_wire::FieldError;
use kerolox_wire::names::DEAD_LETTER_PREFIX;

use crate::MAX_DELAY_MS;

const WINDOW: &str = "dedup.window.seconds";
const KEY: &str = "dedup.key";
/// These two are Kafka's, and the third is Apache's, in hours.
const AGE: &str = "retention.ms";
const BYTES: &str = "retention.bytes";
const HOURS: &str = "reserve.time";
const HOUR_MS: u64 = 3_600_000;
const NO_LIMIT: &str = "-1";

/// What a topic of this name starts with.
pub fn new_topic(name: &str, queues: u32) -> TopicSettings {
    let retention = TopicRetention {
        has_dead_letters: name.starts_with(DEAD_LETTER_PREFIX),
        ..TopicRetention::default()
    };
    TopicSettings { retention, ..TopicSettings::with_queues(queues) }
}

pub fn show(settings: &TopicSettings) -> BTreeMap<&'static str, String> {
    let (rule, retention) = (settings.deduplication, settings.retention);
    let age =
        |ms: u64| if ms == TopicRetention::FOR_EVER_MS { NO_LIMIT.into() } else { ms.to_string() };
    let all = [
        (WINDOW, rule.map(|rule| (rule.window_ms / 1_000).to_string())),
        (KEY, rule.filter(|rule| rule.by_key).map(|_| "KEYS".into())),
        (AGE, retention.age_ms.map(age)),
        (BYTES, retention.bytes.map(|bytes| bytes.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Attributes that mean nothing here are ignored, unless they look like a mistyped one of ours.
pub fn apply(old: TopicSettings, attributes: &str) -> Result<TopicSettings, FieldError> {
    let (rule, mut retention) = (old.deduplication, old.retention);
    let (mut window_ms, mut by_key) =
        (rule.map(|rule| rule.window_ms), rule.is_some_and(|rule| rule.by_key));
    for attribute in attributes.split(',').map(str::trim) {
        let (name, value) = attribute.split_once('=').unwrap_or((attribute, ""));
        let (removes, value) = (name.starts_with('-'), value.trim());
        let number = |name, range: RangeInclusive<u64>| {
            value
                .parse()
                .ok()
                .filter(|number| range.contains(number))
                .ok_or(FieldError::Invalid(name))
        };
        match (removes, name.trim_start_matches(['+', '-']).trim(), value) {
            (true, WINDOW, _) => window_ms = None,
            (false, WINDOW, _) => {
                window_ms = Some(number(WINDOW, 1..=MAX_DELAY_MS / 1_000)? * 1_000)
            }
            (true, KEY, _) | (false, KEY, "UNIQ_KEY") => by_key = false,
            (false, KEY, "KEYS") => by_key = true,
            (true, AGE | HOURS, _) | (false, HOURS, NO_LIMIT) => retention.age_ms = None,
            (false, AGE, NO_LIMIT) => retention.age_ms = Some(TopicRetention::FOR_EVER_MS),
            (false, AGE, _) => retention.age_ms = Some(number(AGE, 1_000..=i64::MAX as u64)?),
            (false, HOURS, _) => {
                retention.age_ms = Some(number(HOURS, 1..=i64::MAX as u64)?.saturating_mul(HOUR_MS))
            }
            (true, BYTES, _) | (false, BYTES, NO_LIMIT) => retention.bytes = None,
            (false, BYTES, _) => retention.bytes = Some(number(BYTES, 1..=i64::MAX as u64)?),
            (_, name, _) if name.starts_with("dedup") || name.starts_with("retention") => {
                return Err(FieldError::Invalid("attributes"));
            }
            _ => {}
        }
    }
    if window_ms.is_none() && by_key && rule.is_none() {
        return Err(FieldError::Missing(WINDOW));
    }
    let deduplication = window_ms.map(|window_ms| Deduplication { window_ms, by_key });
    Ok(TopicSettings { deduplication, retention, ..old })
}
