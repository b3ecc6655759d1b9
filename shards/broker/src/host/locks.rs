//! Which client of a group may consume each queue, for groups that consume in order.
//!
//! A client trusts its lock for 30 s after renewing it, even if it has lost its connection. So a lock
//! outlasts its holder's connection, and who holds it is written down to outlast a restart.

use std::sync::Arc;

use foldhash::HashMap;
use kerolox_store::QueueId;

use crate::PeerId;

/// The client's 30 s, which start when our reply reaches it, and time for that.
const LOCK_LIFE_MS: u64 = 32_000;

/// By the group's name: deleting a group gives it a new id, but does not stop its consumers.
pub(super) type LockKey = (QueueId, Arc<str>);
/// `None` is a release.
pub(super) type Holder = (LockKey, Option<Arc<str>>);

/// A client that wants a lock.
pub struct Claimant {
    pub peer: PeerId,
    pub group: Arc<str>,
    pub client_id: Arc<str>,
}

struct Lock {
    client_id: Arc<str>,
    /// `None` after a restart, until the clock is first read.
    expires_ms: Option<u64>,
    written: bool,
    /// The last client that was refused. It is told when to try again.
    next: Option<Claimant>,
}

pub(super) enum Claim {
    Renewed,
    /// It may be granted once the new holder has been written.
    Taken,
    Refused,
}

#[derive(Default)]
pub(super) struct Locks(HashMap<LockKey, Lock>);

impl Locks {
    pub fn is_held(&self, key: &LockKey) -> bool {
        self.0.contains_key(key)
    }

    pub fn holder(&self, key: &LockKey) -> Option<Arc<str>> {
        Some(self.0.get(key)?.client_id.clone())
    }

    pub fn claim(&mut self, key: LockKey, claimant: Claimant, now_ms: u64) -> Claim {
        let client_id = claimant.client_id.clone();
        let lock = self.0.entry(key).or_insert(Lock {
            client_id,
            expires_ms: None,
            written: false,
            next: None,
        });
        if lock.client_id != claimant.client_id {
            lock.next = Some(claimant);
            return Claim::Refused;
        }
        lock.expires_ms = Some(now_ms + LOCK_LIFE_MS);
        if lock.written { Claim::Renewed } else { Claim::Taken }
    }

    pub fn handle_written(&mut self, key: &LockKey, client_id: &str) {
        self.0.entry(key.clone()).and_modify(|lock| lock.written |= *lock.client_id == *client_id);
    }

    /// If the client held the lock, returns whoever is waiting for it.
    pub fn release(&mut self, key: &LockKey, client_id: &str) -> Option<Option<Claimant>> {
        self.0.get(key).filter(|lock| *lock.client_id == *client_id)?;
        Some(self.0.remove(key)?.next)
    }

    pub fn expire(&mut self, now_ms: u64) -> Vec<(LockKey, Option<Claimant>)> {
        let expired = self
            .0
            .extract_if(|_, lock| now_ms >= *lock.expires_ms.get_or_insert(now_ms + LOCK_LIFE_MS));
        expired.map(|(key, lock)| (key, lock.next)).collect()
    }

    pub fn save(&self) -> Vec<Holder> {
        self.0.iter().map(|(key, lock)| (key.clone(), Some(lock.client_id.clone()))).collect()
    }

    pub fn restore(&mut self, (key, client_id): Holder) {
        match client_id {
            Some(client_id) => {
                self.0.insert(key, Lock { client_id, expires_ms: None, written: true, next: None })
            }
            None => self.0.remove(&key),
        };
    }
}
