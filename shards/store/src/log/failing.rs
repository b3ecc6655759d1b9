//! After a failed write or sync. The log cuts off what it was writing before it refuses those batches,
//! so that none of them turns up after a restart.

use std::io;
use std::sync::Arc;

use super::job::Outcome;
use super::{Job, Log};
use crate::WriteError;

pub(super) struct Failure {
    error: Arc<io::Error>,
    stage: Stage,
}

#[derive(PartialEq, Eq)]
enum Stage {
    AwaitingWrites,
    Cutting,
    Settled,
}

impl Failure {
    pub fn is_settled(&self) -> bool {
        self.stage == Stage::Settled
    }
}

impl<T> Log<T> {
    pub fn failure(&self) -> Option<WriteError> {
        Some(WriteError::Failed(self.failure.as_ref()?.error.clone()))
    }

    pub(super) fn fail(&mut self, error: io::Error) {
        if self.failure.is_some() {
            return;
        }
        let directory = &self.files.home.directory;
        tracing::error!(?directory, %error, "cannot write; this log refuses sends until a restart");
        self.failure = Some(Failure { error: Arc::new(error), stage: Stage::AwaitingWrites });
        if self.flights.is_empty() {
            self.handle_cut(Ok(()));
        }
    }

    pub(super) fn poll_cut(&mut self) -> Option<Job> {
        let failure =
            self.failure.as_mut().filter(|failure| failure.stage == Stage::AwaitingWrites)?;
        self.flights.iter().all(|flight| flight.has_ended).then(|| {
            failure.stage = Stage::Cutting;
            let (files, segment, written) =
                (self.files.clone(), self.segments.last().clone(), self.durability.written);
            Job::new(move || {
                let file = files.home.disk.open_or_create(&segment.path);
                Outcome::Cut(file.and_then(|file| {
                    file.set_length(written - segment.base).and_then(|()| file.sync())
                }))
            })
        })
    }

    pub(super) fn handle_cut(&mut self, result: io::Result<()>) {
        let failure = self.failure.as_mut().expect("a cut follows a failure");
        failure.stage = Stage::Settled;
        let error = failure.error.clone();
        let in_flight = self.flights.drain(..).flat_map(|flight| flight.batches).collect();
        let outcome = if result.is_ok() { WriteError::Failed } else { WriteError::InDoubt };
        self.finish(in_flight, &Err(outcome(error.clone())));
        let pending = self.pending.drain(..).collect();
        self.finish(pending, &Err(WriteError::Failed(error)));
    }
}
