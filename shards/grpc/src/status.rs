//! Saying no, in this protocol's codes.

use kerolox_broker::{Denied, Error};
use kerolox_messaging::{RefusalKind, Refused};
use kerolox_proto::{Status, code};
use kerolox_wire::code::response;

/// A status that `?` can make from the errors of every layer.
pub(crate) struct Failed {
    pub status: Status,
    /// By access control.
    pub is_denial: bool,
}

impl Failed {
    #[cold]
    pub fn new(code: i32, reason: impl ToString) -> Self {
        Status::new(code, reason).into()
    }

    /// gRPC's own, for a stream that has no place for ours.
    pub fn grpc_status(&self) -> u16 {
        match self.status.code {
            code::UNAUTHORIZED => 16,
            code::FORBIDDEN => 7,
            code::TOO_MANY_REQUESTS => 8,
            code::INTERNAL_SERVER_ERROR => 14,
            _ => 3,
        }
    }
}

/// `Err` with the code and the reason, unless it holds.
pub(crate) fn require(holds: bool, code: i32, reason: impl ToString) -> Result<(), Failed> {
    if holds { Ok(()) } else { Err(Failed::new(code, reason)) }
}

impl From<Status> for Failed {
    fn from(status: Status) -> Self {
        Self { status, is_denial: false }
    }
}

impl From<Refused> for Failed {
    fn from(Refused { refusal, kind }: Refused) -> Self {
        let code = match refusal.code {
            // Python takes MESSAGE_NOT_FOUND for success.
            _ if kind == RefusalKind::Missing => code::BAD_REQUEST,
            response::NO_PERMISSION => code::FORBIDDEN,
            response::TOPIC_NOT_EXIST => code::TOPIC_NOT_FOUND,
            response::SUBSCRIPTION_GROUP_NOT_EXIST => code::CONSUMER_GROUP_NOT_FOUND,
            response::INVALID_PARAMETER | response::MESSAGE_ILLEGAL => code::BAD_REQUEST,
            // Of the codes that every client knows, it is the nearest to "try again".
            _ => code::INTERNAL_SERVER_ERROR,
        };
        Self { status: Status::new(code, refusal.remark), is_denial: kind == RefusalKind::Denial }
    }
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Refused::from(error).into()
    }
}

impl From<Denied> for Failed {
    fn from(denied: Denied) -> Self {
        Refused::from(denied).into()
    }
}

impl From<prost::DecodeError> for Failed {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(code::BAD_REQUEST, error)
    }
}
