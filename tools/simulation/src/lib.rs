//! Runs the real store on a disk in memory, with a seed deciding the order of everything.

mod disk;
mod machine;
pub mod record;

pub use disk::MemoryDisk;
pub use machine::Machine;
