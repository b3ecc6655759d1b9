//! A host's part in [leases](super::leases): it answers borrowers once their changes are written, and
//! tells the cores that found a queue wanting when to ask again.

use std::collections::{BTreeMap, BTreeSet};

use kerolox_runtime::Now;
use kerolox_store::{QueueId, QueueSpan};

use super::leases::{Borrow, Lease, Lent, ShareKey, Start};
use super::ledger::Note;
use super::offsets::is_young;
use super::{Host, Waiting};
use crate::message::{Message, Outbox, Reply};
use crate::{Error, GroupId};

/// A new deadline for a lease.
#[derive(Clone, Copy)]
pub struct Extension {
    pub offset: u64,
    pub old_token: u64,
    pub new_token: u64,
    pub duration_ms: u64,
    /// The consumer has not tried the message, so this delivery is not to be counted.
    pub untried: bool,
}

/// An answer that waits for a write.
pub(crate) enum Owed {
    Lent(Lent, Reply<Lent>),
    Changed(Reply<bool>),
}

#[derive(Default)]
pub(super) struct Lending {
    changed: BTreeSet<ShareKey>,
    owed: Vec<Owed>,
    /// The cores that have been told that a share has nothing.
    wanting: BTreeMap<ShareKey, BTreeSet<usize>>,
    /// Leases that ran out up to this time have been announced.
    announced_ms: u64,
}

impl Host {
    pub(super) fn lend(
        &mut self,
        (queue, span): (QueueId, QueueSpan),
        borrow: Borrow,
        reply: Reply<Lent>,
        now: Now,
        out: &mut Outbox,
    ) {
        let key = (queue, borrow.group);
        let from_start = match borrow.start {
            Start::First => true,
            Start::Last => false,
            Start::LastUnlessYoung => is_young(&span, now.wall_ms),
        };
        let stored = self.ledger.offsets.get(queue, borrow.group);
        let offset =
            stored.unwrap_or(if from_start { span.offsets.start } else { span.offsets.end });
        let share =
            self.ledger.shares.open(key, offset.clamp(span.offsets.start, span.offsets.end));
        let finished_to = share.finished_to();
        share.expire(span.offsets.start);
        let uptime_ms = self.log.uptime_ms(now);
        let lent = share.lend(&mut self.log, queue, &borrow, uptime_ms);
        // The first request fixes where the group starts, even if there is nothing yet. And leases can
        // end here, after which the share goes on from the group's offset.
        if stored.is_none() || share.finished_to() != finished_to || matches!(lent, Ok(Ok(_))) {
            self.share_changed(key, now);
        }
        match lent {
            Ok(Ok(lent)) => {
                let bytes = lent.parts.iter().map(|part| part.bytes().len() as u64).sum();
                let tally = crate::Tally { messages: lent.messages.len() as u64, bytes };
                self.waits.handouts.handle_given(key, 0, tally, now.steady_ms);
                self.lending.owed.push(Owed::Lent(lent, reply))
            }
            Ok(Err(lack)) => {
                self.lending.wanting.entry(key).or_default().insert(reply.core());
                out.send(reply.core(), Message::Lacking(key, Some((borrow.declined_token, lack))));
                out.answer(reply, Ok(Lent::default()));
            }
            Err(error) => out.answer(reply, Err(error.into())),
        }
    }

    /// It is taken even from a consumer whose lease has run out, since the work has been done.
    pub(super) fn acknowledge(
        &mut self,
        key: ShareKey,
        (offsets, in_order): (&[u64], bool),
        reply: Reply<bool>,
        now: Now,
        out: &mut Outbox,
    ) {
        let Some(share) = self.ledger.shares.0.get_mut(&key) else {
            return out.answer(reply, Ok(false));
        };
        let ended = offsets
            .iter()
            .fold(false, |ended, &offset| share.acknowledge(offset, in_order) | ended);
        if !ended {
            // The first acknowledgement may still be on its way to the disk.
            self.lending.changed.insert(key);
            return self.lending.owed.push(Owed::Changed(reply));
        }
        self.lease_changed(key, reply, now, out);
    }

    pub(super) fn extend(
        &mut self,
        key: ShareKey,
        extension: Extension,
        reply: Reply<bool>,
        now: Now,
        out: &mut Outbox,
    ) {
        let Extension { offset, old_token, new_token: token, duration_ms, untried } = extension;
        let held =
            self.ledger.shares.0.get_mut(&key).and_then(|share| Some((share.get(offset)?, share)));
        let Some((lease, share)) =
            held.filter(|(lease, _)| lease.token == old_token && !lease.is_done)
        else {
            return out.answer(reply, Ok(false));
        };
        let deliveries = lease.deliveries.saturating_sub(untried.into());
        share.change(
            offset,
            Some(Lease {
                token,
                until_ms: self.log.uptime_ms(now) + duration_ms,
                deliveries,
                ..lease
            }),
        );
        self.lease_changed(key, reply, now, out);
    }

    fn lease_changed(&mut self, key: ShareKey, reply: Reply<bool>, now: Now, out: &mut Outbox) {
        self.share_changed(key, now);
        self.lending.owed.push(Owed::Changed(reply));
        self.announce(|wanting| wanting == key, key.0, out);
    }

    pub(super) fn share_changed(&mut self, key: ShareKey, now: Now) {
        if let Some(share) = self.ledger.shares.0.get(&key) {
            self.ledger.offsets.set(key.0, key.1, share.finished_to(), now.steady_ms);
            self.lending.changed.insert(key);
        }
    }

    /// All the changes of one turn share a note.
    pub(super) fn write_leases(&mut self, now: Now) {
        if self.lending.changed.is_empty() {
            return;
        }
        let changed = std::mem::take(&mut self.lending.changed);
        let changes =
            changed.into_iter().filter_map(|key| self.ledger.shares.take_unwritten(key)).collect();
        // A share with no leases goes on from its group's offset, so the two are written together.
        let mut batch = self.unwritten_offsets(true, now).unwrap_or_default();
        Note::Shares(changes).push_to(&mut batch);
        self.log.submit(batch, Waiting::Leases(std::mem::take(&mut self.lending.owed)));
    }

    pub(super) fn answer_borrowers(owed: Vec<Owed>, written: &Result<(), Error>, out: &mut Outbox) {
        for owed in owed {
            match owed {
                Owed::Lent(lent, reply) => out.answer(reply, written.clone().map(|()| lent)),
                Owed::Changed(reply) => out.answer(reply, written.clone().map(|()| true)),
            }
        }
    }

    /// Tells the cores that are waiting for the chosen shares of a queue to ask again.
    pub(super) fn announce(
        &mut self,
        chosen: impl Fn(ShareKey) -> bool,
        queue: QueueId,
        out: &mut Outbox,
    ) {
        let of_queue = (queue, GroupId(0))..=(queue, GroupId(u64::MAX));
        for (key, cores) in self.lending.wanting.extract_if(of_queue, |&key, _| chosen(key)) {
            cores.into_iter().for_each(|core| out.send(core, Message::Lacking(key, None)));
        }
    }

    pub(super) fn announce_overdue(&mut self, now: Now, out: &mut Outbox) {
        let uptime_ms = self.log.uptime_ms(now);
        let since_ms = std::mem::replace(&mut self.lending.announced_ms, uptime_ms);
        let overdue = |key: &&ShareKey| {
            self.ledger
                .shares
                .0
                .get(key)
                .is_some_and(|share| share.ran_out_between(since_ms, uptime_ms))
        };
        for key in Vec::from_iter(self.lending.wanting.keys().filter(overdue).copied()) {
            self.announce(|wanting| wanting == key, key.0, out);
        }
    }
}
