//! The last quarter of an hour, so that a chart has a past as soon as it is opened.

use std::collections::VecDeque;
use std::rc::Rc;

use kerolox_runtime::{Now, next_tick};
use kerolox_wire::operation::{Core, LATENCY_BOUNDS_US, Sample, Status, Traffic};

use crate::Operator;

const INTERVAL_MS: u64 = 1_000;
const SAMPLES: usize = 900;
const DAY_MS: u64 = 86_400_000;

#[derive(Default)]
pub struct History {
    samples: VecDeque<Sample>,
    /// The counts at the start of yesterday and of today, by UTC.
    pub mornings: [Traffic; 2],
}

impl History {
    pub fn after(&self, time_ms: u64) -> Vec<Sample> {
        self.samples.iter().filter(|sample| sample.time_ms > time_ms).cloned().collect()
    }

    /// Over the last so many seconds, or as many as there have been.
    pub fn mean(&self, seconds: usize, rate: fn(&Sample) -> f64) -> f64 {
        let recent = self.samples.iter().rev().take(seconds);
        let count = recent.len().max(1);
        recent.fold(0.0, |sum, sample| sum + rate(sample)) / count as f64
    }

    fn add(&mut self, (before, after): (&Status, &Status), elapsed_ms: u64) {
        let rate = |count: fn(&Traffic) -> u64| {
            (count(&after.traffic) - count(&before.traffic)) as f64 * 1e3 / elapsed_ms as f64
        };
        let buckets = after.traffic.send_latency.iter().zip(&before.traffic.send_latency);
        let buckets = Vec::from_iter(buckets.map(|(after, before)| after - before));
        let load = |(after, before): (&Core, &Core)| {
            ((after.busy_us - before.busy_us) as f64 / (elapsed_ms * 1_000) as f64).min(1.0)
        };
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            time_ms: after.now_ms,
            messages_in: rate(|it| it.messages_in),
            bytes_in: rate(|it| it.bytes_in),
            messages_out: rate(|it| it.messages_out),
            bytes_out: rate(|it| it.bytes_out),
            send_p50_us: percentile(&buckets, 50),
            send_p99_us: percentile(&buckets, 99),
            core_loads: after.cores.iter().zip(&before.cores).map(load).collect(),
            disk: after.disk,
        });
        if after.now_ms / DAY_MS != before.now_ms / DAY_MS {
            self.mornings = [self.mornings[1].clone(), after.traffic.clone()];
        }
    }
}

/// The last bucket has no bound, and is given that of the one before.
fn percentile(buckets: &[u64], percent: u64) -> Option<u64> {
    let (rank, mut seen) = ((buckets.iter().sum::<u64>() * percent).div_ceil(100), 0);
    let bucket = buckets.iter().position(|count| {
        seen += count;
        seen >= rank.max(1)
    })?;
    Some(LATENCY_BOUNDS_US[bucket.min(LATENCY_BOUNDS_US.len() - 1)])
}

impl Operator {
    /// Until the broker stops.
    pub(crate) async fn keep_sampling(self: Rc<Self>) {
        self.desk.history().mornings = Default::default();
        let mut last: Option<(Status, u64)> = None;
        while let Ok(status) = self.status().await {
            let now_ms = Now::read().steady_ms;
            if let Some((before, then_ms)) = &last {
                self.desk.history().add((before, &status), now_ms - then_ms);
            }
            last = Some((status, now_ms));
            while Now::read().steady_ms < now_ms + INTERVAL_MS && !self.broker.is_stopping() {
                next_tick().await;
            }
        }
    }
}

#[test]
fn a_percentile_is_the_bound_of_its_bucket() {
    assert_eq!([50, 99].map(|percent| percentile(&[98, 0, 2], percent)), [Some(100), Some(300)]);
    assert_eq!(percentile(&[0; 21], 50), None);
    assert_eq!(percentile(&[&[0; 20][..], &[1]].concat(), 50), Some(3_000_000));
}
