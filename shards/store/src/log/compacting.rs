//! Gives each compacted queue a pass now and then, and sweeps those that it is asked to, one at a time. A queue does not expire during its pass.

use std::collections::{BTreeMap, VecDeque};

use kerolox_runtime::Now;
use roaring::RoaringTreemap;

use super::job::Outcome;
use super::{Job, Log};
use crate::retention::{Pass, Passed, Sweep};
use crate::{IdMap, QueueId, ReadError};

/// A queue is looked at four times in its lag, within these bounds.
const LEAST_PAUSE_MS: u64 = 500;
const MOST_PAUSE_MS: u64 = 60_000;

#[derive(Default)]
pub(super) struct Compacting {
    due: VecDeque<QueueId>,
    /// When each queue may be due again.
    pauses: IdMap<QueueId, u64>,
    sweeps: BTreeMap<QueueId, RoaringTreemap>,
    pub running: Option<QueueId>,
}

impl<T> Log<T> {
    /// Frees the runs in mid-queue that have no other offsets than these. The owner never reads those again.
    pub fn sweep(&mut self, id: QueueId, finished: RoaringTreemap) {
        self.compacting.sweeps.insert(id, finished);
    }

    pub(super) fn consider_compacting(&mut self, id: QueueId, now: Now) {
        let Some(queue) = self.queues.get(id) else {
            self.compacting.pauses.remove(&id);
            return;
        };
        let Some(policy) = queue.retention.compaction else { return };
        let (to, kept, has_tombstones) = queue.lore.as_ref().map_or((0, 0, false), |lore| {
            (lore.compacted.to, lore.compacted.kept, lore.compacted.horizon.is_some())
        });
        let pause_ms = self.compacting.pauses.entry(id).or_default();
        if now.steady_ms >= *pause_ms
            && (has_tombstones || policy.is_worthwhile(queue.stable_end().saturating_sub(to), kept))
        {
            *pause_ms = u64::MAX;
            self.compacting.due.push_back(id);
        }
    }

    pub(super) fn poll_compaction(&mut self, now: Now) -> Option<Job> {
        while self.compacting.running.is_none() && !self.expiring.is_running && !self.stopping {
            if let Some((id, finished)) = self.compacting.sweeps.pop_first() {
                let Some(source) = self.source(id, 0..u64::MAX) else { continue };
                let lore = self.queues.get(id).and_then(|queue| queue.lore.as_ref());
                let before = lore.map(|lore| lore.compacted.clone()).unwrap_or_default();
                self.compacting.running = Some(id);
                return Some(Job::new(|| {
                    Outcome::Compacted(Sweep { source, before, finished }.run())
                }));
            }
            let id = self.compacting.due.pop_front()?;
            self.compacting.pauses.remove(&id);
            let Some(pass) = self.pass(id, self.uptime_ms(now)) else { continue };
            let pause_ms = (pass.policy.lag_ms / 4).clamp(LEAST_PAUSE_MS, MOST_PAUSE_MS);
            self.compacting.pauses.insert(id, now.steady_ms + pause_ms);
            self.compacting.running = Some(id);
            return Some(Job::new(move || Outcome::Compacted(pass.run())));
        }
        None
    }

    fn pass(&self, id: QueueId, uptime_ms: u64) -> Option<Pass> {
        let queue = self.queues.get(id)?;
        let policy = queue.retention.compaction?;
        Some(Pass {
            browser: self.browser(id)?,
            policy,
            before: queue.lore.as_ref().map(|lore| lore.compacted.clone()).unwrap_or_default(),
            stable_end: queue.stable_end(),
            old_before: self.ages.older_than(policy.lag_ms, uptime_ms),
            uptime_ms,
        })
    }

    pub(super) fn handle_compacted(&mut self, result: Result<Option<Passed>, ReadError>, now: Now) {
        let id = self.compacting.running.take().expect("a pass was started");
        match result {
            Ok(Some(Passed { compacted, bytes })) => {
                self.count_out(id, bytes, now);
                let queue = self.queues.for_expiry(id).expect("a queue stays until it is empty");
                let lore = queue.lore.get_or_insert_default();
                lore.producers.forget_aborted(compacted.to);
                lore.compacted = compacted;
                self.snapshots.count(1);
            }
            Err(error) if !self.stopping => self.handle_read_error(&error),
            _ => {}
        }
    }
}
