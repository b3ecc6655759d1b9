//! Checking and repairing a log that no broker has open.
//!
//! A [`Survey`] reads every byte and lists the damage. A [`Salvage`] works out what the rest adds up
//! to, and can write that down: as a new snapshot, with each damaged segment cleaned of its damage.

mod repair;
mod salvage;
mod survey;

pub use salvage::{MAX_SKIPPED_OFFSETS, Salvage};
pub use survey::Survey;

/// Is told each time that so many more bytes have been read.
pub type Progress<'a> = &'a dyn Fn(u64);
