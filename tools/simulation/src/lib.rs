//! Runs the real store on a disk in memory, with a seed deciding the order of everything.

pub mod bundle;
mod disk;
mod driver;
mod machine;
pub mod record;

pub use disk::{Faults, Lie, MemoryDisk, SECTOR_BYTES};
pub use driver::Driver;
pub use machine::Machine;
