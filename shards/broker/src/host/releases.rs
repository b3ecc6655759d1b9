//! Held messages: finding one, ending its hold, and delivering those whose hold has ended.
//!
//! Delivery appends a copy to the message's queue, in one batch with the note that retires the
//! original. A crash therefore leaves it either held or delivered, and never both.

use std::collections::VecDeque;
use std::convert::Infallible;

use foldhash::HashMap;
use kerolox_runtime::Now;
use kerolox_store::{Batch, Handle, Lookup, ReadError, Stored};

use super::ledger::Note;
use super::{Host, Waiting};
use crate::message::{Message, MessageRequest, Outbox, Reply};
use crate::{Error, Outcome, StoredMessage};

const BATCH_MESSAGES: usize = 512;
const BATCH_BYTES: usize = 1 << 20;
/// Bounds the memory that a flood of due timers takes, and leaves the log room for sends.
const BATCHES_AT_ONCE: usize = 3;
const CHECKS_PER_TICK: usize = 128;
/// How long to leave a message that could not be read.
const RETRY_MS: u64 = 5_000;
const ROOM_RETRY_MS: u64 = 250;

#[derive(Default)]
pub(super) struct Releases {
    pub ready: VecDeque<u64>,
    /// One batch is read at a time, which keeps them in order.
    reading: bool,
    pub writing: usize,
    unreadable: Vec<u64>,
    /// Those that the log had no room for. Nothing else is tried until the time comes to try them again.
    refused: Vec<u64>,
    refused_ms: u64,
    /// Those whose rollback or recall is being written, with who wants to know how that ends.
    discarding: HashMap<u64, Vec<Reply<Option<StoredMessage>>>>,
    retry_ms: u64,
}

impl Releases {
    pub fn is_idle(&self) -> bool {
        (self.ready.is_empty() || !self.refused.is_empty()) && !self.reading
    }
}

/// What was read for one batch.
struct Gathered {
    batch: Batch,
    copied: Vec<u64>,
    failed: Vec<(u64, ReadError)>,
    left_over: Vec<u64>,
}

impl Host {
    pub fn handle_message_request(
        &mut self,
        number: u64,
        request: MessageRequest,
        out: &mut Outbox,
    ) {
        match request {
            MessageRequest::Find(reply) => {
                if let Some(finds) = self.releases.discarding.get_mut(&number) {
                    return finds.push(reply);
                }
                let has_ended = !self.ledger.is_held(number);
                let describe = move |stored: Stored| StoredMessage {
                    hold_has_ended: has_ended && stored.hold.is_some(),
                    ..stored.into()
                };
                self.look_up(self.log.look_up(number), describe, reply, out);
            }
            MessageRequest::Recall(reply) | MessageRequest::Resolve(_, reply)
                if let Some(error) = self.log.blockage() =>
            {
                out.answer(reply, Err(error.into()))
            }
            MessageRequest::Recall(reply) if self.ledger.timers.take(number) => {
                self.discard(number, Some(reply))
            }
            MessageRequest::Recall(reply) => out.answer(reply, Ok(false)),
            MessageRequest::Resolve(outcome, reply) => {
                out.answer(reply, Ok(self.ledger.transactions.answers(number).is_some()));
                self.handle_message_request(number, MessageRequest::Settle(outcome), out);
            }
            MessageRequest::Settle(Outcome::Unknown) if self.log.blockage().is_some() => {}
            MessageRequest::Settle(Outcome::Unknown) => self.count_answer(number),
            MessageRequest::Settle(_) if !self.ledger.transactions.decide(number) => {}
            MessageRequest::Settle(Outcome::Commit) => self.releases.ready.push_back(number),
            MessageRequest::Settle(Outcome::Rollback) => self.discard(number, None),
        }
    }

    fn discard(&mut self, number: u64, reply: Option<Reply<bool>>) {
        self.log.submit(Note::Retired(vec![number]).into_batch(), Waiting::Discard(number, reply));
        self.releases.discarding.insert(number, Vec::new());
    }

    pub(super) fn handle_discarded(
        &mut self,
        number: u64,
        written: &Result<(), Error>,
        out: &mut Outbox,
    ) {
        written.iter().for_each(|()| self.ledger.retire(number));
        for reply in self.releases.discarding.remove(&number).into_iter().flatten() {
            match written {
                Ok(()) => self.handle_message_request(number, MessageRequest::Find(reply), out),
                Err(error) => out.answer(reply, Err(error.clone())),
            }
        }
    }

    fn count_answer(&mut self, number: u64) {
        let Some(answers) =
            self.ledger.transactions.answers(number).map(|count| count.saturating_add(1))
        else {
            return;
        };
        self.ledger.transactions.set_answers(number, answers);
        self.log.submit(Note::Answers { number, answers }.into_batch(), Waiting::Reply(None));
        if answers == self.policies.checks.max_answers {
            let handle = Handle::new(self.id, number).0;
            tracing::warn!(
                handle,
                answers,
                "a transaction stays undecided; it is kept, and no longer checked. End it with `kerolox message resolve`"
            );
        }
    }

    pub(super) fn check_transactions(&mut self, now: Now, out: &mut Outbox) {
        let uptime_ms = self.log.uptime_ms(now);
        let due = std::iter::from_fn(|| {
            self.ledger.transactions.poll_check(self.policies.checks, uptime_ms)
        });
        for number in due.take(CHECKS_PER_TICK) {
            out.send(
                crate::core::owner(self.id, self.cores),
                Message::Undecided(Handle::new(self.id, number)),
            );
        }
    }

    /// Delivers committed transactions, and timers that are due unless the broker is stopping.
    pub(super) fn release(&mut self, now: Now, out: &mut Outbox) {
        let releases = &mut self.releases;
        if !releases.unreadable.is_empty() && now.steady_ms >= releases.retry_ms {
            releases.ready.extend(releases.unreadable.drain(..));
        }
        if !releases.refused.is_empty() && now.steady_ms >= releases.refused_ms && !self.stopping {
            releases.refused.drain(..).rev().for_each(|number| releases.ready.push_front(number));
        }
        while !self.releases.reading
            && self.releases.refused.is_empty()
            && self.releases.writing < BATCHES_AT_ONCE
            && self.log.failure().is_none()
        {
            let next = || {
                let due = || (!self.stopping).then(|| self.ledger.timers.take_due(now.wall_ms))?;
                self.releases.ready.pop_front().or_else(due)
            };
            let look_up =
                |number| (number, self.log.look_up(number).expect("a held message was committed"));
            let wanted: Vec<_> =
                std::iter::from_fn(next).take(BATCH_MESSAGES).map(look_up).collect();
            if wanted.is_empty() {
                return;
            }
            self.releases.reading = true;
            let needs_disk = wanted.iter().any(|(_, lookup)| lookup.needs_disk());
            self.read(
                needs_disk,
                || gather(wanted),
                out,
                move |host, gathered, _| host.deliver(gathered, now),
            );
            // Timers are not to wait behind a crowd of searches.
            self.errands.rotate_right(needs_disk.into());
        }
    }

    pub(super) fn handle_delivered(&mut self, numbers: Vec<u64>, is_written: bool, now: Now) {
        self.releases.writing -= 1;
        if is_written {
            numbers.into_iter().for_each(|number| self.ledger.retire(number));
        } else {
            self.releases.refused.extend(numbers);
            self.releases.refused_ms = now.steady_ms + ROOM_RETRY_MS;
        }
    }

    fn deliver(&mut self, Gathered { mut batch, copied, failed, left_over }: Gathered, now: Now) {
        self.releases.reading = false;
        left_over.into_iter().rev().for_each(|number| self.releases.ready.push_front(number));
        for (number, error) in failed {
            self.log.handle_read_error(&error);
            self.releases.unreadable.push(number);
            self.releases.retry_ms = now.steady_ms + RETRY_MS;
        }
        if !copied.is_empty() {
            Note::Retired(copied.clone()).push_to(&mut batch);
            self.releases.writing += 1;
            self.log.submit(batch, Waiting::Delivery(copied));
        }
    }
}

fn gather(wanted: Vec<(u64, Lookup)>) -> Gathered {
    let mut gathered = Gathered {
        batch: Batch::default(),
        copied: Vec::new(),
        failed: Vec::new(),
        left_over: Vec::new(),
    };
    // Holding the last record keeps its segment mapped for the next.
    let mut last = None;
    for (number, lookup) in wanted {
        if gathered.batch.length_bytes() >= BATCH_BYTES {
            gathered.left_over.push(number);
            continue;
        }
        match lookup.run() {
            Ok(None) => {
                tracing::error!(
                    number,
                    "a held message is missing from the log; stop the broker and run `kerolox store check`"
                );
                gathered.copied.push(number);
            }
            Ok(Some(stored)) => {
                let Stored { queue, format, record, .. } = last.insert(stored);
                let Ok(()) = gathered.batch.push::<Infallible>(*queue, *format, None, |out| {
                    out.extend_from_slice(record.bytes());
                    Ok(())
                });
                gathered.copied.push(number);
            }
            Err(error) => gathered.failed.push((number, error)),
        }
    }
    gathered
}
