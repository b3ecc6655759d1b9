//! Counts of what has passed through, since the store was opened.

use std::ops::AddAssign;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.bytes += other.bytes;
    }
}

/// How long a core's sends took, from joining a batch to being answered. Each counts as the first of its batch.
#[derive(Clone)]
pub struct Latencies {
    pub histogram_us: hdrhistogram::Histogram<u64>,
    pub sum_us: u64,
    pub failures: u64,
}

impl Default for Latencies {
    fn default() -> Self {
        let histogram_us = hdrhistogram::Histogram::new_with_max(60_000_000, 2);
        Self { histogram_us: histogram_us.expect("the bounds are valid"), sum_us: 0, failures: 0 }
    }
}

impl Latencies {
    pub(crate) fn record(&mut self, took_us: u64, sends: u64, has_failed: bool) {
        self.histogram_us.saturating_record_n(took_us, sends);
        self.sum_us += took_us * sends;
        self.failures += if has_failed { sends } else { 0 };
    }
}
