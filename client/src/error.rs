//! Why a call failed.

use std::io;

use kerolox_wire::{FieldError, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent.
    #[error("cannot connect to {address}: {error}")]
    Connect { address: String, error: io::Error },
    /// The request may or may not have been carried out.
    #[error("no answer from {address}")]
    NoAnswer { address: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("no broker has a usable queue of the topic {0}")]
    NoQueue(String),
    #[error("cannot send: {0}")]
    Unsendable(&'static str),
    #[error("the reply makes no sense: {0}")]
    BadReply(String),
}

impl Error {
    pub(crate) fn bad_reply(reason: impl ToString) -> Self {
        Self::BadReply(reason.to_string())
    }

    pub(crate) fn has_code(&self, code: i32) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == code)
    }
}

impl From<FieldError> for Error {
    fn from(error: FieldError) -> Self {
        Self::bad_reply(error)
    }
}
