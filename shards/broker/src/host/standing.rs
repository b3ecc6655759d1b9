//! How a queue stands, and a group in it.

use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Handle, QueueId};

use super::Host;
use crate::{GroupId, Tally};

/// A queue that has been deleted is an empty one.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub offsets: Range<u64>,
    pub received: Tally,
    /// The rest is the group's, if one was asked about.
    pub offset: Option<u64>,
    pub given: Tally,
    pub given_per_second: f64,
    /// Given to a member, and not finished with.
    pub in_flight: u64,
    /// For how long the offset has not moved.
    pub still_ms: u64,
    /// How often the message at the offset has been lent, if the group shares the queue.
    pub deliveries: u32,
    pub locked_by: Option<Arc<str>>,
}

/// Of one message, in one group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Waiting,
    Leased { deliveries: u32 },
    Passed,
}

impl Host {
    pub fn standing(
        &self,
        queue: QueueId,
        group: Option<&(GroupId, Arc<str>)>,
        now: Now,
    ) -> Standing {
        let offsets = self.log.span(queue).unwrap_or_default().offsets;
        let received = self.received.get(&queue).copied().unwrap_or_default();
        let Some((id, name)) = group else {
            return Standing { offsets, received, ..Standing::default() };
        };
        let offset =
            self.ledger.offsets.get(queue, *id).map(|it| it.clamp(offsets.start, offsets.end));
        let handout = self.waits.handouts.by_share.get(&(queue, *id));
        let share = self.ledger.shares.0.get(&(queue, *id));
        let given_to = handout.map_or(0, |it| it.given_to.min(offsets.end));
        Standing {
            offset,
            given: handout.map(|it| it.tally).unwrap_or_default(),
            given_per_second: handout.map_or(0.0, |it| it.messages_per_second(now.steady_ms)),
            in_flight: share
                .map_or(given_to.saturating_sub(offset.unwrap_or(given_to)), |it| it.lent_count()),
            still_ms: handout
                .filter(|_| share.is_none())
                .map_or(0, |it| now.steady_ms.saturating_sub(it.since_ms)),
            deliveries: share.and_then(|it| it.get(it.finished_to())).map_or(0, |it| it.deliveries),
            locked_by: self.ledger.locks.holder(&(queue, name.clone())),
            offsets,
            received,
        }
    }

    /// `None` if the group has no offset in the queue.
    pub fn fate(&self, queue: QueueId, group: GroupId, offset: u64) -> Option<Fate> {
        let share = self.ledger.shares.0.get(&(queue, group));
        let passed = self.ledger.offsets.get(queue, group)?.max(share.map_or(0, |it| it.cursor()));
        Some(match share.and_then(|share| share.get(offset)) {
            Some(lease) => Fate::Leased { deliveries: lease.deliveries },
            None if offset < passed => Fate::Passed,
            None => Fate::Waiting,
        })
    }

    pub fn given(&self) -> Tally {
        self.waits.handouts.total
    }

    /// How many timers there are, and how many transactions.
    pub fn held_counts(&self) -> (u64, u64) {
        (self.ledger.timers.numbers().len(), self.ledger.transactions.count())
    }

    pub fn oldest_held(&self, transactions: bool, limit: usize) -> Vec<Handle> {
        let halves = transactions.then(|| self.ledger.transactions.numbers());
        let numbers = halves.as_ref().unwrap_or(self.ledger.timers.numbers());
        numbers.iter().take(limit).map(|number| Handle::new(self.id, number)).collect()
    }
}
