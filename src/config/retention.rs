//! How long messages are kept, and what happens as the disk fills.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use kerolox_broker::{DiskPolicy, RetentionPolicy};
use kerolox_messaging::durations::{self, show_age};

use super::entries::Entries;

const HOUR_MS: u64 = 3_600_000;

pub struct Retention {
    pub ages: RetentionPolicy,
    /// Empty for every hour.
    hours: Vec<i8>,
    max_used_percent: u64,
    reserve_bytes: Option<u64>,
    deletes_unexpired: bool,
}

impl Retention {
    pub fn take(entries: &mut Entries) -> Result<Self> {
        let age_ms = entries.take("fileReservedTime", durations::age_ms)?.unwrap_or(72 * HOUR_MS);
        let dead_letter_age_ms = entries.take("deadLetterReservedTime", durations::age_ms)?;
        let dead_letter_age_ms =
            dead_letter_age_ms.unwrap_or(age_ms.saturating_mul(2).max(14 * 24 * HOUR_MS));
        Ok(Self {
            ages: RetentionPolicy { age_ms, dead_letter_age_ms },
            hours: entries.take("deleteWhen", hours)?.unwrap_or_default(),
            // Apache takes any number, and brings it into this range.
            max_used_percent: entries
                .number("diskMaxUsedSpaceRatio", 0..=100)?
                .unwrap_or(75)
                .clamp(10, 95),
            reserve_bytes: entries.number("diskReserveBytes", 1 << 20..=1 << 50)?,
            deletes_unexpired: entries.boolean("cleanFileForciblyEnable")?.unwrap_or(false),
        })
    }

    pub fn disk_policy(&self) -> DiskPolicy {
        let Self { reserve_bytes, deletes_unexpired, max_used_percent, .. } = *self;
        let is_deleting_time = (!self.hours.is_empty()).then(|| {
            let (hours, zone) = (self.hours.clone(), TimeZone::system());
            let hour = move |wall_ms: u64| {
                Some(zone.to_datetime(Timestamp::from_millisecond(wall_ms as i64).ok()?).hour())
            };
            Arc::new(move |wall_ms| hour(wall_ms).is_some_and(|hour| hours.contains(&hour)))
                as Arc<_>
        });
        DiskPolicy { reserve_bytes, deletes_unexpired, is_deleting_time, max_used_percent }
    }
}

fn hours(text: &str) -> Result<Vec<i8>, String> {
    let listed = text.split([';', ',']).map(str::trim).filter(|hour| !hour.is_empty());
    let hours: Option<Vec<_>> =
        listed.map(|hour| hour.parse().ok().filter(|hour| (0..24).contains(hour))).collect();
    hours
        .filter(|hours| !hours.is_empty())
        .ok_or_else(|| "expected hours of the day from 00 to 23, such as 04 or 04;16".to_owned())
}

impl fmt::Display for Retention {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "fileReservedTime={}", show_age(self.ages.age_ms))?;
        writeln!(out, "deadLetterReservedTime={}", show_age(self.ages.dead_letter_age_ms))?;
        let hours: Vec<_> = self.hours.iter().map(|hour| format!("{hour:02}")).collect();
        writeln!(out, "deleteWhen={}", hours.join(";"))?;
        writeln!(out, "diskMaxUsedSpaceRatio={}", self.max_used_percent)?;
        self.reserve_bytes
            .iter()
            .try_for_each(|bytes| writeln!(out, "diskReserveBytes={bytes}"))?;
        writeln!(out, "cleanFileForciblyEnable={}", self.deletes_unexpired)
    }
}
