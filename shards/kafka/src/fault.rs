//! Kafka's error codes, and which of them each of the broker's errors is.

pub use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;
use kerolox_broker::{Discord, Error, Misstep, Rejection, WriteError};

#[derive(Debug, Clone)]
pub struct Fault {
    pub code: Code,
    pub reason: String,
}

impl Fault {
    pub fn new(code: Code, reason: impl ToString) -> Self {
        Self { code, reason: reason.to_string() }
    }

    pub fn unreadable() -> Self {
        Self::new(Code::KafkaStorageError, "a stored message cannot be read")
    }

    /// For a request that is made of a coordinator, whose clients try again on other codes than a leader's do.
    pub fn of_coordinator(error: Error) -> Self {
        let fault = Self::from(error);
        let code = match fault.code {
            Code::NotLeaderOrFollower => Code::NotCoordinator,
            Code::NotEnoughReplicas | Code::KafkaStorageError | Code::RequestTimedOut => {
                Code::CoordinatorNotAvailable
            }
            code => code,
        };
        Self { code, ..fault }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(code_of(&error), error)
    }
}

pub fn code_of(error: &Error) -> Code {
    match error {
        // It must not be told that the write has failed.
        Error::Write(WriteError::InDoubt(_) | WriteError::Unconfirmed) | Error::TooManyWaits => {
            Code::RequestTimedOut
        }
        Error::Write(_) | Error::Read(_) => Code::KafkaStorageError,
        Error::Stopping | Error::Slave | Error::CatchingUp => Code::NotLeaderOrFollower,
        Error::TooFewReplicas => Code::NotEnoughReplicas,
        Error::Deleted => Code::UnknownTopicOrPartition,
        Error::Exists => Code::TopicAlreadyExists,
        Error::TooManyQueues => Code::InvalidPartitions,
        Error::TooMany { .. } => Code::PolicyViolation,
        Error::Invalid(_)
        | Error::NoUser(_)
        | Error::Mishap(_)
        | Error::Rejected(Rejection::Overflow) => Code::InvalidRequest,
        Error::Rejected(Rejection::Fenced) | Error::Misstep(Misstep::Fenced) => {
            Code::InvalidProducerEpoch
        }
        Error::Rejected(Rejection::OutOfOrder) => Code::OutOfOrderSequenceNumber,
        Error::Rejected(Rejection::NoTransaction) | Error::Misstep(Misstep::NotOpen) => {
            Code::InvalidTxnState
        }
        Error::Misstep(Misstep::Stranger) => Code::InvalidProducerIdMapping,
        Error::Misstep(Misstep::Overtaken) => Code::NotCoordinator,
        Error::Misstep(Misstep::Busy) => Code::ConcurrentTransactions,
        Error::Discord(Discord::Stranger) => Code::UnknownMemberId,
        Error::Discord(Discord::Stale) => Code::IllegalGeneration,
        Error::Discord(Discord::Behind) => Code::StaleMemberEpoch,
        Error::Discord(Discord::Rebalancing) => Code::RebalanceInProgress,
        Error::Discord(Discord::Fenced) => Code::FencedInstanceId,
        Error::Discord(Discord::Incompatible) => Code::InconsistentGroupProtocol,
        Error::Discord(Discord::NeedsId(_)) => Code::MemberIdRequired,
    }
}

pub fn require(holds: bool, code: Code, reason: impl ToString) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::new(code, reason)) }
}

/// The two fields that most replies have.
pub trait Outcome {
    fn code(&self) -> i16;
    fn reason(&self) -> Option<StrBytes>;
}

impl<T> Outcome for Result<T, Fault> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, |fault| fault.code.code())
    }

    fn reason(&self) -> Option<StrBytes> {
        self.as_ref().err().map(|fault| text(&fault.reason))
    }
}

pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}
