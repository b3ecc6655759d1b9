//! Names for logs, queues and messages. None is ever given out twice.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;
use rkyv::{Archive, Deserialize, Serialize};

/// For keys that we choose ourselves. Its order is the same in every run, so a simulation replays.
pub type IdMap<K, V> = HashMap<K, V, FixedState>;
pub type IdSet<K> = HashSet<K, FixedState>;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
#[rkyv(derive(PartialEq, Eq, PartialOrd, Ord))]
pub struct LogId(pub u16);

impl LogId {
    /// Holds topics, groups and placement, and no messages.
    pub const METADATA: Self = Self(0);
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
#[rkyv(derive(PartialEq, Eq, PartialOrd, Ord))]
pub struct QueueId(pub u64);

impl QueueId {
    /// What notes and snapshots belong to. It sorts last, so they follow their block's messages.
    pub(crate) const NONE: Self = Self(u64::MAX);
    /// An index of every message in the log, in which a message's number is its offset.
    pub(crate) const NUMBERED: Self = Self(u64::MAX - 1);
}

/// Names one message wherever it is moved or copied: its log, and its number in that log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub u64);

impl Handle {
    pub fn new(log: LogId, number: u64) -> Self {
        Self(u64::from(log.0) << 48 | number)
    }

    pub fn log(self) -> LogId {
        LogId((self.0 >> 48) as u16)
    }

    pub fn number(self) -> u64 {
        self.0 & ((1 << 48) - 1)
    }
}
