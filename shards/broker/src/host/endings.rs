//! Writes the end of a transaction that spans queues, in those of one log.

use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Mark, Purpose};

use super::ledger::Note;
use super::syncing::Asker;
use super::{Host, Waiting};
use crate::atomic::Phase;
use crate::message::{CONTROL_CORE, Command, Message, Outbox};
use crate::{Catalog, Error};

pub(crate) struct Ending {
    name: Arc<str>,
    /// Whatever the flush mode. If an abort were lost, its producer's next commit would cover it, and a parcel would
    /// not be asked for again.
    must_be_durable: bool,
    /// The numbers of the staged messages that have yet to be released.
    staged: Vec<u64>,
}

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
        let parcel = transaction.parcels.get(&self.id);
        let staged = parcel.map(|parcel| self.open_parcel(&name, parcel)).unwrap_or_default();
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
        self.write_finished();
        let must_be_durable = !commits || parcel.is_some();
        self.log.submit(batch, Waiting::Ending(Ending { name, must_be_durable, staged }));
    }

    pub(super) fn handle_ending_written(
        &mut self,
        ending: Ending,
        written: Result<(), Error>,
        out: &mut Outbox,
    ) {
        if !ending.must_be_durable || written.is_err() {
            return report(ending.name, written, out);
        }
        self.releases.ready.extend(&ending.staged);
        self.endings.push(ending);
    }

    /// Those whose staged messages have all been released go on to be synced.
    pub(super) fn advance_endings(&mut self, out: &mut Outbox) {
        let failure = self.log.failure();
        let is_over = |Ending { staged, .. }: &mut Ending| {
            while staged.pop_if(|number| !self.ledger.staged.contains(*number)).is_some() {}
            staged.is_empty() || failure.is_some()
        };
        for Ending { name, staged, .. } in Vec::from_iter(self.endings.extract_if(.., is_over)) {
            match failure.clone().filter(|_| !staged.is_empty()) {
                Some(error) => report(name, Err(error.into()), out),
                None => self.sync_for(Asker::Coordinator(name)),
            }
        }
    }

    /// Only a repair, or a power cut under asynchronous flushing, leaves a transaction that nobody will end. It
    /// would hold its queue's readers back for ever.
    pub fn abort_orphans(&mut self, catalog: &Catalog, now: Now) {
        self.unstage_orphans();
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

pub(super) fn report(name: Arc<str>, result: Result<(), Error>, out: &mut Outbox) {
    out.send(CONTROL_CORE, Message::Control(Command::Ended(name, result)));
}
