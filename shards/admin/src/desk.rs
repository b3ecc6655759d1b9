//! The way in from other threads.

use std::net::IpAddr;

use kerolox_wire::operation::{Answer, Operation};

/// Someone who has come in over HTTP.
#[derive(Clone)]
pub struct Visitor {
    pub address: IpAddr,
    /// The user and the password.
    pub login: Option<(String, String)>,
}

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

/// It lasts as long as the process, and is attended while the store is open.
#[derive(Clone, Default)]
pub struct Desk;

impl Desk {
    /// Whether the visitor may see the console's own files.
    pub async fn admit(&self, _: Visitor) -> Result<(), Failure> {
        Ok(())
    }

    pub async fn perform(&self, _: Visitor, _: Operation) -> Result<Answer, Failure> {
        Err(Failure::Unavailable("the store is not open".into()))
    }

    /// Whether clients should be sent here. It needs no login, so the reason gives nothing away.
    pub async fn check_ready(&self) -> Result<(), Failure> {
        Err(Failure::Unavailable("the store is not open".into()))
    }
}
