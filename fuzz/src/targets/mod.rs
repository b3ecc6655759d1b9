//! The list of targets.

mod batches;
mod binary_headers;
mod bodies;
mod frames;
mod json_headers;
mod properties;
mod records;
mod requests;
mod selectors;
mod tags;

use crate::Target;

macro_rules! target {
    ($module:ident) => {
        Target { name: stringify!($module), check: $module::check, seeds: $module::seeds }
    };
}

pub const TARGETS: &[Target] = &[
    target!(batches),
    target!(binary_headers),
    target!(bodies),
    target!(frames),
    target!(json_headers),
    target!(properties),
    target!(records),
    target!(requests),
    target!(selectors),
    target!(tags),
];
