//! Why a stored message is being kept out of its queue.

/// The times are by the wall clock, since they must mean the same after a restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Timer {
        due_ms: u64,
    },
    /// Until its producer commits it. The producer is first asked at `check_ms`.
    Transaction {
        check_ms: u64,
    },
}

const TRANSACTION: u64 = 1 << 63;

impl Hold {
    /// The form that the store keeps with the record.
    pub(crate) fn encode(self) -> u64 {
        match self {
            Self::Timer { due_ms } => due_ms & !TRANSACTION,
            Self::Transaction { check_ms } => check_ms | TRANSACTION,
        }
    }

    pub(crate) fn decode(value: u64) -> Self {
        match value & TRANSACTION {
            0 => Self::Timer { due_ms: value },
            _ => Self::Transaction { check_ms: value & !TRANSACTION },
        }
    }
}

/// What a producer says of its transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Rollback,
    /// Its answer to a check, when it still does not know.
    Unknown,
}

/// A message that was found by its handle.
pub struct StoredMessage {
    pub format: kerolox_store::FormatId,
    /// Why it was held, if it was. That is so even once the hold has ended, as delivery makes a copy.
    pub hold: Option<Hold>,
    /// Whether the hold has yet to end.
    pub is_held: bool,
    pub record: kerolox_runtime::net::Part,
}
