//! The little that the store needs to know about a protocol's records.

use crate::read::unreadable;
use crate::{BundleFormat, Glance, Handle, ReadError};

/// Stored with each run, so a value never changes its meaning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FormatId(pub u8);

impl FormatId {
    /// A change to the state of the log's owner.
    pub(crate) const NOTE: Self = Self(254);
    pub(crate) const SNAPSHOT: Self = Self(255);

    /// Whether its records are [bundles](BundleFormat). An append has one, and is never held.
    #[inline]
    pub const fn is_bundled(self) -> bool {
        matches!(self.0, 128..254)
    }
}

pub trait RecordFormat: Sync {
    fn id(&self) -> FormatId;

    /// Describes the record that `records` starts with, or returns `None` if it is malformed.
    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>>;

    /// Writes what the store decided into a record that `describe` accepted.
    fn stamp(&self, record: &mut [u8], stamp: Stamp);

    /// What compaction goes by, in a record that is not a bundle.
    fn key<'a>(&self, _record: &'a [u8]) -> Option<&'a [u8]> {
        None
    }

    /// For an id that [is bundled](FormatId::is_bundled).
    fn bundles(&self) -> Option<&dyn BundleFormat> {
        None
    }
}

pub struct Description<'a> {
    pub length: usize,
    /// How many queue offsets and handles the record takes: more than one if it is a sealed batch.
    pub messages: u32,
    /// What tag filters match. Empty if there is none.
    pub tag: &'a [u8],
    /// What it can be found by: a unique id, and keys with spaces between them. Either may be empty.
    pub id: &'a [u8],
    pub keys: &'a [u8],
    /// A search names this too, so that topics do not share keys.
    pub key_scope: &'a [u8],
    /// By the producer's clock.
    pub born_ms: i64,
}

/// Of a record's first message.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    pub offset: u64,
    pub handle: Handle,
    pub stored_ms: u64,
}

/// Every format that the logs may hold.
#[derive(Clone, Copy)]
pub struct Formats(pub &'static [&'static dyn RecordFormat]);

impl Formats {
    pub(crate) fn get(self, id: FormatId) -> Option<&'static dyn RecordFormat> {
        self.0.iter().copied().find(|format| format.id() == id)
    }

    pub fn bundles(self, id: FormatId) -> Result<&'static dyn BundleFormat, ReadError> {
        self.get(id).and_then(RecordFormat::bundles).ok_or_else(unreadable)
    }

    /// At a record that is not a bundle. In a topic, those are in the first such format.
    pub(crate) fn glance(self, record: &[u8]) -> Option<Glance<'_>> {
        let format = self.0.iter().find(|format| !format.id().is_bundled())?;
        let born_ms = format.describe(record)?.born_ms;
        Some(Glance { key: format.key(record), is_tombstone: false, born_ms })
    }
}
