//! Why the broker could not do what it was asked.

use kerolox_store::{ReadError, WriteError};

use crate::MAX_QUEUES;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the topic has been deleted")]
    Deleted,
    #[error("a topic has at most {MAX_QUEUES} queues")]
    TooManyQueues,
    #[error("a broker has at most {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("too many reads are waiting; try again")]
    TooManyWaits,
    #[error("the broker is shutting down")]
    Stopping,
}
