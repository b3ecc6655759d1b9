//! Why a stored message is being kept out of its queue.

use kerolox_runtime::net::Part;
use kerolox_store::{FormatId, Stored};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// By the wall clock, as a producer gives it.
    Timer { due_ms: u64 },
    /// Until its producer commits it. The producer is first asked after `wait_ms`.
    Transaction { wait_ms: u64 },
    /// Until the coordinator names it in a decision, or the store is next opened.
    Staged,
}

const TRANSACTION: u64 = 1 << 63;
const STAGED: u64 = u64::MAX;

impl Hold {
    /// The form that the store keeps with the record.
    pub(crate) fn encode(self) -> u64 {
        match self {
            Self::Timer { due_ms } => due_ms & !TRANSACTION,
            Self::Transaction { wait_ms } => wait_ms | TRANSACTION,
            Self::Staged => STAGED,
        }
    }

    pub(crate) fn decode(value: u64) -> Self {
        match value & TRANSACTION {
            0 => Self::Timer { due_ms: value },
            _ if value == STAGED => Self::Staged,
            _ => Self::Transaction { wait_ms: value & !TRANSACTION },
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

pub struct StoredMessage {
    pub format: FormatId,
    /// Why it was held, if it was. That is so even once the hold has ended, as delivery makes a copy.
    pub hold: Option<Hold>,
    /// Only a message that was found by its handle says so.
    pub hold_has_ended: bool,
    pub stored_ms: u64,
    pub record: Part,
}

impl From<Stored> for StoredMessage {
    fn from(Stored { format, hold, stored_ms, record, .. }: Stored) -> Self {
        Self { format, hold: hold.map(Hold::decode), hold_has_ended: false, stored_ms, record }
    }
}
