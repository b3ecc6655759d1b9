//! What Kerolox is measured on alone: size, upkeep beside a steady sender, and time.

pub mod background;
mod connections;
mod crash;
mod idle_priority;
mod reclaiming;
mod soak;
pub mod statistics;
pub mod steady_sender;
mod topics;
mod upkeep;
pub mod used_memory;

use anyhow::Result;

use crate::scenarios::{Goal, KEROLOX_ALONE, Row, Scenario, cost, rate, ratio};
use crate::trial::{Figure, Trial};

const CREATION_GOAL: Goal = Goal::AtMost(10.0);
const MOST_DISTURBED: f64 = 2.0;
/// What still counts as flat, for an amount and for a time, which is noisier.
const FLAT_AMOUNT: f64 = 1.1;
const FLAT_TIME: f64 = 1.5;

const fn alone(
    name: &'static str,
    rows: &'static [Row],
    measure: fn(&Trial) -> Result<Vec<Figure>>,
) -> Scenario {
    Scenario { name, setups: KEROLOX_ALONE, from_start_up: true, rows, measure }
}

const UNDISTURBED: Row = cost("… p99 just before", "ms", Goal::None);
const DISTURBED: Row = cost("… p99 meanwhile", "ms", Goal::None);

pub const SCENARIOS: &[Scenario] = &[
    alone(
        "topics",
        &[
            cost("Creating 100,000 topics: mean of the first thousand", "ms", CREATION_GOAL),
            cost("… p99 of the first thousand", "ms", CREATION_GOAL),
            cost("… mean of the last thousand", "ms", CREATION_GOAL),
            cost("… p99 of the last thousand", "ms", CREATION_GOAL),
            ratio("… the last mean over the first", FLAT_TIME),
            cost("Time to ready with those topics, after kill -9", "s", Goal::AtMost(10.0)),
            cost("Anonymous memory with those topics", "MB", Goal::None),
            cost("CPU when idle with those topics", "%", Goal::None),
        ],
        topics::many_topics,
    ),
    alone(
        "connections",
        &[
            ratio("Send p99 with 10,000 connections open, over that without", MOST_DISTURBED),
            UNDISTURBED,
            DISTURBED,
            cost("Anonymous memory with those connections", "MB", Goal::None),
        ],
        connections::many_connections,
    ),
    alone(
        "crash",
        &[cost(
            "Time to ready with 20 GB stored, after kill -9 under load",
            "s",
            Goal::AtMost(2.0),
        )],
        crash::restart_when_large,
    ),
    alone(
        "replay",
        &[
            ratio("Send p99 during a cold replay, over that without", MOST_DISTURBED),
            UNDISTURBED,
            DISTURBED,
            rate("… the replay meanwhile", Goal::None),
        ],
        upkeep::cold_replay,
    ),
    alone(
        "deletion",
        &[
            ratio("Send p99 during deletion, over that without", MOST_DISTURBED),
            UNDISTURBED,
            DISTURBED,
        ],
        upkeep::deletion,
    ),
    alone(
        "cleaning",
        &[
            ratio("Send p99 during cleaning, over that without", MOST_DISTURBED),
            UNDISTURBED,
            DISTURBED,
        ],
        upkeep::cleaning,
    ),
];

const EARLY: &str = "… early";
const LATE: &str = "… late";

pub const SOAK: Scenario = alone(
    "soak",
    &[
        ratio("Peak anonymous memory, late over early", FLAT_AMOUNT),
        cost(EARLY, "MB", Goal::None),
        cost(LATE, "MB", Goal::None),
        ratio("Peak disk use less what must be kept, late over early", FLAT_AMOUNT),
        cost(EARLY, "MB", Goal::None),
        cost(LATE, "MB", Goal::None),
        ratio("Send p99, late over early", FLAT_TIME),
        cost(EARLY, "ms", Goal::None),
        cost(LATE, "ms", Goal::None),
    ],
    soak::soak,
);
