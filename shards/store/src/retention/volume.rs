//! The file system that a store's logs share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use kerolox_runtime::disk::Space;
use parking_lot::Mutex;

use crate::LogId;

#[derive(Clone, Default)]
pub struct DiskPolicy {
    /// Sends are refused while less than this is free. By default it follows the volume's size.
    pub reserve_bytes: Option<u64>,
    /// Whether to delete the oldest messages, expired or not, before it comes to that.
    pub deletes_unexpired: bool,
    /// Given the wall clock, whether scheduled expiry may run. Without it, that is always.
    pub is_deleting_time: Option<Arc<dyn Fn(u64) -> bool + Send + Sync>>,
    /// With more of the volume in use, scheduled expiry does not wait.
    pub max_used_percent: u64,
}

impl DiskPolicy {
    /// By default it is at least a segment, or a full disk would have no room to clean one in.
    pub fn reserve_on(&self, space: Space) -> u64 {
        self.reserve_bytes.unwrap_or((space.total_bytes / 16).clamp(8 << 20, 1 << 30))
    }
}

pub struct Volume {
    pub policy: DiskPolicy,
    /// The age of each log's oldest message, for choosing which gives way first.
    oldest_ms: Mutex<BTreeMap<LogId, u64>>,
    /// The room that each log's cleaning counts on.
    promised_bytes: Mutex<BTreeMap<LogId, u64>>,
    /// The deletions and limits that the metadata log has may yet be taken back, so nothing must expire.
    pub(crate) has_unconfirmed_metadata: AtomicBool,
}

impl Volume {
    pub fn new(policy: DiskPolicy) -> Arc<Self> {
        Arc::new(Self {
            policy,
            oldest_ms: Mutex::default(),
            promised_bytes: Mutex::default(),
            has_unconfirmed_metadata: false.into(),
        })
    }

    pub(crate) fn reserve_bytes(&self, space: Space) -> u64 {
        self.policy.reserve_on(space)
    }

    /// Whether it is time to free whatever can be freed.
    pub(crate) fn is_short(&self, space: Space) -> bool {
        space.free_bytes / 2 < self.reserve_bytes(space)
    }

    pub(crate) fn is_deleting_time(&self, space: Space, wall_ms: u64) -> bool {
        let used_percent = 100
            - (u128::from(space.free_bytes) * 100 / u128::from(space.total_bytes.max(1))).min(100)
                as u64;
        self.is_short(space)
            || used_percent > self.policy.max_used_percent
            || self.policy.is_deleting_time.as_ref().is_none_or(|is_time| is_time(wall_ms))
    }

    /// Calls `plan` with the room that no other log counts on. It returns how much of that this one does.
    pub(crate) fn promise(&self, log: LogId, space: Space, plan: impl FnOnce(u64) -> u64) {
        let others: u64 = self
            .promised_bytes
            .lock()
            .iter()
            .filter(|&(&other, _)| other != log)
            .map(|(_, bytes)| bytes)
            .sum();
        let own = plan(space.free_bytes.saturating_sub(others));
        self.promised_bytes.lock().insert(log, own);
    }

    /// Records the age of a log's oldest message, and returns whether no log has an older one.
    pub(crate) fn is_oldest(&self, log: LogId, age_ms: u64) -> bool {
        let mut oldest_ms = self.oldest_ms.lock();
        oldest_ms.insert(log, age_ms);
        oldest_ms.iter().max_by_key(|&(_, age_ms)| age_ms).is_some_and(|(&oldest, _)| oldest == log)
    }
}
