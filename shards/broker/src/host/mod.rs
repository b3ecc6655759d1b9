//! One log of messages with all that belongs to its queues, on the core that owns it.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Log, LogId, QueueId, Search};

use crate::message::{Message, Outbox, QueueRequest, Reply};
use crate::offsets::{Offsets, is_young};
use crate::waits::Waits;
use crate::{Change, Error, Topic};

/// Who is waiting for a batch.
pub(crate) enum Waiting {
    Origin(usize),
    Committer(Option<Reply<()>>),
}

pub(crate) struct Host {
    id: LogId,
    pub log: Log<Waiting>,
    offsets: Offsets,
    waits: Waits,
    /// For a helper thread to run.
    pub searches: VecDeque<(Search, Reply<u64>)>,
}

impl Host {
    pub fn new(id: LogId, log: Log<Waiting>, offsets: Offsets) -> Self {
        Self { id, log, offsets, waits: Waits::default(), searches: VecDeque::new() }
    }

    pub fn handle_append(&mut self, origin: usize, batch: Batch) {
        self.log.submit(batch, Waiting::Origin(origin));
    }

    pub fn handle_request(
        &mut self,
        queue: QueueId,
        request: QueueRequest,
        now: Now,
        out: &mut Outbox,
    ) {
        let span = self.log.span(queue).ok_or(Error::Deleted);
        match request {
            QueueRequest::Pull(pull, reply) => {
                self.waits.handle_pull(&mut self.log, queue, (pull, reply), now.steady_ms, out);
            }
            QueueRequest::Offsets(reply) => out.answer(reply, span.map(|span| span.offsets)),
            QueueRequest::OffsetAtTime(time_ms, reply) => match self.log.search(queue, time_ms) {
                Some(search) => self.searches.push_back((search, reply)),
                None => out.answer(reply, span.map(|span| span.offsets.end)),
            },
            QueueRequest::GroupOffset { group, zero_if_young, reply } => {
                let stored = group.and_then(|group| self.offsets.get(queue, group));
                let zero = |span| (zero_if_young && is_young(&span, now.wall_ms)).then_some(0);
                out.answer(reply, span.map(|span| stored.or_else(|| zero(span))));
            }
            QueueRequest::Commit { group, offset, reply } => {
                if span.is_ok() {
                    self.offsets.commit(queue, group, offset, now.steady_ms);
                }
                if reply.is_some() {
                    // With nothing new to write, it still waits behind the note that has its value.
                    let note = self.offsets.poll_note(true, now.steady_ms);
                    self.log.submit(
                        note.map(Batch::note).unwrap_or_default(),
                        Waiting::Committer(reply),
                    );
                }
            }
        }
    }

    pub fn handle_change(&mut self, change: &Change, now: Now, out: &mut Outbox) {
        let own = |topic: &Topic| -> Vec<_> {
            topic
                .places
                .iter()
                .filter(|place| place.log == self.id)
                .map(|place| place.queue)
                .collect()
        };
        match change {
            Change::PutTopic(topic) => {
                own(topic).into_iter().for_each(|queue| self.log.add_queue(queue))
            }
            Change::DeleteTopic(topic) => {
                for queue in own(topic) {
                    self.log.remove_queue(queue);
                    self.offsets.forget_queue(queue);
                    self.waits.wake(&mut self.log, queue, now.steady_ms, out);
                }
            }
            Change::DeleteGroup(_, deleted) => self.offsets.retain(|_, group| group != *deleted),
            Change::Logs(_) | Change::UsedIds { .. } | Change::PutGroup(..) => {}
        }
    }

    pub fn handle_tick(&mut self, now: Now, out: &mut Outbox) {
        self.log.handle_tick(now);
        self.waits.handle_tick(&mut self.log, now.steady_ms, out);
        self.write_offsets(false, now);
    }

    /// Collects the log's output. It follows every input.
    pub fn advance(&mut self, now: Now, out: &mut Outbox) {
        while let Some(queue) = self.log.poll_readable() {
            self.waits.wake(&mut self.log, queue, now.steady_ms, out);
        }
        while let Some(committed) = self.log.poll_committed() {
            let (batch, result) = (committed.batch, committed.result);
            match committed.token {
                Waiting::Origin(core) => {
                    out.send(core, Message::Appended { log: self.id, batch, result })
                }
                Waiting::Committer(reply) => {
                    out.answer_if_asked(reply, result.map_err(Error::Write))
                }
            }
        }
        self.log.offer_snapshot(|| self.offsets.snapshot());
    }

    pub fn release_waits(&mut self, now: Now, out: &mut Outbox) {
        self.waits.release(&mut self.log, now.steady_ms, out);
    }

    pub fn close(&mut self, now: Now) {
        self.write_offsets(true, now);
        self.log.close(|| self.offsets.snapshot());
    }

    fn write_offsets(&mut self, hurry: bool, now: Now) {
        if let Some(note) = self.offsets.poll_note(hurry, now.steady_ms) {
            self.log.submit(Batch::note(note), Waiting::Committer(None));
        }
    }
}
