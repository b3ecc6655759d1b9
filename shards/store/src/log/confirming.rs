//! Commits the blocks that have been written, once they are confirmed.

use std::sync::atomic::Ordering::Relaxed;

use kerolox_runtime::Now;

use super::Log;
use crate::{Damage, LogId, QueueId, Replicated, Role};

/// How long a master that is stopping waits for its replicas.
const STOPPING_PATIENCE_MS: u64 = 1_500;

impl<T> Log<T> {
    /// What no crash and no failover takes back.
    pub(super) fn settled(&self) -> u64 {
        self.durability.durable.min(self.confirmed)
    }

    pub(super) fn commit_confirmed(&mut self) {
        if self.role() == Role::SyncMaster && self.failure.is_none() {
            self.confirmed =
                self.confirmed.max(self.feeds.stored_by_all().min(self.durability.written));
        }
        while let Some(flight) =
            self.unconfirmed.pop_front_if(|flight| flight.end() <= self.confirmed)
        {
            if !flight.grown.is_empty() {
                self.cache.push(flight.position, flight.block, flight.capacity);
            }
            for (queue, end) in flight.grown {
                self.queues.commit(queue, end);
                self.readable.extend(Some(queue).filter(|&queue| queue != QueueId::NUMBERED));
            }
            self.inflow.changes.extend(flight.changes);
            self.finish(flight.batches, &Ok(()));
        }
    }

    /// Whether no other replica can have more. A master whose slaves have left it may have been replaced.
    pub fn is_surely_newest(&self) -> bool {
        self.role() == Role::Master
            || self.role() == Role::SyncMaster && self.feeds.has_all_required()
    }

    pub(crate) fn share_confirmation(&self) {
        if self.files.home.log == LogId::METADATA {
            self.volume.has_unconfirmed_metadata.store(!self.is_confirmed(), Relaxed);
        }
    }

    pub(super) fn tick_confirming(&mut self, now: Now) {
        self.share_confirmation();
        self.feeds.sparing.handle_tick(now.steady_ms);
        if self.stopping
            && self.confirmed < self.durability.written
            && now.steady_ms
                >= *self.giving_up_ms.get_or_insert(now.steady_ms + STOPPING_PATIENCE_MS)
        {
            self.step_down();
        }
    }
}

impl<T> Replicated for Log<T> {
    fn is_confirmed(&self) -> bool {
        self.confirmed >= self.opened_end
    }

    fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn writing_at(&self) -> Option<u64> {
        self.flights.front().map(|flight| flight.position)
    }

    fn take_damage(&mut self) -> Option<Damage> {
        self.damage.take()
    }
}
