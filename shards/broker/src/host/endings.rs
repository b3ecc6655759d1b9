//! Writes the end of a transaction that spans queues, in those of one log, and answers those who
//! need more than the flush mode promises.

use std::collections::VecDeque;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Mark, Purpose};

use super::ledger::Note;
use super::{Forwarded, Host, Waiting};
use crate::atomic::Phase;
use crate::core::owner;
use crate::message::{CONTROL_CORE, Command, Message, Outbox, Reply};
use crate::{Catalog, Error};

pub(crate) struct Ending {
    name: Arc<str>,
    /// Whatever the flush mode. If an abort were lost, its producer's next commit would cover it, and a parcel would
    /// not be asked for again.
    must_be_durable: bool,
    /// The numbers of the staged messages that have yet to be released.
    staged: Vec<u64>,
}

enum Asker {
    Coordinator(Arc<str>),
    Undertaker(Forwarded, Batch),
    Other(Reply<()>),
}

#[derive(Default)]
pub(super) struct Endings {
    releasing: Vec<Ending>,
    /// Each with the position that must be durable.
    syncing: VecDeque<(Asker, u64)>,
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
        self.endings.releasing.push(ending);
    }

    /// Their originals may have been durable for long, so the copies must be before those are finished.
    pub(super) fn handle_dead_letters_written(
        &mut self,
        from: Forwarded,
        batch: Batch,
        is_written: bool,
        out: &mut Outbox,
    ) {
        match is_written {
            true => self
                .endings
                .syncing
                .push_back((Asker::Undertaker(from, batch), self.log.hasten_sync())),
            false => out.send(
                owner(from.log, self.cores),
                Message::Forwarded(from, Some((self.id, batch))),
            ),
        }
    }

    pub fn answer_once_durable(&mut self, reply: Reply<()>) {
        self.endings.syncing.push_back((Asker::Other(reply), self.log.hasten_sync()));
    }

    pub(super) fn advance_endings(&mut self, out: &mut Outbox) {
        let (log, Endings { releasing, syncing }) = (&mut self.log, &mut self.endings);
        let has_failed = log.failure().is_some();
        let is_over = |Ending { staged, .. }: &mut Ending| {
            while staged.pop_if(|number| !self.ledger.staged.contains(*number)).is_some() {}
            staged.is_empty() || has_failed
        };
        for Ending { name, staged, .. } in releasing.extract_if(.., is_over) {
            let position = if staged.is_empty() { log.hasten_sync() } else { u64::MAX };
            syncing.push_back((Asker::Coordinator(name), position));
        }
        while let Some((asker, position)) =
            syncing.pop_front_if(|it| has_failed || log.is_durable_to(it.1))
        {
            let failure = log.failure().filter(|_| !log.is_durable_to(position));
            let result = failure.map_or(Ok(()), |error| Err(error.into()));
            match asker {
                Asker::Coordinator(name) => report(name, result, out),
                Asker::Undertaker(from, batch) => {
                    let failed = result.is_err().then_some((self.id, batch));
                    out.send(owner(from.log, self.cores), Message::Forwarded(from, failed))
                }
                Asker::Other(reply) => out.answer(reply, result),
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

fn report(name: Arc<str>, result: Result<(), Error>, out: &mut Outbox) {
    out.send(CONTROL_CORE, Message::Control(Command::Ended(name, result)));
}
