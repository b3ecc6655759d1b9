//! Writes the end of a transaction that spans queues, in those of one log.

use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Mark, Purpose};

use super::ledger::Note;
use super::{Host, Waiting};
use crate::atomic::Phase;
use crate::message::{CONTROL_CORE, Command, Message, Outbox};
use crate::{Catalog, Error};

impl Host {
    /// Doing it twice does no harm. Its ends and its offsets go into one block.
    pub fn end_transaction(
        &mut self,
        name: Arc<str>,
        catalog: &Catalog,
        now: Now,
        out: &mut Outbox,
    ) {
        let decided = catalog.transactions.get(&name).and_then(|it| match it.phase {
            Phase::Decided { commits } => Some((it, commits)),
            _ => None,
        });
        let (transaction, commits) =
            decided.expect("it stays decided until every log has answered");
        let refusal = self
            .log
            .blockage()
            .map(Error::Write)
            .or((!self.may_deliver).then_some(Error::TooFewReplicas));
        if let Some(error) = refusal.or(self.stopping.then_some(Error::Stopping)) {
            return report(name, Err(error), out);
        }
        let (mut batch, mark) = (
            Batch::default(),
            Mark { producer: transaction.producer, purpose: Purpose::End { commits } },
        );
        for (&queue, _) in transaction.queues.iter().filter(|&(_, &log)| log == self.id) {
            self.log.push_end(&mut batch, queue, mark, now.wall_ms);
        }
        // The batch may be refused for room, so it has its offsets each time, and no others.
        let mut offsets = Vec::new();
        for (&(group, queue), (log, bookmark)) in transaction.offsets.iter().filter(|_| commits) {
            if *log == self.id && self.log.span(queue).is_some() {
                offsets.push(self.ledger.offsets.mark(
                    queue,
                    group,
                    bookmark.clone(),
                    now.steady_ms,
                ));
            }
        }
        Note::Offsets(offsets).push_to(&mut batch);
        self.log.submit(batch, Waiting::Ending { name, commits });
    }

    /// An abort must be durable, whatever the flush mode. If it were lost, its producer's next commit would cover it.
    pub(super) fn handle_ending_written(
        &mut self,
        name: Arc<str>,
        commits: bool,
        written: Result<(), Error>,
        out: &mut Outbox,
    ) {
        if commits || written.is_err() {
            return report(name, written, out);
        }
        self.aborts.push_back((name, self.log.hasten_sync()));
    }

    pub(super) fn report_durable_aborts(&mut self, out: &mut Outbox) {
        let log = &self.log;
        while let Some((name, position)) =
            self.aborts.pop_front_if(|it| log.is_durable_to(it.1) || log.failure().is_some())
        {
            let failure = log.failure().filter(|_| !log.is_durable_to(position));
            report(name, failure.map_or(Ok(()), |error| Err(error.into())), out);
        }
    }

    /// Only a repair, or a power cut under asynchronous flushing, leaves a transaction that nobody will end. It
    /// would hold its queue's readers back for ever.
    pub fn abort_orphans(&mut self, catalog: &Catalog, now: Now) {
        let mut batch = Batch::default();
        for (queue, producer) in self.log.open_transactions() {
            if !catalog.transactions.will_end(producer.id, queue) {
                self.log.push_end(
                    &mut batch,
                    queue,
                    Mark { producer, purpose: Purpose::End { commits: false } },
                    now.wall_ms,
                );
            }
        }
        if batch.length_bytes() > 0 && !self.stopping {
            self.log.submit(batch, Waiting::Reply(None));
        }
    }
}

fn report(name: Arc<str>, result: Result<(), Error>, out: &mut Outbox) {
    out.send(CONTROL_CORE, Message::Control(Command::Ended(name, result)));
}
