//! What a log lets go of, and when.
//!
//! 1. [`Expiry`] moves queues' starts past the runs that are too old or too many, and counts their
//!    bytes out of their segments' [`Usage`]. So do a compaction [`Pass`] and a [`Sweep`], for runs in mid-queue.
//! 2. A [`Plan`] picks the segments that are wholly or mostly dead.
//! 3. The log writes a snapshot, so that no recovery needs what the plan drops.
//! 4. Each [`Cleaning`] of the plan replaces some adjacent segments by one cleaned file.
//! 5. The old files are deleted once nobody is reading them.

mod ages;
mod cleaning;
mod compaction;
mod expiry;
mod plan;
mod sweeping;
mod usage;
mod volume;

pub(crate) use ages::Ages;
pub(crate) use cleaning::Cleaning;
pub(crate) use compaction::{Pass, Passed};
pub(crate) use expiry::{Expired, Expiry};
pub(crate) use plan::{Plan, Planner};
pub(crate) use sweeping::Sweep;
pub(crate) use usage::{REPLACED, Tally, Usage};
pub use volume::{DiskPolicy, Volume};

/// How long one queue keeps its messages. The default is for ever.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    pub age_ms: Option<u64>,
    /// Whether the age waits for [`DiskPolicy::is_deleting_time`].
    pub is_scheduled: bool,
    pub bytes: Option<u64>,
    pub compaction: Option<Compaction>,
}

/// A queue that needs only the last message of each key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Compaction {
    /// Younger messages are left alone, and supersede nothing.
    pub lag_ms: u64,
    /// How long a tombstone outlasts the messages that it supersedes, at least.
    pub tombstone_ms: u64,
    /// A pass reads all that is kept, so it waits until new messages are this much of the whole.
    pub new_percent: u8,
}

impl Compaction {
    pub(crate) fn is_worthwhile(self, new: u64, kept: u64) -> bool {
        new > 0 && new * 100 >= kept.saturating_add(new).saturating_mul(self.new_percent.into())
    }
}
