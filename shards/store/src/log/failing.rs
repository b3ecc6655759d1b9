//! After a failed write or sync. The log cuts off what it was writing before it refuses those batches,
//! so that none of them turns up after a restart.

use std::io;
use std::sync::Arc;

use super::job::Outcome;
use super::{Job, Log};
use crate::{Role, WriteError};

pub(super) struct Failure {
    /// `None` if the log has only stepped down.
    error: Option<Arc<io::Error>>,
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
        Some(
            self.failure
                .as_ref()?
                .error
                .clone()
                .map_or(WriteError::Unconfirmed, WriteError::Failed),
        )
    }

    pub(super) fn fail(&mut self, error: io::Error) {
        if self.failure.is_some() {
            return;
        }
        let directory = &self.files.home.directory;
        tracing::error!(?directory, %error, "cannot write; this log refuses sends until a restart. Check the disk first");
        self.stop_writing(Some(Arc::new(error)));
    }

    /// Writes nothing more, and waits for no replica. The log then closes as it is.
    pub fn step_down(&mut self) {
        if self.failure.is_none() {
            self.stop_writing(None);
        }
    }

    fn stop_writing(&mut self, error: Option<Arc<io::Error>>) {
        self.failure = Some(Failure { error, stage: Stage::AwaitingWrites });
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
        let ending =
            |outcome: fn(_) -> _| Err(error.clone().map_or(WriteError::Unconfirmed, outcome));
        // A slave may have what has been cut off here.
        let is_gone = result.is_ok() && self.role() == Role::Master && !self.feeds.has_had_any();
        let flights = self.unconfirmed.drain(..).chain(self.flights.drain(..));
        let in_flight = flights.flat_map(|flight| flight.batches).collect();
        self.finish(
            in_flight,
            &ending(if is_gone { WriteError::Failed } else { WriteError::InDoubt }),
        );
        let pending = self.pending.drain(..).collect();
        self.finish(pending, &ending(WriteError::Failed));
    }
}
