//! One mailbox, as its host has it.

use std::collections::VecDeque;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Limits, QueueId, ReadError};
use roaring::RoaringTreemap;

use super::burying::Burial;
use super::closing::Proviso;
use super::consumers::{Consumers, Delivery, Ticket};
use super::lane::{Lane, Shelf};
use crate::message::{Message, Outbox, Reply};
use crate::post::{Mailbox, Outline, Overflow, Reason};
use crate::{Error, Notice, Tally};

const DEALT_AT_ONCE: Limits = Limits { records: 1_024, bytes: 512 << 10 };
/// After a read or a dead letter's write has failed.
pub(super) const RETRY_MS: u64 = 250;
/// The date may be changed, so no alarm that goes by it is set further ahead.
const LONGEST_ALARM_MS: u64 = 10_000;

/// A letter, with how many are left.
pub(crate) type Getter = Reply<Option<(Delivery, u64)>>;

pub(super) struct Postbox {
    pub mailbox: Arc<Mailbox>,
    /// By priority.
    pub lanes: Vec<Lane>,
    pub consumers: Consumers,
    pub getters: VecDeque<Getter>,
    pub burial: Burial,
    /// How many letters it has let in that are still being written, and their bodies' bytes.
    pub admitted: (u64, u64),
    /// It is being deleted.
    pub closed: Option<Proviso>,
    /// It has gone unused for too long, and next asks to be deleted at this time.
    pub reminder_ms: Option<u64>,
    pub given: Tally,
    /// By the steady clock.
    pub used_ms: u64,
    pub alarm_ms: Option<u64>,
    has_failed_to_read: bool,
}

impl Postbox {
    pub fn new(mailbox: Arc<Mailbox>, recovered_to: impl Fn(QueueId) -> u64, now: Now) -> Self {
        Self {
            lanes: mailbox
                .lanes_on(mailbox.log())
                .map(|lane| Lane::new(lane, recovered_to(lane)))
                .collect(),
            consumers: Consumers::new(mailbox.settings.has_one_active_consumer),
            mailbox,
            getters: VecDeque::new(),
            burial: Burial::default(),
            admitted: (0, 0),
            closed: None,
            reminder_ms: None,
            given: Tally::default(),
            used_ms: now.steady_ms,
            alarm_ms: None,
            has_failed_to_read: false,
        }
    }

    /// How many letters wait for a consumer.
    pub fn depth(&self, shelf: &Shelf) -> u64 {
        self.lanes.iter().map(|lane| lane.ready.len() + lane.unknown(shelf)).sum()
    }

    pub fn is_over_limit(&self, letters: u64, more_bytes: u64) -> bool {
        let settings = &self.mailbox.settings;
        let bytes = || more_bytes + self.lanes.iter().map(|lane| lane.ready_bytes).sum::<u64>();
        settings.most_letters.is_some_and(|most| letters > most)
            || settings.most_bytes.is_some_and(|most| bytes() > most)
    }

    pub fn refuses_overflow(&self) -> bool {
        self.mailbox.settings.overflow != Overflow::BuryOldest
    }

    /// For letters that are neither ready nor out any longer.
    pub fn doom(
        &mut self,
        (priority, offsets): (usize, RoaringTreemap),
        reason: Reason,
        shelf: &mut Shelf,
    ) {
        match self.mailbox.settings.dead_letter_exchange {
            _ if offsets.is_empty() => {}
            Some(_) => self.burial.add(self.lanes[priority].queue, reason, offsets),
            None => shelf.finished.finish(self.lanes[priority].queue, offsets),
        }
    }

    /// Returns what it has given out. A new letter is offered once before it can expire, however short its life.
    pub fn tend(&mut self, shelf: &mut Shelf, out: &mut Outbox) -> Tally {
        let is_recovering = self.lanes.iter().any(Lane::is_recovering);
        self.expire(shelf);
        let settings = &self.mailbox.settings;
        let surveyed = self.lanes.iter_mut().try_for_each(|lane| lane.survey(settings, shelf));
        if is_recovering {
            self.expire(shelf);
        }
        let mut given = Tally::default();
        let result = self.deal(shelf, &mut given, out).and(surveyed);
        self.has_failed_to_read = result.is_err();
        result.unwrap_or_else(|error| self.refuse_getters(&error.into(), out));
        for seat in self.consumers.seats.iter_mut().filter(|seat| !seat.hand.is_empty()) {
            let (peer, notice) = (
                seat.consumer.peer,
                Notice::Letters(seat.consumer.number, std::mem::take(&mut seat.hand)),
            );
            out.send(peer.core, Message::Tell { peer, notice });
        }
        self.expire(shelf);
        if !self.refuses_overflow() {
            self.shed(shelf);
        }
        self.given += given;
        given
    }

    fn expire(&mut self, shelf: &mut Shelf) {
        for priority in 0..self.lanes.len() {
            if self.lanes[priority].deadlines.next_ms().is_some_and(|ms| ms <= shelf.now.wall_ms) {
                let expired = self.lanes[priority].take_expired(shelf.now.wall_ms);
                self.doom((priority, expired), Reason::Expired, shelf);
            }
        }
    }

    /// Drops from the head, which is what would be delivered next.
    fn shed(&mut self, shelf: &mut Shelf) {
        let settings = &self.mailbox.settings;
        if settings.most_letters.or(settings.most_bytes).is_none() {
            return;
        }
        let mut letters = self.lanes.iter().map(|lane| lane.ready.len()).sum();
        for priority in (0..self.lanes.len()).rev() {
            let mut dropped = RoaringTreemap::new();
            while let Some(first) =
                self.lanes[priority].ready.min().filter(|_| self.is_over_limit(letters, 0))
            {
                self.lanes[priority].take_one(first);
                dropped.insert(first);
                letters -= 1;
            }
            self.doom((priority, dropped), Reason::Overflow, shelf);
        }
    }

    fn deal(
        &mut self,
        shelf: &mut Shelf,
        given: &mut Tally,
        out: &mut Outbox,
    ) -> Result<(), ReadError> {
        for priority in (0..self.lanes.len()).rev() {
            while !self.lanes[priority].ready.is_empty() {
                let records =
                    self.getters.len() as u32 + self.consumers.demand(DEALT_AT_ONCE.records);
                if records == 0 {
                    return Ok(());
                }
                let Lane { queue, ready, .. } = &mut self.lanes[priority];
                let Some(found) = shelf.read(*queue, ready, Limits { records, ..DEALT_AT_ONCE })?
                else {
                    return Ok(());
                };
                for (offset, record) in found {
                    let bytes = record.bytes().len() as u64;
                    let ticket = Ticket::of(
                        priority as u8,
                        offset,
                        Outline::of(record.bytes()),
                        &self.mailbox.settings,
                    );
                    let delivery = Delivery {
                        ticket,
                        is_repeat: offset < self.lanes[priority].given_to,
                        record,
                    };
                    if let Some(getter) = self.getters.pop_front() {
                        out.answer(getter, Ok(Some((delivery, self.depth(shelf) - 1))));
                    } else if !self.consumers.deal(delivery) {
                        return Ok(());
                    }
                    let lane = &mut self.lanes[priority];
                    lane.take_one(offset);
                    lane.given_to = lane.given_to.max(offset + 1);
                    *given += Tally { messages: 1, bytes };
                }
            }
            if self.lanes[priority].unknown(shelf) > 0 {
                return Ok(());
            }
        }
        self.getters.drain(..).for_each(|getter| out.answer(getter, Ok(None)));
        Ok(())
    }

    pub fn next_alarm_ms(&self, now: Now) -> Option<u64> {
        let due_ms = self.lanes.iter().filter_map(|lane| lane.deadlines.next_ms()).min();
        let expiry_ms =
            due_ms.map(|ms| now.steady_ms + ms.saturating_sub(now.wall_ms).min(LONGEST_ALARM_MS));
        let retry_ms = self.has_failed_to_read.then_some(now.steady_ms + RETRY_MS);
        [expiry_ms, retry_ms, self.burial.paused_to_ms, self.abandoned_ms()]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn refuse_getters(&mut self, error: &Error, out: &mut Outbox) {
        self.getters.drain(..).for_each(|getter| out.answer(getter, Err(error.clone())));
    }

    /// It has been deleted.
    pub fn dismiss_all(mut self, out: &mut Outbox) {
        self.refuse_getters(&Error::Deleted, out);
        for consumer in self.consumers.seats.into_iter().map(|seat| seat.consumer) {
            let (peer, notice) = (consumer.peer, Notice::Dismissed(consumer.number));
            out.send(peer.core, Message::Tell { peer, notice });
        }
    }
}
