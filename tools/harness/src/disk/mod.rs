//! File systems that fill up, fail and stall under the real binary.

mod faults;
mod faulty;
mod mount;
mod pass_through;
mod small;

pub use faults::{Lasting, Operation, Stall};
pub use faulty::FaultyDisk;
pub use small::SmallDisk;
