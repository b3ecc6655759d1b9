//! Control's part in transactions: it writes their steps, and tells the logs of those that are decided.

use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{LogId, Producer, Replicated, Role, WriteError};

use super::{Asker, Control};
use crate::atomic::{Move, Phase, Step};
use crate::core::owner;
use crate::message::{Message, Outbox, Reply};
use crate::{Change, Error, Intent, Misstep};

const SWEEP_INTERVAL_MS: u64 = 10 * 60_000;

impl Control {
    pub(super) fn transact(
        &mut self,
        name: Arc<str>,
        (intent, reply): (Intent, Reply<Producer>),
        now: Now,
        out: &mut Outbox,
    ) {
        // Here, so that no rebalance can come between the check and the step.
        let is_in_turn = match &intent {
            Intent::AddOffsets(_, (group, Some(seat)), _) => {
                self.assemblies.check_seat(*group, seat).map_err(Error::from)
            }
            _ => self.coordinator.check_order(&name, &intent).map_err(Error::from),
        };
        let planned = match self.hindrance() {
            _ if self.log.is_stopping() => Err(Error::Stopping),
            Some(error) => Err(error.into()),
            None => is_in_turn.and_then(|()| self.catalog.transactions.plan(&name, &intent, now)),
        };
        let change = |step| Change::Transaction(name.clone(), step);
        match planned {
            Ok(Move::Answer(step, producer)) => {
                self.coordinator.handle_accepted(&name, &intent);
                self.write(step.map(change), Some(Asker::Producer(reply, producer)))
            }
            Ok(Move::Wait(step)) => match self.coordinator.wait(&name, intent, reply) {
                Ok(()) => step.into_iter().for_each(|step| self.write(Some(change(step)), None)),
                Err(reply) => out.answer(reply, Err(Misstep::Busy.into())),
            },
            Err(error) => out.answer(reply, Err(error)),
        }
    }

    /// It follows the publication of the decision, so each log has had that.
    pub(super) fn ask_to_end(&mut self, name: &Arc<str>, out: &mut Outbox) {
        let [written, planned] = [&self.written, &self.catalog].map(|it| it.transactions.get(name));
        // One that differs has been ended, and that is being written.
        if let Some(decided) =
            written.filter(|it| matches!(it.phase, Phase::Decided { .. }) && written == planned)
        {
            for log in self.coordinator.start_ending(name, decided) {
                out.send(owner(log, self.seen.len()), Message::EndTransaction(log, name.clone()));
            }
        }
    }

    pub(super) fn handle_ended(
        &mut self,
        name: Arc<str>,
        result: Result<(), Error>,
        now: Now,
        out: &mut Outbox,
    ) {
        let Some(result) = self.coordinator.handle_ended(&name, result) else { return };
        let result =
            result.and_then(|()| self.hindrance().map_or(Ok(()), |error| Err(error.into())));
        if result.is_ok() && !self.log.is_stopping() {
            self.write(
                Some(Change::Transaction(name.clone(), Step::End { wall_ms: now.wall_ms })),
                None,
            );
        }
        for (intent, reply) in self.coordinator.take_waiting(&name) {
            match &result {
                Ok(()) => self.transact(name.clone(), (intent, reply), now, out),
                Err(error) => out.answer(reply, Err(error.clone())),
            }
        }
    }

    /// Once a second. A decision that replicas have yet to confirm could still be lost, so nothing is done till then.
    pub(super) fn tend_transactions(&mut self, now: Now, out: &mut Outbox) {
        if let Some(error) = self.hindrance() {
            return self.refuse_transactions(&error.into(), out);
        } else if self.log.role() == Role::Slave
            || !self.log.is_confirmed()
            || self.log.is_stopping()
        {
            return;
        }
        Vec::from_iter(self.written.transactions.decided().cloned())
            .iter()
            .for_each(|name| self.ask_to_end(name, out));
        let mut steps = self.catalog.transactions.plan_timeouts(now);
        if now.steady_ms >= self.sweep_due_ms {
            self.sweep_due_ms = now.steady_ms + SWEEP_INTERVAL_MS;
            steps.extend(self.catalog.transactions.plan_forgetting(now));
            for log in (1..=self.written.logs).map(LogId) {
                out.send(owner(log, self.seen.len()), Message::AbortOrphans(log));
            }
        }
        steps
            .into_iter()
            .for_each(|(name, step)| self.write(Some(Change::Transaction(name, step)), None));
    }

    fn hindrance(&self) -> Option<WriteError> {
        self.log.failure().or_else(|| self.log.blockage())
    }

    pub(super) fn refuse_transactions(&mut self, error: &Error, out: &mut Outbox) {
        self.coordinator
            .take_all_waiting()
            .into_iter()
            .for_each(|(_, reply)| out.answer(reply, Err(error.clone())));
    }
}
