//! Counting during a run, and the figures at its end.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use kerolox_wire::Frame;
use serde::Serialize;

const LONGEST_LATENCY_NS: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// Acknowledged or read. A refused request counts in no figure but `refusals`.
    pub messages: u64,
    pub body_bytes: u64,
    /// From the start of the run to its last message.
    pub seconds: f64,
    pub messages_per_second: f64,
    pub latency: Latency,
    /// By response code.
    pub refusals: BTreeMap<i32, Refusal>,
}

impl Report {
    pub fn refused(&self) -> u64 {
        count(&self.refusals)
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Latency {
    pub p50_us: f64,
    pub p90_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub max_us: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Refusal {
    pub count: u64,
    pub first_remark: String,
}

fn count(refusals: &BTreeMap<i32, Refusal>) -> u64 {
    refusals.values().map(|refusal| refusal.count).sum()
}

pub(crate) struct Tally {
    messages: u64,
    body_bytes: u64,
    last_message_at: u64,
    latencies: Histogram<u64>,
    refusals: BTreeMap<i32, Refusal>,
}

impl Tally {
    pub fn new() -> Self {
        let latencies = Histogram::new_with_max(LONGEST_LATENCY_NS, SIGNIFICANT_DIGITS);
        Self {
            messages: 0,
            body_bytes: 0,
            last_message_at: 0,
            latencies: latencies.expect("the bounds are constants"),
            refusals: BTreeMap::new(),
        }
    }

    pub fn add_message(&mut self, body_bytes: usize, now: u64) {
        self.messages += 1;
        self.body_bytes += body_bytes as u64;
        self.last_message_at = now;
    }

    pub fn add_latency(&mut self, started: u64, now: u64) {
        self.latencies.saturating_record(now.saturating_sub(started));
    }

    pub fn add_refusal(&mut self, reply: &Frame) {
        let first = || Refusal { count: 0, first_remark: reply.remark_text() };
        self.refusals.entry(reply.head.code).or_insert_with(first).count += 1;
    }

    pub fn progress(&self) -> (u64, u64) {
        (self.messages, count(&self.refusals))
    }

    pub fn report(self) -> Report {
        let seconds = self.last_message_at as f64 / 1e9;
        let us_at = |quantile| self.latencies.value_at_quantile(quantile) as f64 / 1e3;
        Report {
            messages: self.messages,
            body_bytes: self.body_bytes,
            seconds,
            messages_per_second: if seconds > 0.0 { self.messages as f64 / seconds } else { 0.0 },
            latency: Latency {
                p50_us: us_at(0.5),
                p90_us: us_at(0.9),
                p99_us: us_at(0.99),
                p999_us: us_at(0.999),
                max_us: us_at(1.0),
            },
            refusals: self.refusals,
        }
    }
}
