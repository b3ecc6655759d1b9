//! Passes over a log's queues, a few thousand at a time, and expires what their limits say.

use kerolox_runtime::Now;

use super::job::Outcome;
use super::{Job, Log};
use crate::retention::{Expired, Expiry};
use crate::{QueueId, ReadError};

/// A pass starts this often, or less often if there are so many queues that it takes longer.
const PASS_MS: u64 = 500;
const QUEUES_PER_TICK: usize = 1_024;
const ENTRIES_PER_JOB: u64 = 32 << 10;

#[derive(Default)]
pub(super) struct Expiring {
    /// The queues that this pass has yet to look at, and those that are up next.
    unvisited: Vec<QueueId>,
    due: Vec<QueueId>,
    pass_ms: u64,
    pub is_running: bool,
    is_deleting_time: bool,
    /// Everything before this position goes, expired or not.
    pub forced_to: u64,
}

impl Expiring {
    pub fn is_idle(&self) -> bool {
        self.unvisited.is_empty() && self.due.is_empty() && !self.is_running
    }
}

impl<T> Log<T> {
    pub(super) fn tick_expiry(&mut self, now: Now) {
        let expiring = &mut self.expiring;
        if expiring.is_idle() && now.steady_ms >= expiring.pass_ms {
            expiring.unvisited = self.queues.ids().collect();
            // With very many queues, passes would otherwise follow each other without a pause.
            expiring.pass_ms = now.steady_ms + PASS_MS.max(expiring.unvisited.len() as u64 / 16);
            expiring.is_deleting_time = self.volume.is_deleting_time(self.room.space, now.wall_ms);
        }
        if expiring.due.is_empty() {
            expiring.due = expiring
                .unvisited
                .split_off(expiring.unvisited.len().saturating_sub(QUEUES_PER_TICK));
        }
    }

    pub(super) fn poll_expiry(&mut self, now: Now) -> Option<Job> {
        if self.expiring.is_running || self.expiring.due.is_empty() {
            return None;
        }
        let due = std::mem::take(&mut self.expiring.due);
        due.iter().for_each(|&id| self.consider_compacting(id, now));
        let expiries: Vec<_> = due.into_iter().filter_map(|id| self.expiry(id, now)).collect();
        self.expiring.is_running = !expiries.is_empty();
        let (files, segments, written) =
            (self.files.clone(), self.segments.clone(), self.durability.written);
        self.expiring.is_running.then(|| {
            Job::new(move || {
                let (mut budget, mut failure) = (ENTRIES_PER_JOB, None);
                let run = |expiry: &Expiry| match budget {
                    0 => Some(expiry.put_off()),
                    _ => expiry
                        .run(&files, (&segments, written), &mut budget)
                        .map_err(|error| failure = Some(error))
                        .ok(),
                };
                let expired = expiries.iter().filter_map(run).collect();
                Outcome::Expired(expired, failure)
            })
        })
    }

    fn expiry(&mut self, id: QueueId, now: Now) -> Option<Expiry> {
        let uptime_ms = self.uptime_ms(now);
        let queue = self.queues.for_expiry(id).filter(|queue| !queue.offsets().is_empty())?;
        let (retention, (floor, reached)) = (queue.retention, queue.floor);
        let age_ms =
            retention.age_ms.filter(|_| self.expiring.is_deleting_time || !retention.is_scheduled);
        let too_old = age_ms.map_or(0, |age_ms| self.ages.older_than(age_ms, uptime_ms));
        let before = if queue.removed { u64::MAX } else { too_old.max(self.expiring.forced_to) };
        let excess_bytes =
            retention.bytes.map_or(0, |most| queue.summary.bytes.saturating_sub(most));
        if queue.oldest_position >= before && excess_bytes == 0 && floor == reached
            || self.compacting.running == Some(id)
        {
            return None;
        }
        Some(Expiry { queue: self.queues.view(id, 0..u64::MAX)?, before, excess_bytes, floor })
    }

    pub(super) fn handle_expired(
        &mut self,
        expired: Vec<Expired>,
        error: Option<ReadError>,
        now: Now,
    ) {
        self.expiring.is_running = false;
        error.inspect(|error| self.handle_read_error(error));
        for Expired { queue: id, start, oldest_position, bytes, is_finished, floor } in expired {
            let queue = self.queues.for_expiry(id).expect("a queue stays until it is empty");
            (queue.summary.start, queue.oldest_position) = (start, oldest_position);
            queue.floor.1 = if is_finished { floor } else { queue.floor.1 };
            self.count_out(id, bytes, now);
            self.expiring.due.extend((!is_finished).then_some(id));
        }
    }

    /// Each count of bytes comes with a position in its segment.
    pub(super) fn count_out(&mut self, id: QueueId, bytes: Vec<(u64, u64)>, now: Now) {
        let uptime_ms = self.uptime_ms(now);
        let queue = self.queues.for_expiry(id).expect("a queue stays until it is empty");
        for (base, bytes) in bytes {
            let tally = self.usage.at(base);
            let counted = "what expires was counted in";
            tally.live_bytes = tally.live_bytes.checked_sub(bytes).expect(counted);
            queue.summary.bytes = queue.summary.bytes.checked_sub(bytes).expect(counted);
            tally.expired_ms = uptime_ms;
            // A clean stop then records the new start.
            self.snapshots.count(1);
        }
    }

    /// Deletes the queue's messages before an offset. The owner remembers it, and says so again after a restart.
    pub fn set_floor(&mut self, id: QueueId, offset: u64) {
        self.queues.for_expiry(id).into_iter().for_each(|it| it.floor.0 = offset);
    }
}
