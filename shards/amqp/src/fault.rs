//! Why a channel or a connection is closed. Clients act on the codes, and some on RabbitMQ's key phrases too.

use amq_protocol::types::ShortString;
use kerolox_broker::Error;
use kerolox_broker::post::Mishap;
use kerolox_messaging::{RefusalKind, Refused};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
    InternalError = 541,
}

#[derive(Debug)]
pub struct Fault {
    pub code: Code,
    pub reason: String,
    /// The class and the method that it is about, if there is one.
    pub method: (u16, u16),
}

impl Fault {
    #[cold]
    pub fn new(code: Code, reason: impl ToString) -> Self {
        Self { code, reason: reason.to_string(), method: (0, 0) }
    }

    pub fn precondition(reason: impl ToString) -> Self {
        Self::new(Code::PreconditionFailed, reason)
    }

    pub fn about(self, method: (u16, u16)) -> Self {
        Self { method, ..self }
    }

    pub fn closes_only_its_channel(&self) -> bool {
        (400..500).contains(&(self.code as u16))
    }

    /// Such as `NOT_FOUND - no queue`.
    pub fn text(&self) -> ShortString {
        let mut name = String::new();
        for letter in format!("{:?}", self.code).chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_uppercase());
        }
        ShortString::truncated(format!("{name} - {}", self.reason.replace('\0', "\\0")))
    }
}

pub fn require(holds: bool, code: Code, reason: impl ToString) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::new(code, reason)) }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Stopping | Error::Slave | Error::CatchingUp | Error::TooFewReplicas => {
                Code::ConnectionForced
            }
            Error::Deleted | Error::Mishap(Mishap::NoTopic(_)) => Code::NotFound,
            Error::TooMany { .. } | Error::Invalid(_) => Code::PreconditionFailed,
            _ => Code::InternalError,
        };
        Self::new(code, error)
    }
}

impl From<Refused> for Fault {
    fn from(Refused { refusal, kind }: Refused) -> Self {
        Self::new(
            if kind == RefusalKind::Denial {
                Code::AccessRefused
            } else {
                Code::PreconditionFailed
            },
            refusal.remark,
        )
    }
}
