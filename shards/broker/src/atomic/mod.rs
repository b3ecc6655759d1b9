//! Transactions that span queues, groups' offsets and mailboxes. They are part of the catalog, so each step is durable and
//! known to every core before it is answered, and a log can check a bundle against its transaction as it takes it.
//!
//! The step that decides a transaction is its outcome. The [`Coordinator`] then has each log write the end, and
//! goes on with that after a crash or a failover.

mod coordinator;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerolox_store::{LogId, Mark, Producer, Purpose, QueueId, Rejection};
use rkyv::{Archive, Deserialize, Serialize};

pub use coordinator::{ConnectionNumber, Intent, Misstep};
pub(crate) use coordinator::{Coordinator, Move};

use crate::{Bookmark, GroupId, Parcels, Place};

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Transaction {
    /// The one that may use the name. It has one transaction at a time.
    pub producer: Producer,
    /// The one before, if it may still ask for a new epoch: it has asked already, or has only timed out.
    pub(crate) predecessor: Option<Producer>,
    pub timeout_ms: u64,
    pub phase: Phase,
    /// When it was opened or ended, by the date.
    pub since_ms: u64,
    pub(crate) queues: BTreeMap<QueueId, LogId>,
    pub(crate) offsets: BTreeMap<(GroupId, QueueId), (LogId, Bookmark)>,
    /// One that has these has been decided since it was made.
    pub(crate) parcels: Parcels,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Phase {
    Unused,
    Open,
    Decided { commits: bool },
    Ended { commits: bool },
}

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Step {
    Put(Box<Transaction>),
    /// It opens the transaction, if that is not open.
    Add {
        places: Vec<Place>,
        offsets: Vec<(GroupId, Place, Bookmark)>,
        wall_ms: u64,
    },
    /// `fences` shuts its producer out.
    Decide {
        commits: bool,
        fences: bool,
    },
    End {
        wall_ms: u64,
    },
    Forget,
}

/// By the names that their producers give them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Transactions {
    by_name: BTreeMap<Arc<str>, Transaction>,
    names: BTreeMap<i64, Arc<str>>,
    /// Those that are open or decided.
    unended: BTreeSet<Arc<str>>,
    /// Their queues and offsets.
    parts: usize,
}

/// An offset counts for more if its remark is long.
fn parts_of(bookmark: &Bookmark) -> usize {
    1 + bookmark.remark.as_ref().map_or(0, |remark| remark.len() / 256)
}

impl Transaction {
    fn parts(&self) -> usize {
        self.queues.len() + self.offsets.values().map(|(_, it)| parts_of(it)).sum::<usize>()
    }

    fn logs(&self) -> BTreeSet<LogId> {
        let offsets = self.offsets.values().map(|(log, _)| log);
        self.queues.values().chain(offsets).chain(self.parcels.keys()).copied().collect()
    }

    fn after(mut self, step: &Step) -> Option<Self> {
        match (step, self.phase) {
            (Step::Forget | Step::Put(_), _) => return None,
            (Step::Add { places, offsets, wall_ms }, phase) => {
                self.since_ms = if phase == Phase::Open { self.since_ms } else { *wall_ms };
                self.phase = Phase::Open;
                self.queues.extend(places.iter().map(|place| (place.queue, place.log)));
                let offsets = offsets.iter().cloned();
                self.offsets
                    .extend(offsets.map(|(group, at, it)| ((group, at.queue), (at.log, it))));
            }
            (&Step::Decide { commits, fences }, _) => {
                self.phase = Phase::Decided { commits };
                if fences {
                    self.predecessor = Some(self.producer);
                    self.producer.epoch = self.producer.epoch.saturating_add(1);
                }
            }
            (&Step::End { wall_ms }, Phase::Decided { commits }) => {
                (self.phase, self.since_ms) = (Phase::Ended { commits }, wall_ms);
                (self.queues, self.offsets, self.parcels) = Default::default();
            }
            (Step::End { .. }, _) => {}
        }
        Some(self)
    }
}

impl Transactions {
    pub fn get(&self, name: &str) -> Option<&Transaction> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Transaction)> {
        self.by_name.iter()
    }

    /// The name whose producer has this id.
    pub fn name_of(&self, producer_id: i64) -> Option<&Arc<str>> {
        self.names.get(&producer_id)
    }

    fn unended(&self) -> impl Iterator<Item = (&Arc<str>, &Transaction)> {
        self.unended.iter().map(|name| (name, &self.by_name[name]))
    }

    /// The queues on which a transaction may yet move the group.
    pub(crate) fn pending_offsets(&self, group: GroupId) -> BTreeSet<QueueId> {
        let own = (group, QueueId(0))..=(group, QueueId(u64::MAX));
        self.unended()
            .flat_map(|(_, it)| it.offsets.range(own.clone()))
            .map(|(key, _)| key.1)
            .collect()
    }

    /// Whether the coordinator will have this producer's transaction in the queue ended.
    pub(crate) fn will_end(&self, producer_id: i64, queue: QueueId) -> bool {
        self.name_of(producer_id).is_some_and(|name| self.by_name[name].queues.contains_key(&queue))
    }

    pub(crate) fn check(
        &self,
        queue: QueueId,
        Mark { producer, purpose }: Mark,
    ) -> Option<Rejection> {
        let Purpose::Messages { is_transactional, .. } = purpose else { return None };
        match self.name_of(producer.id).map(|name| &self.by_name[name]) {
            // With such a producer's id and a higher epoch, anyone could shut it out of the queue.
            named if !is_transactional => named.map(|_| Rejection::NoTransaction),
            Some(it) if it.producer != producer => Some(Rejection::Fenced),
            Some(it) if it.phase == Phase::Open && it.queues.contains_key(&queue) => None,
            _ => Some(Rejection::NoTransaction),
        }
    }

    pub(crate) fn apply(&mut self, name: &Arc<str>, step: &Step) {
        let old = self.by_name.remove(name).inspect(|old| {
            self.names.remove(&old.producer.id);
            self.unended.remove(name);
            self.parts -= old.parts();
        });
        let new = if let Step::Put(new) = step {
            Some(Transaction::clone(new))
        } else {
            old.and_then(|it| it.after(step))
        };
        if let Some(new) = new {
            self.names.insert(new.producer.id, name.clone());
            self.unended.extend(
                matches!(new.phase, Phase::Open | Phase::Decided { .. }).then(|| name.clone()),
            );
            self.parts += new.parts();
            self.by_name.insert(name.clone(), new);
        }
    }
}
