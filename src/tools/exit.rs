//! What a script can learn from the way that a command has failed.

use kerolox_client::{Error, SendError};
use kerolox_wire::code::response;

pub const EXIT_CODES: &str = "Exit codes: 1 failed, 2 bad usage, 3 not found, 4 not allowed, 5 unreachable or \
    unavailable, 6 not confirmed, 7 the cluster has a problem";

/// A failure that is the command's own.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Unconfirmed(&'static str),
    #[error("the cluster has a problem")]
    Unhealthy,
}

pub fn is_not_found(error: &Error) -> bool {
    use response::{QUERY_NOT_FOUND, SUBSCRIPTION_GROUP_NOT_EXIST, TOPIC_NOT_EXIST};
    matches!(error, Error::Refused(it) if [QUERY_NOT_FOUND, SUBSCRIPTION_GROUP_NOT_EXIST, TOPIC_NOT_EXIST].contains(&it.code))
}

pub fn exit_code(error: &anyhow::Error) -> u8 {
    let from_client =
        error.downcast_ref().or(error.downcast_ref::<SendError>().map(|it| &it.cause));
    match (error.downcast_ref(), from_client) {
        (Some(Stop::NotFound(_)), _) => 3,
        (_, Some(error)) if is_not_found(error) => 3,
        (_, Some(Error::Refused(it))) if it.code == response::NO_PERMISSION => 4,
        (_, Some(Error::Refused(it))) if it.code == response::SERVICE_NOT_AVAILABLE => 5,
        (Some(Stop::Unavailable(_)), _)
        | (_, Some(Error::Connect { .. } | Error::NoAnswer { .. })) => 5,
        (Some(Stop::Unconfirmed(_)), _) => 6,
        (Some(Stop::Unhealthy), _) => 7,
        _ => 1,
    }
}
