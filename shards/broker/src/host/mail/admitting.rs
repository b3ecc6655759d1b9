//! Lets letters in, and counts them as their mailbox's while they are being written.

use kerolox_runtime::Now;
use kerolox_store::{Batch, QueueId, Rejection};

use super::Mail;
use super::lane::Shelf;
use super::postbox::Postbox;
use crate::host::ledger::Note;
use crate::host::{Host, Waiting};
use crate::post::{LETTER, Outline, Overflow};

/// Letters for one mailbox that are neighbours in their batch.
pub(super) struct Admission {
    mailbox: QueueId,
    letters: u64,
    body_bytes: u64,
}

impl Host {
    /// Comes before a batch is submitted. Returns how many admissions to release once it has ended.
    pub(in crate::host) fn screen_letters(&mut self, batch: &mut Batch, now: Now) -> usize {
        // Their senders are told of a full disk by being made to wait, which cannot stop what is on its way.
        batch.is_promised |= batch.has_only(LETTER);
        let earlier = self.mail.admissions.len();
        batch.screen(LETTER, |lane, is_held, record| {
            let Outline { ttl_ms, body_bytes, .. } = Outline::of(record);
            if ttl_ms.is_some() && self.ledger.finished.date(lane) {
                self.log.submit(Note::Dated(lane).into_batch(), Waiting::Reply(None));
            }
            let postbox = self.mail.of_lane(lane)?;
            let (mailbox, body_bytes) = (postbox.mailbox.id(), body_bytes.into());
            if postbox.must_stay_empty() {
                return Some(Rejection::Overflow);
            }
            let shelf = Shelf { log: &mut self.log, finished: &mut self.ledger.finished, now };
            if !postbox.has_room_for(body_bytes, &shelf) {
                if !is_held && postbox.buries_refused() {
                    postbox.burial.add_refused(record);
                    self.mail.due.insert(mailbox);
                }
                return Some(Rejection::Overflow);
            }
            // One that is held takes no room until it is released, and is then let in whatever the limits.
            if !is_held {
                postbox.admitted = (postbox.admitted.0 + 1, postbox.admitted.1 + body_bytes);
                self.mail.note_admission(Admission { mailbox, letters: 1, body_bytes }, earlier);
            }
            None
        });
        self.mail.admissions.len() - earlier
    }
}

impl Mail {
    /// The first `earlier` are of other batches.
    #[inline]
    fn note_admission(&mut self, new: Admission, earlier: usize) {
        let has_own = self.admissions.len() > earlier;
        match self.admissions.back_mut().filter(|last| has_own && last.mailbox == new.mailbox) {
            Some(last) => {
                last.letters += new.letters;
                last.body_bytes += new.body_bytes;
            }
            None => self.admissions.push_back(new),
        }
    }

    /// The oldest, whose batch has been committed or has failed.
    pub(in crate::host) fn release_admissions(&mut self, count: usize) {
        for Admission { mailbox, letters, body_bytes } in self.admissions.drain(..count) {
            if let Some(Postbox { admitted, .. }) = self.boxes.get_mut(&mailbox) {
                *admitted = (admitted.0 - letters, admitted.1 - body_bytes);
            }
        }
    }
}

impl Postbox {
    #[inline]
    fn has_room_for(&self, body_bytes: u64, shelf: &Shelf) -> bool {
        if !self.refuses_overflow() {
            return true;
        }
        // What consumers are waiting for does not stay.
        let waiting = self.depth(shelf) + self.admitted.0 + 1;
        let staying =
            waiting - u64::from(self.consumers.demand(waiting.min(u32::MAX.into()) as u32));
        staying == 0 || !self.is_over_limit(staying, self.admitted.1 + body_bytes)
    }

    fn buries_refused(&self) -> bool {
        let settings = &self.mailbox.settings;
        settings.overflow == Overflow::RefuseAndBury && settings.dead_letter_exchange.is_some()
    }
}
