//! The list of targets.

mod batches;
mod binary_headers;
mod blocks;
mod bodies;
mod frames;
mod json_headers;
mod kafka_batches;
mod letters;
mod properties;
mod records;
mod requests;
mod selectors;
mod snapshots;
mod tags;

use crate::Target;

macro_rules! target {
    ($module:ident) => {
        target!($module, 10_000)
    };
    ($module:ident, $cases:expr) => {
        Target {
            name: stringify!($module),
            check: $module::check,
            seeds: $module::seeds,
            cases: $cases,
        }
    };
}

pub const TARGETS: &[Target] = &[
    target!(batches),
    target!(binary_headers),
    target!(blocks, 1_000),
    target!(bodies),
    target!(frames),
    target!(json_headers),
    target!(kafka_batches, 4_000),
    target!(letters, 4_000),
    target!(properties),
    target!(records),
    target!(requests),
    target!(selectors),
    target!(snapshots, 1_000),
    target!(tags),
];
