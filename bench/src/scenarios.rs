//! What is measured, and what Kerolox should reach.

use anyhow::Result;
use kerolox_loadgen::{Filter, Kind};

use crate::brokers::{Flush, Product, Setup, Shape};
use crate::trial::{Figure, Trial};
use crate::{features, measure};

pub struct Scenario {
    pub name: &'static str,
    /// Kerolox, then the peer that it is compared with, if any.
    pub setups: &'static [Setup],
    /// Needs a broker that has done nothing yet, even if that means a cold JVM.
    pub from_start_up: bool,
    pub rows: &'static [Row],
    /// Returns a figure for each row.
    pub measure: fn(&Trial) -> Result<Vec<Figure>>,
}

pub struct Row {
    pub label: &'static str,
    pub unit: Unit,
    pub goal: Goal,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    /// The only one of which more is better.
    MessagesPerSecond,
    Cost(&'static str),
    /// One figure over another.
    Ratio,
}

#[derive(Debug, Clone, Copy)]
pub enum Goal {
    TimesBetter(f64),
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub const fn scenario(
    (name, setups): (&'static str, &'static [Setup]),
    rows: &'static [Row],
    measure: fn(&Trial) -> Result<Vec<Figure>>,
) -> Scenario {
    Scenario { name, setups, from_start_up: false, rows, measure }
}

pub const fn rate(label: &'static str, goal: Goal) -> Row {
    Row { label, unit: Unit::MessagesPerSecond, goal }
}

pub const fn cost(label: &'static str, unit: &'static str, goal: Goal) -> Row {
    Row { label, unit: Unit::Cost(unit), goal }
}

pub const fn ratio(label: &'static str, at_most: f64) -> Row {
    Row { label, unit: Unit::Ratio, goal: Goal::AtMost(at_most) }
}

pub const fn against_apache(cpus: usize, kerolox: Flush, apache: Flush) -> [Setup; 2] {
    [
        Setup { product: Product::Kerolox, cpus, flush: kerolox, shape: Shape::Alone },
        Setup { product: Product::Apache, cpus, flush: apache, shape: Shape::Alone },
    ]
}

/// Each broker in its default mode, in which only Kerolox's acknowledgements survive power loss.
pub const DEFAULTS: &[Setup] = &against_apache(1, Flush::Sync, Flush::Async);
pub const KEROLOX_ALONE: &[Setup] = &[DEFAULTS[0]];

/// [`DEFAULTS`], in another shape.
pub const fn both(shape: Shape) -> [Setup; 2] {
    [Setup { shape, ..DEFAULTS[0] }, Setup { shape, ..DEFAULTS[1] }]
}

pub const NO_SLOWER: Goal = Goal::TimesBetter(1.0);
const FEATURE_GOAL: Goal = Goal::TimesBetter(3.0);

pub const JAVA_CLIENT: &str = "java-client";

pub const COMPARISON: &[Scenario] = &[
    Scenario {
        name: "send-1k",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("1 KiB sends, 1,024 in flight", Goal::TimesBetter(10.0))],
        measure: |trial| measure::sends(trial, 1024, 1024),
    },
    Scenario {
        name: "send-128",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("128 B sends, 1,024 in flight", Goal::TimesBetter(10.0))],
        measure: |trial| measure::sends(trial, 128, 1024),
    },
    Scenario {
        name: "send-64k",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("64 KiB sends, 32 in flight", Goal::TimesBetter(5.0))],
        measure: |trial| measure::sends(trial, 64 << 10, 32),
    },
    Scenario {
        name: "lone-sync",
        setups: &against_apache(1, Flush::Sync, Flush::Sync),
        from_start_up: false,
        rows: &[rate("One blocking 1 KiB sender, both SYNC_FLUSH", Goal::TimesBetter(1.2))],
        measure: |trial| measure::sends(trial, 1024, 1),
    },
    Scenario {
        name: "lone-async",
        setups: &against_apache(1, Flush::Async, Flush::Async),
        from_start_up: false,
        rows: &[rate("One blocking 1 KiB sender, both ASYNC_FLUSH", Goal::TimesBetter(1.2))],
        measure: |trial| measure::sends(trial, 1024, 1),
    },
    Scenario {
        name: "backlog",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[
            rate("Reading a 1 KiB backlog, 32 a pull", Goal::TimesBetter(2.0)),
            rate("Reading that backlog for the first time", Goal::None),
        ],
        measure: measure::backlog,
    },
    Scenario {
        name: "latency",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[
            cost("Producer to consumer at 10,000/s, p99", "ms", Goal::TimesBetter(4.0)),
            cost("Producer to consumer at 10,000/s, p50", "ms", Goal::None),
        ],
        measure: |trial| measure::delivery_latency(trial, &trial.topic("load")?, 10_000),
    },
    Scenario {
        name: JAVA_CLIENT,
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[
            cost("Broker CPU per 1 KiB send from the Java client", "µs", Goal::None),
            rate("Sends from that client, which has one CPU", Goal::None),
        ],
        measure: measure::java_sends,
    },
    Scenario {
        name: "idle",
        setups: DEFAULTS,
        from_start_up: true,
        rows: &[
            cost("Time to ready", "ms", Goal::AtMost(1000.0)),
            cost("Resident memory when idle", "MB", Goal::AtMost(64.0)),
            cost("CPU when idle", "%", Goal::AtMost(2.0)),
        ],
        measure: measure::idle,
    },
    Scenario {
        name: "memory",
        setups: &against_apache(2, Flush::Sync, Flush::Async),
        from_start_up: true,
        rows: &[cost("Peak anonymous memory at full load on two CPUs", "MB", Goal::AtMost(300.0))],
        measure: measure::peak_memory,
    },
    Scenario {
        name: "disk",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[cost("Disk space per message, one 200 B sender", "B", Goal::AtMost(700.0))],
        measure: |trial| measure::disk_space(trial, 200),
    },
    Scenario {
        name: "sql",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("SQL92 reads, 1 in 10 matching: scanned per CPU second", FEATURE_GOAL)],
        measure: |trial| features::filtered_reads(trial, Filter::Sql, 10),
    },
    Scenario {
        name: "sparse-tag",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("Tag reads, 1 in 100 matching: scanned per CPU second", FEATURE_GOAL)],
        measure: |trial| features::filtered_reads(trial, Filter::Tag, 100),
    },
    Scenario {
        name: "lookup",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("Key lookups per CPU second", FEATURE_GOAL)],
        measure: features::lookups,
    },
    Scenario {
        name: "retry",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("Retried sends per CPU second", FEATURE_GOAL)],
        measure: features::retries,
    },
    Scenario {
        name: "delay",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("Delayed sends per CPU second", FEATURE_GOAL)],
        measure: |trial| features::held_sends(trial, Kind::Delayed(features::DELAY)),
    },
    // After "delay", which warms the same code up.
    Scenario {
        name: "lateness",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[
            cost("Timer lateness at 2,000/s, p99", "ms", Goal::AtMost(50.0)),
            cost("Timers delivered early", "messages", Goal::AtMost(0.0)),
        ],
        measure: features::timer_lateness,
    },
    Scenario {
        name: "pop",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("POP with an ack each, per CPU second", FEATURE_GOAL)],
        measure: features::pops,
    },
    // Last on its JVM, since transactions can leave one of Apache's threads spinning.
    Scenario {
        name: "transaction",
        setups: DEFAULTS,
        from_start_up: false,
        rows: &[rate("Transactional sends per CPU second", FEATURE_GOAL)],
        measure: |trial| features::held_sends(trial, Kind::Transactional),
    },
    Scenario {
        name: "timers",
        setups: KEROLOX_ALONE,
        from_start_up: false,
        rows: &[
            cost("Peak anonymous memory with ten million timers", "MB", Goal::AtMost(200.0)),
            cost("Time to ready with those timers, after kill -9", "s", Goal::AtMost(5.0)),
        ],
        measure: features::pending_timers,
    },
];
