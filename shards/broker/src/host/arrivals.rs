//! Batches of messages from elsewhere, from their arrival to their answer.
//!
//! They are answered in the order that they came, which is how a core knows whose sends each has. The log does not
//! keep that order: a disk that is nearly full refuses a send while it still takes the letters ahead of it.

use std::collections::VecDeque;

use kerolox_runtime::Now;
use kerolox_store::{Batch, WriteError};

use super::syncing::Asker;
use super::{Forwarded, Host, Waiting};
use crate::Tally;
use crate::message::{Message, Outbox};

type Outcome = (Batch, Result<(), WriteError>);

enum Source {
    Core(usize),
    Mailbox(Forwarded),
}

struct Arrival {
    source: Source,
    /// How many of the mail's admissions are its own.
    admissions: usize,
    outcome: Option<Outcome>,
}

#[derive(Default)]
pub(super) struct Arrivals {
    unanswered: VecDeque<Arrival>,
    /// The number of the first of them.
    first: u64,
}

impl Host {
    pub fn handle_append(&mut self, origin: usize, batch: Batch, now: Now) {
        self.submit_arrival(Source::Core(origin), batch, now);
    }

    /// Another mailbox's dead letters.
    pub fn handle_forward(&mut self, batch: Batch, from: Forwarded, now: Now) {
        self.submit_arrival(Source::Mailbox(from), batch, now);
    }

    fn submit_arrival(&mut self, source: Source, mut batch: Batch, now: Now) {
        let admissions = self.screen_letters(&mut batch, now);
        let Arrivals { unanswered, first } = &mut self.arrivals;
        self.log.submit(batch, Waiting::Arrival(*first + unanswered.len() as u64));
        unanswered.push_back(Arrival { source, admissions, outcome: None });
    }

    pub(super) fn handle_arrival_committed(
        &mut self,
        number: u64,
        outcome: Outcome,
        now: Now,
        out: &mut Outbox,
    ) {
        self.arrivals.unanswered[(number - self.arrivals.first) as usize].outcome = Some(outcome);
        while let Some(Arrival { source, admissions, outcome: Some((batch, result)) }) =
            self.arrivals.unanswered.pop_front_if(|it| it.outcome.is_some())
        {
            self.arrivals.first += 1;
            self.mail.release_admissions(admissions);
            if result.is_ok() {
                self.take_stock(&batch, now);
            }
            match source {
                Source::Core(core) => {
                    out.send(core, Message::Appended { log: self.id, batch, result })
                }
                Source::Mailbox(from) if result.is_ok() => {
                    self.sync_for(Asker::Mailbox(from, batch))
                }
                Source::Mailbox(from) => self.answer_forward(from, Some(batch), out),
            }
        }
    }

    fn take_stock(&mut self, batch: &Batch, now: Now) {
        let uptime_ms = self.log.uptime_ms(now);
        batch.held().for_each(|(value, number)| self.ledger.add(value, number, uptime_ms));
        for (queue, messages, bytes) in batch.stored() {
            let tally = Tally { messages: messages.into(), bytes: bytes as u64 };
            *self.received.entry(queue).or_default() += tally;
            self.received_in_all += tally;
        }
    }
}
