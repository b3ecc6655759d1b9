//! What a host does for each request about one of its mailboxes.

use std::collections::BTreeMap;

use kerolox_runtime::Now;
use kerolox_store::{Batch, IdMap, QueueId, Replicated};
use roaring::RoaringTreemap;

use super::lane::Shelf;
use super::postbox::{Getter, Postbox};
use super::{Consumer, Proviso, Settlement, Ticket};
use crate::host::{Host, Waiting};
use crate::message::{Outbox, Reply};
use crate::post::{Mishap, Reason};
use crate::{Error, PeerId, Tally};

pub(crate) enum MailRequest {
    /// It counts as a use of the mailbox.
    Visit(Reply<Depth>),
    Consume(Consumer, Reply<()>),
    /// It keeps its seat, and is given nothing more. The answer follows its last letters.
    Halt((PeerId, u64), Reply<()>),
    /// The answer says whether it was the last consumer.
    Cancel((PeerId, u64), Reply<bool>),
    Get(Getter),
    Settle((PeerId, u64), Settlement),
    /// The answer says how many letters that has dropped.
    Purge(Reply<u64>),
    /// Comes before a deletion. If that then fails, `Reopen` follows.
    Close {
        proviso: Proviso,
        awaits_dead_letters: bool,
        reply: Reply<Depth>,
    },
    Reopen,
}

/// How a mailbox stands. One that has been deleted is an empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Depth {
    pub ready: u64,
    /// With a consumer.
    pub unacknowledged: u64,
    /// Waiting to be stored as dead letters.
    pub dying: u64,
    pub consumers: u64,
    /// What its lanes take in the log.
    pub stored_bytes: u64,
    pub received: Tally,
    pub given: Tally,
}

impl MailRequest {
    fn refuse(self, error: Error, out: &mut Outbox) {
        match self {
            Self::Visit(reply) | Self::Close { reply, .. } => out.answer(reply, Err(error)),
            Self::Consume(_, reply) | Self::Halt(_, reply) => out.answer(reply, Err(error)),
            Self::Cancel(_, reply) => out.answer(reply, Err(error)),
            Self::Get(reply) => out.answer(reply, Err(error)),
            Self::Purge(reply) => out.answer(reply, Err(error)),
            Self::Settle(..) | Self::Reopen => {}
        }
    }
}

pub(super) fn by_priority(tickets: &[Ticket]) -> BTreeMap<usize, RoaringTreemap> {
    let mut offsets = BTreeMap::<_, RoaringTreemap>::new();
    for some in tickets.chunk_by(|one, next| one.priority == next.priority) {
        offsets.entry(some[0].priority.into()).or_default().extend(some.iter().map(|it| it.offset));
    }
    offsets
}

impl Host {
    pub fn handle_mail_request(
        &mut self,
        id: QueueId,
        request: MailRequest,
        now: Now,
        out: &mut Outbox,
    ) {
        if let Some(error) = self.hindrance_to(&request) {
            return request.refuse(error, out);
        }
        let Some(postbox) = self.mail.boxes.get_mut(&id) else {
            return request.refuse(Error::Deleted, out);
        };
        let mut shelf = Shelf { log: &mut self.log, finished: &mut self.ledger.finished, now };
        self.mail.due.insert(id);
        if !matches!(request, MailRequest::Settle(..)) {
            postbox.used_ms = now.steady_ms;
        }
        match request {
            MailRequest::Visit(_) | MailRequest::Consume(..) | MailRequest::Close { .. }
                if postbox.closed.is_some() =>
            {
                request.refuse(Mishap::Going(postbox.mailbox.name.clone()).into(), out)
            }
            MailRequest::Close { proviso, awaits_dead_letters, reply } => {
                let depth = postbox.standing(&shelf, &self.received);
                let closed = postbox.close(proviso, awaits_dead_letters, depth);
                out.answer(reply, closed.map(|()| depth).map_err(Error::from))
            }
            MailRequest::Reopen => (postbox.closed, postbox.reminder_ms) = (None, None),
            MailRequest::Visit(reply) => out.answer(reply, Ok(self.depth(id, now))),
            MailRequest::Consume(consumer, reply) => {
                let taken = || Mishap::Taken(postbox.mailbox.name.clone()).into();
                out.answer(reply, postbox.consumers.add(consumer).then_some(()).ok_or_else(taken))
            }
            MailRequest::Halt(consumer, reply) => {
                postbox.consumers.halt(consumer);
                out.answer(reply, Ok(()))
            }
            MailRequest::Cancel(consumer, reply) => out.answer(
                reply,
                Ok(postbox.consumers.remove(consumer) && postbox.consumers.seats.is_empty()),
            ),
            MailRequest::Get(getter) => postbox.getters.push_back(getter),
            MailRequest::Settle(consumer, Settlement { finished, returned, rejected, credit }) => {
                postbox.consumers.grant(consumer, credit);
                for (priority, offsets) in by_priority(&finished) {
                    shelf.finished.finish(postbox.lanes[priority].queue, offsets);
                }
                by_priority(&rejected)
                    .into_iter()
                    .for_each(|some| postbox.doom(some, Reason::Rejected, &mut shelf));
                for ticket in returned {
                    postbox.lanes[usize::from(ticket.priority)]
                        .put(ticket, &postbox.mailbox.settings);
                }
            }
            MailRequest::Purge(reply) => {
                let mut count = 0;
                for lane in &mut postbox.lanes {
                    let all = lane.take_all(&shelf);
                    count += all.len();
                    shelf.finished.finish(lane.queue, all);
                }
                let batch = self
                    .ledger
                    .finished
                    .take_unwritten()
                    .map_or_else(Batch::default, |it| it.into_batch());
                self.log.submit(batch, Waiting::Purge(count, reply));
            }
        }
    }

    fn hindrance_to(&self, request: &MailRequest) -> Option<Error> {
        match request {
            MailRequest::Halt(..)
            | MailRequest::Cancel(..)
            | MailRequest::Settle(..)
            | MailRequest::Reopen => None,
            _ if self.stopping => Some(Error::Stopping),
            _ if !self.log.is_confirmed() => Some(Error::CatchingUp),
            MailRequest::Get(_) | MailRequest::Purge(_) if !self.may_deliver => {
                Some(Error::TooFewReplicas)
            }
            MailRequest::Purge(_) => self.log.blockage().map(Error::Write),
            _ => None,
        }
    }

    pub fn depth(&mut self, id: QueueId, now: Now) -> Depth {
        let Some(postbox) = self.mail.boxes.get(&id) else { return Depth::default() };
        let shelf = Shelf { log: &mut self.log, finished: &mut self.ledger.finished, now };
        postbox.standing(&shelf, &self.received)
    }
}

impl Postbox {
    /// `received` is by lane.
    fn standing(&self, shelf: &Shelf, received: &IdMap<QueueId, Tally>) -> Depth {
        let mut depth = Depth {
            dying: self.burial.count(),
            consumers: self.consumers.seats.len() as u64,
            given: self.given,
            ready: self.depth(shelf),
            ..Depth::default()
        };
        let mut unfinished = 0;
        for lane in &self.lanes {
            let (span, progress) =
                (shelf.log.span(lane.queue).unwrap_or_default(), shelf.finished.of(lane.queue));
            unfinished += span
                .offsets
                .end
                .saturating_sub(progress.floor.max(span.offsets.start) + progress.above.len());
            depth.stored_bytes += span.bytes;
            depth.received += received.get(&lane.queue).copied().unwrap_or_default();
        }
        let unacknowledged = unfinished.saturating_sub(depth.ready + self.burial.count_stored());
        Depth { unacknowledged, ..depth }
    }
}
