//! What a host does for each request about one of its queues.

use kerolox_runtime::Now;
use kerolox_store::QueueId;

use super::ledger::Note;
use super::locks::Claim;
use super::offsets::is_young;
use super::{Borrow, Claimant, Host, Pulled, Waiting};
use crate::Error;
use crate::message::{Outbox, QueueRequest, Reply};

impl Host {
    pub fn handle_request(
        &mut self,
        queue: QueueId,
        request: QueueRequest,
        now: Now,
        out: &mut Outbox,
    ) {
        let Some(span) = self.log.span(queue) else { return request.refuse(Error::Deleted, out) };
        if let Some(error) = self.log.blockage().filter(|_| request.waits_for_a_write()) {
            return request.refuse(error.into(), out);
        }
        let offsets = &mut self.ledger.offsets;
        if let QueueRequest::Commit { group, .. }
        | QueueRequest::Reset { group, .. }
        | QueueRequest::SetBookmark { group, bookmark: Some(_), .. }
        | QueueRequest::MayBookmark(group, ..)
        | QueueRequest::Borrow(Borrow { group, .. }, _) = request
            && let Err(error) = offsets.admit(queue, group)
        {
            return request.refuse(error, out);
        }
        if let QueueRequest::SetBookmark { group, begun_ms, .. } = request
            && let Err(error) = offsets.admit_member((queue, group), begun_ms)
        {
            return request.refuse(error, out);
        }
        match request {
            QueueRequest::Pull(pull, reply) => {
                match offsets.take_reset(queue, pull.group, now.steady_ms) {
                    Some(offset) if offset as i64 != pull.offset => {
                        out.answer(
                            reply,
                            Ok(Pulled { offsets: span.offsets, found: Err(offset), waited: false }),
                        );
                    }
                    _ => self.waits.handle_pull(
                        &mut self.log,
                        queue,
                        (pull, reply),
                        now.steady_ms,
                        out,
                    ),
                }
            }
            QueueRequest::Offsets(reply) => out.answer(reply, Ok(span.offsets)),
            QueueRequest::OffsetAtTime(time_ms, reply) => {
                self.search_by_time(queue, time_ms, reply)
            }
            QueueRequest::MessageAt(offset, reply) => {
                self.look_up(self.log.look_up_at(queue, offset), Into::into, reply, out)
            }
            QueueRequest::GroupOffset { group, zero_if_young, reply } => {
                let zero =
                    (zero_if_young && is_young(&span, now.wall_ms)).then_some(span.offsets.start);
                out.answer(reply, Ok(group.and_then(|group| offsets.get(queue, group)).or(zero)));
            }
            QueueRequest::Commit { group, offset, reply } => {
                offsets.commit(queue, group, offset, now.steady_ms);
                self.waits.handouts.handle_commit((queue, group), offset, now.steady_ms);
                self.announce(|(_, wanting)| wanting == group, queue, out);
                if let Some(reply) = reply {
                    self.answer_once_offsets_are_written(reply, now, out);
                }
            }
            QueueRequest::Reset { group, offset, reply } => {
                if let Some(share) = self.ledger.shares.0.get_mut(&(queue, group)) {
                    share.reset(offset);
                    self.share_changed((queue, group), now);
                    self.write_leases(now);
                    self.announce(|_| true, queue, out);
                }
                self.ledger.offsets.reset(queue, group, offset, now.steady_ms);
                self.waits.handouts.handle_reset((queue, group), offset, now.steady_ms);
                self.waits.end_in(
                    &mut self.log,
                    queue,
                    |pull| pull.group == group,
                    now.steady_ms,
                    out,
                );
                self.answer_once_offsets_are_written(reply, now, out);
            }
            QueueRequest::TimeAt(offset, reply) => self.look_up_time((queue, offset), reply, out),
            QueueRequest::MayBookmark(_, bookmark, reply) => {
                out.answer(reply, offsets.admit_remark(&bookmark))
            }
            QueueRequest::Span(reply) => out.answer(reply, Ok(span)),
            QueueRequest::FirstBornFrom(time_ms, reply) => {
                self.search_births(queue, time_ms, reply)
            }
            QueueRequest::Bookmark(group, reply) => {
                out.answer(reply, Ok(offsets.bookmark(queue, group)))
            }
            QueueRequest::SetBookmark { group, bookmark: Some(bookmark), reply, .. } => {
                if let Err(error) = offsets.admit_remark(&bookmark) {
                    return out.answer(reply, Err(error));
                }
                self.waits.handouts.handle_commit((queue, group), bookmark.offset, now.steady_ms);
                offsets.mark(queue, group, bookmark, now.steady_ms);
                self.answer_once_offsets_are_written(reply, now, out);
            }
            QueueRequest::SetBookmark { group, bookmark: None, reply, .. } => {
                offsets.forget(queue, group);
                self.log.submit(
                    Note::Forgotten(queue, group).into_batch(),
                    Waiting::Reply(Some(reply)),
                );
            }
            QueueRequest::Lock(claimant, reply) => self.lock(queue, claimant, reply, now, out),
            QueueRequest::Unlock { group, client_id } => {
                let key = (queue, group);
                let released = self.ledger.locks.release(&key, &client_id);
                self.free_locks(Vec::from_iter(released.map(|next| (key, next))), out);
            }
            QueueRequest::Borrow(borrow, reply) => {
                self.lend((queue, span), borrow, reply, now, out)
            }
            QueueRequest::Acknowledge { group, offsets, in_order, reply } => {
                self.acknowledge((queue, group), (&offsets, in_order), reply, now, out)
            }
            QueueRequest::Extend(group, extension, reply) => {
                self.extend((queue, group), extension, reply, now, out)
            }
        }
    }

    fn answer_once_offsets_are_written(&mut self, reply: Reply<()>, now: Now, out: &mut Outbox) {
        match self.unwritten_offsets(true, now) {
            None if self.log.is_written() => out.answer(reply, Ok(())),
            // With nothing new, it still waits behind the note that may have its value.
            batch => self.log.submit(batch.unwrap_or_default(), Waiting::Reply(Some(reply))),
        }
    }

    fn lock(
        &mut self,
        queue: QueueId,
        claimant: Claimant,
        reply: Reply<bool>,
        now: Now,
        out: &mut Outbox,
    ) {
        let (key, client_id) = ((queue, claimant.group.clone()), claimant.client_id.clone());
        // Before the claim, because whatever is claimed takes a note to release.
        if let Some(error) = self.log.blockage().filter(|_| !self.ledger.locks.is_held(&key)) {
            return out.answer(reply, Err(error.into()));
        }
        match self.ledger.locks.claim(key.clone(), claimant, now.steady_ms) {
            Claim::Renewed => out.answer(reply, Ok(true)),
            Claim::Refused => out.answer(reply, Ok(false)),
            Claim::Taken if let Some(error) = self.log.blockage() => {
                out.answer(reply, Err(error.into()))
            }
            Claim::Taken => {
                let note = Note::Locks(vec![(key.clone(), Some(client_id.clone()))]);
                self.log.submit(note.into_batch(), Waiting::Lock(key, client_id, reply));
            }
        }
    }
}
