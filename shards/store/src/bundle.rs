//! A bundle is a producer's batch, stored as it was sent: one record with many messages, perhaps compressed.

use std::net::SocketAddrV4;
use std::ops::Range;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{FormatId, Stamp};

/// Each method is given a record that [`crate::RecordFormat::describe`] accepted.
pub trait BundleFormat: Sync {
    /// As it has been stamped.
    fn offsets(&self, record: &[u8]) -> Range<u64>;

    fn mark(&self, record: &[u8]) -> Option<Mark>;

    fn open(&self, record: &[u8]) -> Option<Box<dyn Bundle>>;

    /// Appends a record of one offset and no message, whose mark is this [`Purpose::End`].
    fn write_end(&self, mark: Mark, wall_ms: u64, out: &mut Vec<u8>);
}

/// One that has been opened. Its messages count from 0.
pub trait Bundle: Send {
    fn length_bytes(&self) -> usize;

    fn glance(&self, index: usize) -> Glance<'_>;

    fn tag(&self, index: usize) -> &[u8];

    /// Appends the message as a record of its own, for readers who do not know bundles.
    fn write(&self, index: usize, label: &Label, stamp: Stamp, out: &mut Vec<u8>) -> FormatId;
}

#[derive(Debug, Clone, Copy)]
pub struct Glance<'a> {
    /// A later message with the same key supersedes this one, if the queue is compacted.
    pub key: Option<&'a [u8]>,
    /// It says that its key has been deleted.
    pub is_tombstone: bool,
    pub born_ms: i64,
}

/// What a bundle does not say of where it is.
pub struct Label<'a> {
    pub topic: &'a str,
    pub queue_number: u32,
    pub store_host: SocketAddrV4,
}

/// Who sent a bundle, if they want it stored exactly once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub producer: Producer,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Producer {
    pub id: i64,
    /// A higher one shuts out the lower.
    pub epoch: i16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// `sequence` is its first message's. They count up to `i32::MAX`, and then from 0.
    Messages { sequence: i32, is_transactional: bool },
    /// Of the producer's transaction in this queue.
    End { commits: bool },
}

/// Why an append was not stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("a newer producer has the same id")]
    Fenced,
    #[error("it does not follow the producer's last batch")]
    OutOfOrder,
    #[error("the queue is not part of an open transaction")]
    NoTransaction,
    #[error("the queue is at its length limit")]
    Overflow,
}
