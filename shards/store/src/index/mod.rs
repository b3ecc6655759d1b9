//! Consume queues: for each queue of a log, where the message at each offset is.
//!
//! All of it is derived from the log. Recent entries are in memory. Older ones are in one file for
//! the whole log, in which each queue has a chain of extents, so a queue costs no descriptor.

mod entry;
mod extents;
mod queue;
mod rebuild;
mod recent;
pub mod slot;
mod space;
mod table;
mod writing;

pub use entry::{Entry, entries_of, tag_hash};
pub use queue::{Queue, QueueView};
pub use recent::Recent;
pub use table::QueueTable;
pub use writing::IndexWrite;
