//! A host's mailboxes.
//!
//! All that is written down of a letter is that it is [finished](finished). Who has it is known only to that
//! consumer's connection, which holds its [`Ticket`] and always gives that back. So a delivery waits for no write,
//! and whatever is unfinished is ready again when the store is next opened.

mod admitting;
mod burying;
mod closing;
mod consumers;
mod deadlines;
mod finished;
mod lane;
mod postbox;
mod requests;
mod staging;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Batch, QueueId, Replicated, Retention, Role};

pub(crate) use burying::Forwarded;
pub use closing::Proviso;
pub use consumers::{Consumer, Delivery, Settlement, Ticket};
pub(super) use finished::{Finished, Progress};
use lane::Shelf;
use postbox::Postbox;
pub use requests::Depth;
pub(crate) use requests::MailRequest;
pub use staging::Parcel;

use super::{Host, Waiting};
use crate::core::owner;
use crate::message::{CONTROL_CORE, Command, Message, Outbox};
use crate::post::{Mailbox, PostFormat, Revision};
use crate::{Catalog, Error};

/// After a crash, what was finished within this time comes again.
const WRITE_INTERVAL_MS: u64 = 100;

#[derive(Default)]
pub(super) struct Mail {
    /// By their first lanes.
    boxes: BTreeMap<QueueId, Postbox>,
    /// Those that may have something to do now, and those that will at a steady time.
    due: BTreeSet<QueueId>,
    alarms: BTreeSet<(u64, QueueId)>,
    write_ms: u64,
    /// Oldest first.
    admissions: VecDeque<admitting::Admission>,
    unsettled: staging::Unsettled,
}

impl Mail {
    fn of_lane(&mut self, lane: QueueId) -> Option<&mut Postbox> {
        let (_, postbox) = self.boxes.range_mut(..=lane).next_back()?;
        postbox.mailbox.lane_ids().contains(&lane.0).then_some(postbox)
    }

    pub fn is_forwarding(&self) -> bool {
        self.boxes.values().any(|postbox| postbox.burial.away > 0)
    }

    pub fn handle_readable(&mut self, lane: QueueId) {
        let id = self.of_lane(lane).map(|postbox| postbox.mailbox.id());
        self.due.extend(id);
    }
}

impl Host {
    /// For one that the store had when it was opened, or else a new one.
    pub fn add_mailbox(&mut self, mailbox: &Arc<Mailbox>, is_recovered: bool, now: Now) {
        if mailbox.log() != self.id {
            return;
        }
        mailbox.lanes_on(self.id).for_each(|lane| self.log.add_queue(lane, Retention::default()));
        let end =
            |lane| self.log.span(lane).filter(|_| is_recovered).map_or(0, |it| it.offsets.end);
        self.mail.boxes.insert(mailbox.id(), Postbox::new(mailbox.clone(), end, now));
        self.mail.due.insert(mailbox.id());
    }

    pub(super) fn handle_revision(&mut self, revision: &Revision, now: Now, out: &mut Outbox) {
        match revision {
            Revision::PutMailbox(mailbox) => self.add_mailbox(mailbox, false, now),
            Revision::DeleteMailbox(mailbox) => {
                for lane in mailbox.lanes_on(self.id) {
                    self.log.remove_queue(lane);
                    self.received.remove(&lane);
                    self.ledger.finished.forget(lane);
                }
                self.mail
                    .boxes
                    .remove(&mailbox.id())
                    .into_iter()
                    .for_each(|postbox| postbox.dismiss_all(out));
            }
            _ => {}
        }
    }

    pub(super) fn tick_mail(&mut self, now: Now) {
        let rung = self.mail.alarms.extract_if(..(now.steady_ms + 1, QueueId(0)), |_| true);
        self.mail.due.extend(rung.map(|(_, id)| id));
        if now.steady_ms >= self.mail.write_ms && self.log.blockage().is_none() {
            self.mail.write_ms = now.steady_ms + WRITE_INTERVAL_MS;
            self.write_finished();
            self.ledger.finished.free_disk(&mut self.log, now.steady_ms);
        }
    }

    pub(super) fn write_finished(&mut self) {
        if let Some(note) =
            self.ledger.finished.take_unwritten().filter(|_| self.log.role() != Role::Slave)
        {
            self.log.submit(note.into_batch(), Waiting::Reply(None));
        }
    }

    /// Follows [`Host::advance`].
    #[inline]
    pub fn tend_mail(
        &mut self,
        (catalog, format): (&Catalog, &dyn PostFormat),
        now: Now,
        out: &mut Outbox,
    ) {
        if self.mail.due.is_empty()
            || !self.may_deliver
            || self.stopping
            || !self.log.is_confirmed()
        {
            return;
        }
        for id in std::mem::take(&mut self.mail.due) {
            let postbox = self.mail.boxes.get_mut(&id);
            let Some(postbox) = postbox.filter(|it| !self.mail.unsettled.holds_up(&it.mailbox))
            else {
                continue;
            };
            let mut shelf = Shelf { log: &mut self.log, finished: &mut self.ledger.finished, now };
            self.waits.handouts.total += postbox.tend(&mut shelf, out);
            for (log, batch) in postbox.bury(&mut shelf, catalog, format) {
                out.send(
                    owner(log, self.cores),
                    Message::Forward(log, batch, Forwarded { log: self.id, id }),
                );
            }
            if postbox.is_abandoned(now) {
                out.send(CONTROL_CORE, Message::Control(Command::Abandon(postbox.mailbox.clone())));
            }
            let alarm_ms = postbox.next_alarm_ms(now);
            if let Some(old_ms) = std::mem::replace(&mut postbox.alarm_ms, alarm_ms) {
                self.mail.alarms.remove(&(old_ms, id));
            }
            self.mail.alarms.extend(alarm_ms.map(|ms| (ms, id)));
        }
    }

    pub(super) fn answer_forward(&self, from: Forwarded, failed: Option<Batch>, out: &mut Outbox) {
        let failed = failed.map(|batch| (self.id, batch));
        out.send(owner(from.log, self.cores), Message::Forwarded(from, failed));
    }

    /// The batch comes back if it could not be stored.
    pub fn handle_forwarded(
        &mut self,
        id: QueueId,
        refused: Option<(kerolox_store::LogId, Batch)>,
        now: Now,
    ) {
        if let Some(postbox) = self.mail.boxes.get_mut(&id) {
            postbox.burial.handle_forwarded(refused, (&mut self.ledger.finished, now));
            self.mail.due.insert(id);
        }
    }

    pub(super) fn refuse_getters(&mut self, out: &mut Outbox) {
        self.mail
            .boxes
            .values_mut()
            .for_each(|postbox| postbox.refuse_getters(&Error::Stopping, out));
    }
}
