//! Answers those who need more than the flush mode promises, once the log is durable.

use std::collections::VecDeque;
use std::sync::Arc;

use kerolox_store::Batch;

use super::{Forwarded, Host, endings};
use crate::message::{Outbox, Reply};

pub(super) enum Asker {
    /// Of the transaction with this name.
    Coordinator(Arc<str>),
    /// The originals of dead letters may have been durable for long, so the copies must be before those are
    /// finished.
    Mailbox(Forwarded, Batch),
    Client(Reply<()>),
}

/// Each with the position that must be durable.
#[derive(Default)]
pub(super) struct Syncing(VecDeque<(Asker, u64)>);

impl Host {
    pub fn answer_once_durable(&mut self, reply: Reply<()>) {
        self.sync_for(Asker::Client(reply));
    }

    pub(super) fn sync_for(&mut self, asker: Asker) {
        self.syncing.0.push_back((asker, self.log.hasten_sync()));
    }

    pub(super) fn answer_synced(&mut self, out: &mut Outbox) {
        let has_failed = self.log.failure().is_some();
        while let Some((asker, position)) =
            self.syncing.0.pop_front_if(|it| has_failed || self.log.is_durable_to(it.1))
        {
            let failure = self.log.failure().filter(|_| !self.log.is_durable_to(position));
            let result = failure.map_or(Ok(()), |error| Err(error.into()));
            match asker {
                Asker::Coordinator(name) => endings::report(name, result, out),
                Asker::Mailbox(from, batch) => {
                    self.answer_forward(from, result.is_err().then_some(batch), out)
                }
                Asker::Client(reply) => out.answer(reply, result),
            }
        }
    }
}
