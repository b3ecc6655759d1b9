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
            return out.send(CONTROL_CORE, Message::Control(Command::Ended(name, Err(error))));
        }
        let (mut batch, mark) = (
            Batch::default(),
            Mark { producer: transaction.producer, purpose: Purpose::End { commits } },
        );
        for (&queue, _) in transaction.queues.iter().filter(|&(_, &log)| log == self.id) {
            self.log.push_end(&mut batch, queue, mark, now.wall_ms);
        }
        for (&(group, queue), (log, bookmark)) in transaction.offsets.iter().filter(|_| commits) {
            if *log == self.id && self.log.span(queue).is_some() {
                self.ledger.offsets.mark(queue, group, bookmark.clone(), now.steady_ms);
            }
        }
        Note::Offsets(self.ledger.offsets.poll_unwritten(true, now.steady_ms).unwrap_or_default())
            .push_to(&mut batch);
        self.log.submit(batch, Waiting::Ending(name));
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
