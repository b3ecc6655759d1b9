//! One log of messages with all that belongs to its queues, on the core that owns it.

mod arrivals;
mod endings;
mod fetching;
mod handouts;
mod leases;
mod ledger;
mod lending;
mod locks;
mod lookups;
mod mail;
mod offsets;
mod releases;
mod requests;
mod standing;
mod syncing;
#[cfg(test)]
mod tests;
mod timers;
mod transactions;
mod waits;

use std::collections::VecDeque;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Committed, IdMap, Log, LogId, QueueId, Role};

use arrivals::Arrivals;
use endings::Ending;
use fetching::Watchers;
pub use fetching::{Catch, Fetch, Fetched, Want};
pub use leases::{Borrow, Lent, Start};
pub(crate) use leases::{Lack, ShareKey};
pub(crate) use ledger::Ledger;
use ledger::Note;
pub use lending::Extension;
use lending::{Lending, Owed};
pub use locks::Claimant;
use locks::LockKey;
use lookups::Errand;
use mail::Mail;
pub use mail::{Consumer, Delivery, Depth, Parcel, Proviso, Settlement, Ticket};
pub(crate) use mail::{Forwarded, MailRequest};
pub use offsets::Bookmark;
use releases::Releases;
pub use standing::{Fate, Standing};
use syncing::Syncing;
pub use transactions::CheckPolicy;
use waits::Waits;
pub use waits::{MAX_WAIT_MS, Pull, Pulled};

use crate::message::{Message, Outbox, Reply};
use crate::{Catalog, Change, Error, PeerId, RetentionPolicy, Tally, Topic};

const LOCK_EXPIRY_CHECK_MS: u64 = 250;

/// What to do once a batch is committed.
pub(crate) enum Waiting {
    /// With its number among them.
    Arrival(u64),
    Reply(Option<Reply<()>>),
    Lock(LockKey, Arc<str>, Reply<bool>),
    Leases(Vec<Owed>),
    /// The numbers of held messages that it delivers, or of one that it drops.
    Delivery(Vec<u64>),
    Discard(u64, Option<Reply<bool>>),
    Ending(Ending),
    /// With how many letters it has dropped.
    Purge(u64, Reply<u64>),
    Unstaged(Vec<u64>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policies {
    pub checks: CheckPolicy,
    pub retention: RetentionPolicy,
}

pub(crate) struct Host {
    id: LogId,
    cores: usize,
    pub log: Log<Waiting>,
    ledger: Ledger,
    policies: Policies,
    /// With the catalog's overrides.
    pub retention: RetentionPolicy,
    received: IdMap<QueueId, Tally>,
    pub received_in_all: Tally,
    arrivals: Arrivals,
    waits: Waits,
    watchers: Watchers,
    /// Those that are written, and wait for their staged messages to be released.
    endings: Vec<Ending>,
    syncing: Syncing,
    mail: Mail,
    releases: Releases,
    lending: Lending,
    pub errands: VecDeque<Errand>,
    lock_check_ms: u64,
    stopping: bool,
    /// Whether enough replicas would have what it delivers.
    pub may_deliver: bool,
}

impl Host {
    pub fn new(
        (id, cores): (LogId, usize),
        log: Log<Waiting>,
        ledger: Ledger,
        policies: Policies,
    ) -> Self {
        let (received, received_in_all, waits, releases, lending, errands) = Default::default();
        Self {
            id,
            cores,
            may_deliver: log.role() == Role::Master,
            log,
            ledger,
            policies,
            retention: policies.retention,
            received,
            received_in_all,
            arrivals: Arrivals::default(),
            waits,
            watchers: Watchers::default(),
            endings: Vec::new(),
            syncing: Syncing::default(),
            mail: Mail::default(),
            releases,
            lending,
            errands,
            lock_check_ms: 0,
            stopping: false,
        }
    }

    pub fn handle_change(&mut self, change: &Change, now: Now, out: &mut Outbox) {
        match change {
            Change::PutTopic(topic) => {
                let retention = self.retention.apply(&topic.settings);
                topic.queues_on(self.id).for_each(|queue| self.log.add_queue(queue, retention));
                name_queues(&mut self.log, self.id, topic);
            }
            &Change::Floor(place, offset) => self.log.set_floor(place.queue, offset),
            Change::DeleteTopic(topic) => {
                for queue in topic.queues_on(self.id) {
                    self.log.remove_queue(queue);
                    self.received.remove(&queue);
                    self.ledger.offsets.forget_queue(queue);
                    self.ledger.shares.0.retain(|&(shared, _), _| shared != queue);
                    self.announce(|_| true, queue, out);
                    self.tell_watchers(queue, out);
                    self.waits.wake(&mut self.log, queue, now.steady_ms, out);
                }
                self.waits
                    .handouts
                    .by_share
                    .retain(|&(queue, _), _| self.log.span(queue).is_some());
            }
            Change::DeleteGroup(_, deleted) => {
                self.ledger.retain(|_, group| group != *deleted);
                self.waits.handouts.by_share.retain(|(_, group), _| group != deleted);
            }
            Change::Post(revision) => self.handle_revision(revision, now, out),
            Change::Logs(_)
            | Change::UsedIds { .. }
            | Change::PutGroup(..)
            | Change::PutInterest(..)
            | Change::SetUser(..)
            | Change::Transaction(..)
            | Change::Overrides(_) => {}
        }
    }

    pub fn handle_overrides(&mut self, catalog: &Catalog) {
        let retention = self.policies.retention.in_force(&catalog.overrides);
        if std::mem::replace(&mut self.retention, retention) != retention {
            for (queue, settings) in catalog.queues_on(self.id) {
                self.log.add_queue(queue, retention.apply(settings));
            }
        }
    }

    pub fn handle_tick(&mut self, now: Now, out: &mut Outbox) {
        self.log.handle_tick(now);
        self.waits.handle_tick(&mut self.log, now.steady_ms, out);
        // While notes are waiting for room, offsets gather in memory instead.
        if self.log.blockage().is_none() {
            self.write_offsets(false, now);
        }
        if self.stopping {
            return;
        }
        self.tick_mail(now);
        if self.log.role() == Role::Slave {
            return;
        }
        self.check_transactions(now, out);
        self.announce_overdue(now, out);
        if now.steady_ms >= self.lock_check_ms {
            self.lock_check_ms = now.steady_ms + LOCK_EXPIRY_CHECK_MS;
            let expired = self.ledger.locks.expire(now.steady_ms);
            self.free_locks(expired, out);
        }
    }

    /// Collects the log's output. It follows every input.
    pub fn advance(&mut self, now: Now, out: &mut Outbox) {
        while let Some(queue) = self.log.poll_readable() {
            self.tell_watchers(queue, out);
            self.announce(|_| true, queue, out);
            self.waits.wake(&mut self.log, queue, now.steady_ms, out);
            self.mail.handle_readable(queue);
        }
        self.log.replay_copied(&mut self.ledger);
        self.write_leases(now);
        while let Some(committed) = self.log.poll_committed() {
            self.handle_committed(committed, now, out);
        }
        self.advance_endings(out);
        self.answer_synced(out);
        if self.may_deliver {
            self.release(now, out);
        }
        self.log.offer_holds(now, || self.ledger.held());
        self.log.offer_snapshot(now, || self.ledger.snapshot());
    }

    /// Ends the waits for messages, and starts no more work of its own.
    pub fn begin_stopping(&mut self, now: Now, out: &mut Outbox) {
        self.stopping = true;
        self.log.begin_stopping();
        self.refuse_getters(out);
        self.waits.release(&mut self.log, now.steady_ms, out);
    }

    pub fn end_waits_of(&mut self, peer: PeerId, now: Now, out: &mut Outbox) {
        self.forget_watcher(peer);
        self.waits.end(&mut self.log, |pull| pull.peer == peer, now.steady_ms, out);
    }

    /// Whether every outcome that it has been told is on its way to the log.
    pub fn has_delivered(&self) -> bool {
        self.releases.is_idle() && !self.mail.is_forwarding()
            || !self.may_deliver
            || self.log.failure().is_some()
    }

    pub fn close(&mut self, now: Now) {
        self.write_offsets(true, now);
        self.write_finished();
        self.log.close();
    }

    fn handle_committed(
        &mut self,
        Committed { token, batch, result }: Committed<Waiting>,
        now: Now,
        out: &mut Outbox,
    ) {
        let written = result.clone().map_err(Error::Write);
        match token {
            Waiting::Arrival(number) => {
                self.handle_arrival_committed(number, (batch, result), now, out)
            }
            Waiting::Purge(count, reply) => out.answer(reply, written.map(|()| count)),
            Waiting::Unstaged(numbers) => numbers
                .into_iter()
                .filter(|_| written.is_ok())
                .for_each(|it| self.ledger.retire(it)),
            Waiting::Reply(reply) => out.answer_if_asked(reply, written),
            Waiting::Lock(key, client_id, reply) => {
                written.iter().for_each(|()| self.ledger.locks.handle_written(&key, &client_id));
                out.answer(reply, written.map(|()| true));
            }
            Waiting::Ending(ending) => self.handle_ending_written(ending, written, out),
            Waiting::Leases(owed) => Self::answer_borrowers(owed, &written, out),
            Waiting::Delivery(numbers) => self.handle_delivered(numbers, written.is_ok(), now),
            Waiting::Discard(number, reply) => {
                self.handle_discarded(number, &written, out);
                out.answer_if_asked(reply, written.map(|()| true));
            }
        }
    }

    /// Writes that the locks are free, and tells those who were refused them to try again.
    fn free_locks(&mut self, freed: Vec<(LockKey, Option<Claimant>)>, out: &mut Outbox) {
        if freed.is_empty() {
            return;
        }
        let note = Note::Locks(freed.iter().map(|(key, _)| (key.clone(), None)).collect());
        self.log.submit(note.into_batch(), Waiting::Reply(None));
        let waiting =
            freed.into_iter().filter_map(|(_, next)| next.map(|next| (next.peer, next.group)));
        for (peer, group) in std::collections::BTreeSet::from_iter(waiting) {
            out.send(peer.core, Message::Rebalance { peer, group });
        }
    }

    fn unwritten_offsets(&mut self, hurry: bool, now: Now) -> Option<Batch> {
        Some(Note::Offsets(self.ledger.offsets.poll_unwritten(hurry, now.steady_ms)?).into_batch())
    }

    fn write_offsets(&mut self, hurry: bool, now: Now) {
        if self.log.role() != Role::Slave
            && let Some(batch) = self.unwritten_offsets(hurry, now)
        {
            self.log.submit(batch, Waiting::Reply(None));
        }
    }
}

pub(crate) fn name_queues<T>(log: &mut Log<T>, id: LogId, topic: &Topic) {
    for (place, number) in topic.places.iter().zip(0..).filter(|(place, _)| place.log == id) {
        log.name_queue(place.queue, topic.name.clone(), number);
    }
}
