//! What is counted, and how far each count may move.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The share by which a figure may rise.
pub const USUAL_TOLERANCE: f64 = 0.1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    pub instructions: f64,
    pub allocations: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_calls: Option<f64>,
}

pub struct Comparison {
    name: &'static str,
    measured: f64,
    baseline: f64,
    slack: f64,
}

impl Costs {
    pub fn less(self, other: Self, times: f64) -> Self {
        let less = |own: f64, other: f64| own - other * times;
        Self {
            instructions: less(self.instructions, other.instructions),
            allocations: less(self.allocations, other.allocations),
            system_calls: self.system_calls.map(|it| less(it, other.system_calls.unwrap_or(0.0))),
        }
    }

    pub fn per(self, messages: u32) -> Self {
        let share = |total: f64| (total / f64::from(messages) * 100.0).round() / 100.0;
        Self {
            instructions: share(self.instructions),
            allocations: share(self.allocations),
            system_calls: self.system_calls.map(share),
        }
    }

    /// The slack is less than one more allocation or system call per message in a pipelined load.
    pub fn compare(&self, baseline: &Self, tolerance: f64) -> Vec<Comparison> {
        let figure = |name, measured, baseline: f64, least_slack: f64| Comparison {
            name,
            measured,
            baseline,
            slack: least_slack.max(baseline * tolerance),
        };
        let mut all = vec![
            figure("instructions", self.instructions, baseline.instructions, 0.0),
            figure("allocations", self.allocations, baseline.allocations, 0.5),
        ];
        let calls = self.system_calls.unwrap_or(0.0);
        all.extend(baseline.system_calls.map(|it| figure("system calls", calls, it, 0.25)));
        all
    }
}

impl Comparison {
    /// Falling to a third fails too: either the counting has broken, or the baseline now guards nothing.
    pub fn holds(&self) -> bool {
        (self.baseline / 3.0..=self.baseline + self.slack).contains(&self.measured)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, measured, baseline, .. } = self;
        let verdict = if self.holds() { "ok" } else { "MOVED" };
        write!(out, "{name:<13} {measured:>10.2} a message, baseline {baseline:>10.2}  {verdict}")
    }
}

#[test]
fn one_more_allocation_or_call_per_message_fails_and_so_does_counting_nothing() {
    let baseline = Costs { instructions: 4_000.0, allocations: 0.3, system_calls: Some(0.02) };
    let holds = |instructions, allocations, system_calls| {
        let costs = Costs { instructions, allocations, system_calls: Some(system_calls) };
        Vec::from_iter(costs.compare(&baseline, USUAL_TOLERANCE).iter().map(Comparison::holds))
    };
    assert_eq!(holds(4_200.0, 0.5, 0.05), [true; 3]);
    assert_eq!(holds(4_500.0, 1.3, 1.02), [false; 3]);
    assert_eq!(holds(0.0, 0.0, 0.0), [false; 3]);
}
