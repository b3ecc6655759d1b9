//! Decides every change to the catalog and to group membership, on one core.
//!
//! A catalog change is written to the metadata log, then published, and answered once every core
//! has seen it. So whatever a client does next, on any connection, finds it in place. Membership
//! takes the same road without the write.

mod transacting;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Log, Producer, QueueId, Replay, codec};

use crate::assembly::{Assemblies, Motion};
use crate::atomic::{Coordinator, Step};
use crate::members::{GroupChange, Members};
use crate::message::{Command, Edit, Message, Outbox, Reply, Update};
use crate::notices::Notices;
use crate::post::Amendment;
use crate::producers::Producers;
use crate::{
    Actions, Caller, Catalog, Change, Error, GroupId, Kind, MAX_QUEUES, Membership, Profile,
};

const EXPIRY_CHECK_MS: u64 = 1_000;
/// After a restart, an assembly waits for its members' next heartbeats, so that the first to come is not given
/// what the others still have.
const REGROUPING_MS: u64 = 3_500;

/// What to publish once it is written, and whom to answer once it is seen.
pub(crate) type Proposal = (Option<Change>, Option<Asker>);
pub(crate) type MetadataLog = Log<Proposal>;

pub(crate) enum Asker {
    Plain(Reply<()>),
    Producer(Reply<Producer>, Producer),
}

impl Asker {
    fn answer(self, result: Result<(), Error>, out: &mut Outbox) {
        match self {
            Self::Plain(reply) => out.answer(reply, result),
            Self::Producer(reply, producer) => out.answer(reply, result.map(|()| producer)),
        }
    }
}

pub(crate) struct Control {
    pub log: MetadataLog,
    /// Includes the changes that are still being written.
    catalog: Catalog,
    /// Does not. Slaves learn of a change only from its note, so no snapshot may run ahead of that.
    written: Catalog,
    pub members: Members,
    pub producers: Producers,
    pub assemblies: Assemblies,
    /// The first tick's time, and the first group that is newer than that.
    started: Option<(u64, GroupId)>,
    coordinator: Coordinator,
    sweep_due_ms: u64,
    notices: Notices,
    expiry_due_ms: u64,
    /// For each publication that some core has yet to see, who is waiting for it.
    unseen: VecDeque<Option<Asker>>,
    /// How many of those each core has seen.
    seen: Vec<usize>,
}

impl Control {
    pub fn new(log: MetadataLog, written: Catalog, catalog: Catalog, cores: usize) -> Self {
        let (members, producers, notices, unseen) = Default::default();
        Self {
            log,
            catalog,
            written,
            members,
            producers,
            assemblies: Assemblies::default(),
            started: None,
            coordinator: Coordinator::default(),
            sweep_due_ms: 0,
            notices,
            expiry_due_ms: 0,
            unseen,
            seen: vec![0; cores],
        }
    }

    pub fn handle_command(&mut self, command: Command, now: Now, out: &mut Outbox) {
        let (changes, reply) = match command {
            Command::Edit(edit, reply) => return self.edit(edit, Some(reply), out),
            Command::Abandon(_) if self.log.is_stopping() => return,
            Command::Abandon(mailbox) => {
                return self.edit(Edit::Post(Amendment::DeleteMailbox(mailbox)), None, out);
            }
            Command::Assemble(group, motion) => return self.assemble(group, motion, now, out),
            Command::Transact(name, intent, reply) => {
                return self.transact(name, (*intent, reply), now, out);
            }
            Command::Ended(name, result) => return self.handle_ended(name, result, now, out),
            Command::ClientIds(group, reply) => {
                return out.answer(reply, Ok(self.members.client_ids(&group)));
            }
            Command::Heartbeat(peer, mut memberships, reply) => {
                let intrudes = |it: &mut Membership| {
                    let group = self.catalog.group_id(&it.group);
                    it.profile.manner != Profile::ASSEMBLED
                        && group.is_some_and(|it| self.assemblies.has(it))
                };
                let intruder = memberships.extract_if(.., intrudes).last();
                let renew = |membership| self.members.renew(peer, membership, now.steady_ms);
                let changes = memberships.into_iter().filter_map(renew).collect();
                let Some(Membership { group, .. }) = intruder else {
                    return self.publish_groups(changes, Some(reply), now, out);
                };
                let reason = format!(
                    "the group {group} has Kafka members. Give each protocol a group of its own"
                );
                out.answer(reply, Err(Error::Invalid(reason)));
                (changes, None)
            }
            Command::Leave(peer, group, reply) => {
                (Vec::from_iter(self.members.leave(peer, group)), Some(reply))
            }
            Command::Disconnect(peer) => {
                self.producers.disconnect(peer);
                (self.members.disconnect(peer), None)
            }
            Command::Introduce(peer, client) => return self.producers.introduce(peer, client),
            Command::AnswerTo(peer, name, caller) => {
                self.producers.callers.insert(peer, caller);
                return self.producers.add(peer, name);
            }
            Command::StopAnsweringTo(peer, name) => return self.producers.remove(peer, &name),
            Command::Tell(name, topic, notice, reply) => {
                let may_send = |caller: Caller| {
                    topic.iter().all(|it| caller.may(Actions::PUB, Kind::Topic, it))
                };
                let peer = self.producers.choose(&name, |caller| {
                    caller.renewed(&self.written.users).is_some_and(may_send)
                });
                if let Some(peer) = peer {
                    out.send(peer.core, Message::Tell { peer, notice });
                }
                return out.answer(reply, Ok(peer.is_some()));
            }
        };
        self.publish_groups(changes, reply, now, out);
    }

    pub fn handle_seen(&mut self, core: usize, out: &mut Outbox) {
        self.seen[core] += 1;
        if !self.seen.contains(&0) {
            self.seen.iter_mut().for_each(|seen| *seen -= 1);
            if let Some(Some(reply)) = self.unseen.pop_front() {
                reply.answer(Ok(()), out);
            }
        }
    }

    pub fn begin_stopping(&mut self, out: &mut Outbox) {
        self.log.begin_stopping();
        self.assemblies.begin_stopping(out);
        self.refuse_transactions(&Error::Stopping, out);
    }

    pub fn pending_offsets(&self, group: GroupId) -> BTreeSet<QueueId> {
        self.catalog.transactions.pending_offsets(group)
    }

    fn assemble(&mut self, group: GroupId, motion: Motion, now: Now, out: &mut Outbox) {
        let restarted = self.started.filter(|&(_, first_new)| group < first_new);
        let opens_ms = restarted.map_or(0, |(started_ms, _)| started_ms + REGROUPING_MS);
        self.assemblies.handle_motion(group, motion, (now.steady_ms, opens_ms), out);
    }

    pub fn handle_tick(&mut self, now: Now, out: &mut Outbox) {
        self.log.handle_tick(now);
        self.started.get_or_insert((now.steady_ms, self.catalog.next_group()));
        self.assemblies.handle_tick(now.steady_ms, out);
        self.notices
            .poll_owed(now.steady_ms)
            .into_iter()
            .for_each(|group| self.notify(&group, out));
        if now.steady_ms >= self.expiry_due_ms {
            self.expiry_due_ms = now.steady_ms + EXPIRY_CHECK_MS;
            let changes = self.members.expire(now.steady_ms);
            self.publish_groups(changes, None, now, out);
            self.tend_transactions(now, out);
        }
    }

    /// Collects the log's output.
    pub fn advance(&mut self, now: Now, out: &mut Outbox) {
        while let Some(committed) = self.log.poll_committed() {
            let (change, reply) = committed.token;
            match committed.result {
                Ok(()) => self.handle_written(change, reply, now, out),
                Err(error) => {
                    reply.into_iter().for_each(|it| it.answer(Err(error.clone().into()), out))
                }
            }
        }
        let mut copied = Copied(Vec::new());
        self.log.replay_copied(&mut copied);
        if !copied.0.is_empty() {
            copied.0.iter().for_each(|change| self.written.change(change));
            self.publish(copied.0.into_iter().map(Update::Catalog).collect(), None, out);
        }
        self.log.offer_holds(now, Default::default);
        self.log.offer_snapshot(now, || self.written.snapshot());
    }

    fn handle_written(
        &mut self,
        change: Option<Change>,
        asker: Option<Asker>,
        now: Now,
        out: &mut Outbox,
    ) {
        let mut decided = None;
        match &change {
            Some(Change::PutTopic(new))
                if self
                    .written
                    .topic(&new.name)
                    .is_none_or(|old| old.places.len() < new.places.len()) =>
            {
                self.assemblies.handle_more_queues(&new.name, now.steady_ms, out)
            }
            Some(Change::Transaction(name, Step::Decide { .. } | Step::Put(_))) => {
                decided = Some(name.clone())
            }
            _ => {}
        }
        change.iter().for_each(|change| self.written.change(change));
        self.publish(change.into_iter().map(Update::Catalog).collect(), asker, out);
        decided.iter().for_each(|name| self.ask_to_end(name, out));
    }

    fn edit(&mut self, edit: Edit, reply: Option<Reply<()>>, out: &mut Outbox) {
        let catalog = &self.catalog;
        let change = match edit {
            Edit::PutTopic { settings, .. } if settings.queues() > MAX_QUEUES => {
                return out.answer_if_asked(reply, Err(Error::TooManyQueues));
            }
            Edit::PutTopic { name, settings, replace } => (replace
                || catalog.topic(&name).is_none())
            .then(|| catalog.plan_topic(name, settings)),
            Edit::PutInterest { group, topic, manner } => {
                catalog.plan_interest(group, topic, manner)
            }
            Edit::DeleteTopic(name) => catalog.topic(&name).cloned().map(Change::DeleteTopic),
            Edit::PutGroup { name, settings, replace } => (replace
                || catalog.group(&name).is_none())
            .then(|| catalog.plan_group(name, settings)),
            Edit::DeleteGroup { name, keep_offsets } => {
                catalog.plan_group_deletion(name, keep_offsets)
            }
            Edit::Planned(plan) => match plan(catalog) {
                Ok(change) => Some(change),
                Err(error) => return out.answer_if_asked(reply, Err(error)),
            },
            Edit::Post(amendment) => match catalog.plan_amendment(amendment) {
                Ok(change) => change,
                Err(error) => return out.answer_if_asked(reply, Err(error)),
            },
        };
        let admitted = change.iter().try_for_each(|change| catalog.admit(change));
        if let Some(error) = admitted.err().or(self.log.blockage().map(Error::Write)) {
            return out.answer_if_asked(reply, Err(error));
        }
        self.write(change, reply.map(Asker::Plain));
    }

    /// An edit that changes nothing still goes through the log, behind the one that made it so.
    fn write(&mut self, change: Option<Change>, asker: Option<Asker>) {
        let mut batch = Batch::default();
        if let Some(change) = &change {
            self.catalog.change(change);
            batch = Batch::note(codec::encode(change));
        }
        self.log.submit(batch, (change, asker));
    }

    fn publish_groups(
        &mut self,
        changes: Vec<GroupChange>,
        reply: Option<Reply<()>>,
        now: Now,
        out: &mut Outbox,
    ) {
        let mut updates = Vec::new();
        for GroupChange { group, subscriptions, rebalance } in changes {
            if rebalance && self.notices.request(&group, self.members.size(&group), now.steady_ms) {
                self.notify(&group, out);
            }
            updates.push(Update::Subscriptions(group, Arc::new(subscriptions)));
        }
        if updates.is_empty() && self.unseen.is_empty() {
            out.answer_if_asked(reply, Ok(()));
        } else if !updates.is_empty() || reply.is_some() {
            self.publish(updates.into(), reply.map(Asker::Plain), out);
        }
    }

    fn notify(&self, group: &Arc<str>, out: &mut Outbox) {
        if let Some(conflict) = self.members.conflict(group) {
            tracing::warn!(?group, "check this group: {conflict}");
        }
        if self.catalog.group(group).is_none_or(|group| group.settings.notify_members) {
            self.members.peers(group).for_each(|peer| {
                out.send(peer.core, Message::Rebalance { peer, group: group.clone() })
            });
        }
    }

    fn publish(&mut self, updates: Arc<[Update]>, reply: Option<Asker>, out: &mut Outbox) {
        self.unseen.push_back(reply);
        (0..self.seen.len()).for_each(|core| out.send(core, Message::Publish(updates.clone())));
    }
}

/// The changes that a slave's metadata log has committed.
struct Copied(Vec<Change>);

impl Replay for Copied {
    /// It has only what the notes before it have.
    fn restore(&mut self, _: &[u8]) -> Option<()> {
        Some(())
    }

    fn apply(&mut self, note: &[u8]) -> Option<()> {
        self.0.push(codec::decode(note)?);
        Some(())
    }

    fn hold(&mut self, _: u64, _: u64, _: u64) -> Option<()> {
        None
    }
}
