//! Why an operation was not done.

use kerolox_broker::{Denied, Error};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the user or the password is missing or wrong")]
    Unauthenticated,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<Denied> for Failure {
    fn from(Denied(reason): Denied) -> Self {
        Self::Forbidden(reason)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Deleted | Error::NoUser(_) => Self::NotFound(error.to_string()),
            Error::Invalid(_) | Error::TooMany { .. } | Error::TooManyQueues => {
                Self::Invalid(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
