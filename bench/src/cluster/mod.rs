//! Replicas, failover, and how costs grow with executors and masters.

mod catching_up;
mod failover;
mod java_view;
mod scaling;

use crate::brokers::{Setup, Shape};
use crate::measure;
use crate::scenarios::{Goal, KEROLOX_ALONE, Row, Scenario, both, cost, rate, ratio};

const TRIOS: &[Setup] = &both(Shape::Trio);
const KEROLOX_TRIO: &[Setup] = &[TRIOS[0]];

pub const JAVA_VIEWS: [&str; 2] = ["java-failover", "java-handover"];

const fn seconds(label: &'static str, goal: Goal) -> Row {
    cost(label, "s", goal)
}

const fn cpu(label: &'static str) -> Row {
    cost(label, "µs", Goal::None)
}

const BEFORE: Row = cost("… p99 just before", "ms", Goal::None);
const MEANWHILE: Row = cost("… p99 meanwhile", "ms", Goal::None);

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "replicated",
        setups: &both(Shape::WithRemoteSlave),
        from_start_up: false,
        rows: &[rate(
            "1 KiB sends with a synchronous slave, 1,024 in flight",
            Goal::TimesBetter(5.0),
        )],
        measure: |trial| measure::sends(trial, 1024, 1024),
    },
    Scenario {
        name: "replicated-one-disk",
        setups: &both(Shape::WithSlave),
        from_start_up: false,
        rows: &[rate("… with the slave on the master's disk", Goal::None)],
        measure: |trial| measure::sends(trial, 1024, 1024),
    },
    Scenario {
        name: "failover",
        setups: TRIOS,
        from_start_up: true,
        rows: &[
            seconds(
                "A new master is in the routes and takes a send, after a kill",
                Goal::AtMost(0.2),
            ),
            seconds("… after a freeze", Goal::AtMost(3.0)),
            seconds("… after a partition", Goal::AtMost(3.0)),
        ],
        measure: failover::after_each_fault,
    },
    Scenario {
        name: "failover-leader",
        setups: KEROLOX_TRIO,
        from_start_up: true,
        rows: &[
            seconds("… after a kill, if the master also led the voters", Goal::AtMost(1.0)),
            seconds("… after a freeze of that one", Goal::AtMost(3.0)),
            seconds("… after a partition of that one", Goal::AtMost(3.0)),
        ],
        measure: failover::of_the_vote_leader,
    },
    Scenario {
        name: "failover-load",
        setups: KEROLOX_TRIO,
        from_start_up: true,
        rows: &[cost("Failovers under sends at full speed", "times", Goal::AtMost(0.0))],
        measure: failover::under_load,
    },
    Scenario {
        name: JAVA_VIEWS[0],
        setups: TRIOS,
        from_start_up: true,
        rows: &[
            seconds("Java's longest wait for a send, if the master is killed", Goal::None),
            seconds("… if it is killed and started again", Goal::None),
            seconds("… if it is stopped and started again", Goal::None),
        ],
        measure: java_view::of_restarts,
    },
    Scenario {
        name: JAVA_VIEWS[1],
        setups: KEROLOX_TRIO,
        from_start_up: true,
        rows: &[seconds("… if it hands over", Goal::None)],
        measure: java_view::of_a_handover,
    },
    Scenario {
        name: "catching-up",
        setups: KEROLOX_ALONE,
        from_start_up: true,
        rows: &[
            ratio("Send p99 while an empty slave catches up, over that without", 2.0),
            BEFORE,
            MEANWHILE,
            ratio("Send p99 while a slave that is behind catches up, over that without", 2.0),
            BEFORE,
            MEANWHILE,
        ],
        measure: catching_up::beside_a_steady_sender,
    },
    Scenario {
        name: "scaling",
        setups: KEROLOX_ALONE,
        from_start_up: true,
        rows: &[
            cpu("CPU for a 1 KiB send, with 1 executor"),
            cpu("… 2 executors"),
            cpu("… 4 executors"),
            cpu("… 8 executors"),
            cpu("… 16 executors"),
            cpu("… 2 masters of 1 executor"),
            cpu("… 3 masters of 1 executor"),
        ],
        measure: scaling::cost_per_message,
    },
];
