//! How old each part of a log is, by the log's own clock. No date is involved, so a clock that is
//! wrong can expire nothing.

use rkyv::{Archive, Deserialize, Serialize};

/// Blocks that are closer in time than this share a mark.
const GRAIN_MS: u64 = 250;
/// Older marks are further apart: a message expires late by at most this part of its age.
const PRECISION: u64 = 32;

/// Times, each with the position before which everything was stored by then. Both ascend.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Ages(Vec<(u64, u64)>);

impl Ages {
    pub fn handle_stored(&mut self, uptime_ms: u64, end: u64) {
        self.0.pop_if(|&mut (last_ms, _)| last_ms / GRAIN_MS == uptime_ms / GRAIN_MS);
        self.0.push((uptime_ms, end));
        if self.0.len() == self.0.capacity() {
            self.thin(uptime_ms);
        }
    }

    /// Everything before this position is at least so old.
    pub fn older_than(&self, age_ms: u64, uptime_ms: u64) -> u64 {
        let old =
            self.0.partition_point(|&(time_ms, _)| time_ms.saturating_add(age_ms) <= uptime_ms);
        old.checked_sub(1).map_or(0, |last| self.0[last].1)
    }

    /// The first message at or after the position is at least this old.
    pub fn age_ms(&self, position: u64, uptime_ms: u64) -> u64 {
        let mark = self.0.get(self.0.partition_point(|&(_, end)| end <= position));
        mark.map_or(0, |&(time_ms, _)| uptime_ms.saturating_sub(time_ms))
    }

    /// Gives a mark's messages to the next one, wherever that delays them little enough.
    fn thin(&mut self, uptime_ms: u64) {
        let mut kept: Vec<(u64, u64)> = Vec::with_capacity(self.0.len() + 16);
        for &(time_ms, end) in &self.0 {
            if let [.., (since_ms, _), _] = kept[..]
                && time_ms.saturating_sub(since_ms) <= uptime_ms.saturating_sub(time_ms) / PRECISION
            {
                kept.pop();
            }
            kept.push((time_ms, end));
        }
        kept.shrink_to(kept.len() + kept.len() / 8 + 16);
        self.0 = kept;
    }
}

#[test]
fn a_year_takes_few_marks_and_expires_nothing_early_or_very_late() {
    const YEAR_MS: u64 = 365 * 86_400_000;
    let mut ages = Ages::default();
    // Each block ends at the position that is its time.
    let times = (0..YEAR_MS - 3_600_000)
        .step_by(600_000)
        .chain((YEAR_MS - 3_600_000..=YEAR_MS).step_by(100));
    times.for_each(|time_ms| ages.handle_stored(time_ms, time_ms));
    assert!(ages.0.len() < 1_200);
    for age_ms in [1_000, 60_000, 3_000_000, 72 * 3_600_000, YEAR_MS / 2] {
        let late_ms = YEAR_MS - age_ms - ages.older_than(age_ms, YEAR_MS);
        assert!(late_ms <= GRAIN_MS + age_ms / PRECISION, "{late_ms} after {age_ms}");
    }
}
