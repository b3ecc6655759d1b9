//! All that a log of messages remembers besides its messages, and the notes that change it.
//!
//! A snapshot may run ahead of the notes for offsets, answers, locks, leases and letters: applying one of those twice
//! does no harm. Held messages enter and leave only as their batches are committed.

use std::sync::Arc;

use kerolox_store::{AsBytes, Batch, Log, OpenError, QueueId, Replay, codec};
use rkyv::{Archive, Deserialize, Serialize};
use roaring::RoaringTreemap;

use super::leases::{ShareChange, Shares};
use super::locks::{Holder, Locks};
use super::mail::{Finished, Progress};
use super::offsets::{Commit, Offsets};
use super::timers::{Timer, Timers};
use super::transactions::{SavedTransactions, Transactions};
use crate::{GroupId, Hold};

#[derive(Archive, Serialize, Deserialize)]
pub(super) enum Note {
    Offsets(Vec<Commit>),
    /// These are held no longer. Those that were delivered have their copies in the same block.
    Retired(Vec<u64>),
    Answers {
        number: u64,
        answers: u32,
    },
    Locks(Vec<Holder>),
    Shares(Vec<ShareChange>),
    /// The group has no offset there.
    Forgotten(QueueId, GroupId),
    Finished(Vec<(QueueId, Progress)>),
    /// It comes before the lane's first letter that has a TTL of its own.
    Dated(QueueId),
}

impl Note {
    pub fn into_batch(self) -> Batch {
        Batch::note(codec::encode(&self))
    }

    pub fn push_to(&self, batch: &mut Batch) {
        batch.push_note(&codec::encode(self));
    }
}

#[derive(Archive, Serialize, Deserialize)]
struct Saved {
    offsets: Vec<Commit>,
    timers: Vec<u8>,
    transactions: SavedTransactions,
    locks: Vec<Holder>,
    shares: Vec<ShareChange>,
    finished: Vec<(QueueId, Progress)>,
    #[rkyv(with = AsBytes)]
    staged: Arc<RoaringTreemap>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) offsets: Offsets,
    pub(super) timers: Timers,
    pub(super) transactions: Transactions,
    pub(super) locks: Locks,
    pub(super) shares: Shares,
    pub(super) finished: Finished,
    pub(super) staged: RoaringTreemap,
}

impl Ledger {
    /// Forgets what it knew of other queues and groups.
    pub fn retain(&mut self, keep: impl Fn(QueueId, GroupId) -> bool) {
        self.shares.0.retain(|&(queue, group), _| keep(queue, group));
        self.offsets.retain(keep);
    }

    pub fn retain_lanes(&mut self, keep: impl Fn(QueueId) -> bool) {
        self.finished.retain(keep);
    }

    /// Finishes recovery.
    pub fn schedule_timers<T>(&mut self, log: &Log<T>) -> Result<(), OpenError> {
        self.timers.schedule_all(log)
    }

    /// The numbers of the messages that are held.
    pub fn held(&self) -> RoaringTreemap {
        self.timers.numbers() | self.transactions.numbers() | &self.staged
    }

    /// Makes the best of a log that has been damaged. `kept` has the held records that are left.
    pub fn salvage(&mut self, kept: &RoaringTreemap, has_lost_notes: bool) {
        (self.held() - kept).into_iter().for_each(|number| self.retire(number));
        if has_lost_notes {
            // A lease that has been lost would never be lent again. Groups go on from their offsets.
            self.shares = Shares::default();
        }
    }

    pub(super) fn add(&mut self, value: u64, number: u64, uptime_ms: u64) {
        match Hold::decode(value) {
            Hold::Timer { due_ms } => self.timers.add(Timer { due_ms, number }),
            Hold::Transaction { wait_ms } => {
                self.transactions.add(number, uptime_ms.saturating_add(wait_ms))
            }
            Hold::Staged => _ = self.staged.insert(number),
        }
    }

    pub(super) fn is_held(&self, number: u64) -> bool {
        self.timers.contains(number)
            || self.transactions.contains(number)
            || self.staged.contains(number)
    }

    pub(super) fn retire(&mut self, number: u64) {
        self.timers.retire(number);
        self.transactions.retire(number);
        self.staged.remove(number);
    }

    pub fn snapshot(&self) -> Vec<u8> {
        codec::encode(&Saved {
            offsets: self.offsets.save(),
            timers: self.timers.save(),
            transactions: self.transactions.save(),
            locks: self.locks.save(),
            shares: self.shares.save(),
            finished: self.finished.save(),
            staged: self.staged.clone().into(),
        })
    }
}

impl Replay for Ledger {
    fn restore(&mut self, snapshot: &[u8]) -> Option<()> {
        let Saved { offsets, timers, transactions, locks, shares, finished, staged } =
            codec::decode(snapshot)?;
        let (timers, transactions) =
            (Timers::restore(&timers)?, Transactions::restore(transactions));
        *self =
            Self { timers, transactions, staged: Arc::unwrap_or_clone(staged), ..Self::default() };
        self.finished.restore(finished);
        self.offsets.restore(offsets);
        shares.into_iter().for_each(|share| self.shares.restore(share));
        locks.into_iter().for_each(|holder| self.locks.restore(holder));
        Some(())
    }

    fn apply(&mut self, note: &[u8]) -> Option<()> {
        match codec::decode(note)? {
            Note::Offsets(commits) => self.offsets.restore(commits),
            Note::Forgotten(queue, group) => self.offsets.forget(queue, group),
            Note::Finished(additions) => self.finished.restore(additions),
            Note::Dated(lane) => _ = self.finished.date(lane),
            Note::Shares(changes) => {
                changes.into_iter().for_each(|change| self.shares.restore(change))
            }
            Note::Retired(retired) => retired.into_iter().for_each(|number| self.retire(number)),
            Note::Answers { number, answers } => self.transactions.set_answers(number, answers),
            Note::Locks(holders) => {
                holders.into_iter().for_each(|holder| self.locks.restore(holder))
            }
        }
        Some(())
    }

    fn hold(&mut self, value: u64, number: u64, uptime_ms: u64) -> Option<()> {
        match Hold::decode(value) {
            Hold::Timer { .. } => self.timers.add_unscheduled(number),
            Hold::Transaction { .. } | Hold::Staged => self.add(value, number, uptime_ms),
        }
        Some(())
    }
}
