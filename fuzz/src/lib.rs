//! What must hold of each parser, whatever its input.
//!
//! `fuzz/run` drives a target with libFuzzer, and `tests/mutations.rs` drives them all briefly from
//! a seed. To add one, write a module in `targets` with `check` and `seeds`, and list it there.

mod framing;
mod nesting;
mod store;
mod targets;

pub use framing::frame_with_header;
pub use targets::TARGETS;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property does not hold of the input.
    pub check: fn(&[u8]),
    /// Valid inputs for mutation to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// How many mutations the seeded test has time for.
    pub cases: u64,
}
