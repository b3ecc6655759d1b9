//! The ways of saying no.

use kerolox_admin::Failure;
use kerolox_broker::{Denied, Error};
use kerolox_wire::code::response;
use kerolox_wire::{FieldError, Refusal};

/// A refusal that `?` can make from the errors of the codec and of the broker alike.
pub struct Refused {
    pub refusal: Refusal,
    pub kind: Kind,
}

/// What the code does not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// By access control.
    Denial,
    Missing,
    Other,
}

impl Refused {
    pub fn new(code: i32, remark: impl ToString) -> Self {
        Refusal::new(code, remark).into()
    }

    #[cold]
    pub fn illegal(remark: impl ToString) -> Self {
        Self::new(response::MESSAGE_ILLEGAL, remark)
    }

    /// For a message or transaction that is not there. The code is Apache's.
    pub fn missing(remark: impl ToString) -> Self {
        Self { kind: Kind::Missing, ..Self::new(response::SYSTEM_ERROR, remark) }
    }

    /// For the limits on what one connection has.
    pub fn if_over(count: usize, limit: usize, what: &str) -> Result<(), Self> {
        if count <= limit {
            return Ok(());
        }
        let remark = format!("a connection has at most {limit} {what}");
        Err(Self::new(response::INVALID_PARAMETER, remark))
    }

    pub fn forbidden(remark: String) -> Self {
        Self::new(response::NO_PERMISSION, remark)
    }

    pub fn no_group(group: &str) -> Self {
        Self::new(
            response::SUBSCRIPTION_GROUP_NOT_EXIST,
            format!("the group {group} does not exist"),
        )
    }

    pub fn no_topic(topic: &str) -> Self {
        Self::new(response::TOPIC_NOT_EXIST, format!("the topic {topic} does not exist"))
    }

    pub fn no_queue(topic: &str, queue_id: u32) -> Self {
        Self::new(response::INVALID_PARAMETER, format!("the topic {topic} has no queue {queue_id}"))
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        // Every client throws on these, and retries a send elsewhere after 14 or 17.
        let code = match error {
            Error::Write(_)
            | Error::Stopping
            | Error::TooManyWaits
            | Error::Slave
            | Error::TooFewReplicas
            | Error::CatchingUp => response::SERVICE_NOT_AVAILABLE,
            Error::Read(_) => response::SYSTEM_ERROR,
            Error::Deleted => response::TOPIC_NOT_EXIST,
            Error::NoUser(_) => response::QUERY_NOT_FOUND,
            Error::TooManyQueues
            | Error::TooMany { .. }
            | Error::Rejected(_)
            | Error::Mishap(_)
            | Error::Misstep(_)
            | Error::Discord(_)
            | Error::Exists
            | Error::Invalid(_) => response::INVALID_PARAMETER,
        };
        Self::new(code, error)
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, kind: Kind::Other }
    }
}

impl From<Denied> for Refused {
    fn from(Denied(reason): Denied) -> Self {
        Self { kind: Kind::Denial, ..Self::forbidden(reason) }
    }
}

impl From<Failure> for Refused {
    fn from(failure: Failure) -> Self {
        let code = match failure {
            Failure::Unauthenticated | Failure::Forbidden(_) => {
                return Denied(failure.to_string()).into();
            }
            Failure::NotFound(_) => response::QUERY_NOT_FOUND,
            Failure::Invalid(_) => response::INVALID_PARAMETER,
            Failure::Unavailable(_) => response::SERVICE_NOT_AVAILABLE,
        };
        Self::new(code, failure)
    }
}

impl From<FieldError> for Refused {
    fn from(error: FieldError) -> Self {
        Refusal::from(error).into()
    }
}

#[test]
fn a_client_can_tell_which_refused_sends_may_have_been_stored() {
    use kerolox_broker::WriteError::{Failed, Full, Hindered, InDoubt, Unconfirmed};
    let cause = || std::io::Error::other("").into();
    let errors = [InDoubt(cause()), Unconfirmed, Failed(cause()), Hindered(cause()), Full];
    let doubts = errors
        .map(|it| Refused::from(Error::Write(it)).refusal.remark.contains(response::IN_DOUBT));
    assert_eq!(doubts, [true, true, false, false, false]);
}
