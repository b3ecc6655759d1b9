//! Why the broker could not do what it was asked.

use kerolox_store::{ReadError, Rejection, WriteError};

use crate::post::Mishap;
use crate::{Discord, MAX_QUEUES, Misstep};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the batch is refused: {0}")]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Misstep(#[from] Misstep),
    #[error(transparent)]
    Discord(#[from] Discord),
    #[error(transparent)]
    Mishap(#[from] Mishap),
    #[error("the topic exists already")]
    Exists,
    #[error("the topic has been deleted")]
    Deleted,
    #[error("a topic has at most {MAX_QUEUES} queues")]
    TooManyQueues,
    #[error("a broker has at most {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("{0}")]
    Invalid(String),
    #[error("the user {0} does not exist")]
    NoUser(String),
    #[error("too many reads are waiting; try again")]
    TooManyWaits,
    #[error("the broker is shutting down")]
    Stopping,
    #[error("this broker is a slave, which only serves reads")]
    Slave,
    #[error("too few replicas are in sync; writes resume when they have caught up")]
    TooFewReplicas,
    #[error("this replica has yet to catch up")]
    CatchingUp,
}
