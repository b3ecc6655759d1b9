//! Reading a queue. Nothing here waits for the disk on a core.
//!
//! Direct writes leave nothing in the page cache, so the newest blocks stay in a [`TailCache`].
//! Anything older is read and verified by a helper thread, a window at a time and ahead of the
//! reader, and then served from the page cache.

mod backlog;
mod browsing;
mod load;
mod lookup;
mod nearby;
mod tail;
mod unpacking;

use std::collections::BTreeSet;
use std::sync::Arc;

use kerolox_runtime::net::Part;

pub(crate) use backlog::{Backlog, WindowKey};
pub use browsing::BirthSearch;
pub(crate) use browsing::Browser;
pub(crate) use load::{Source, Window};
pub use lookup::{Lookup, Search, Stored};
pub(crate) use nearby::Nearby;
pub(crate) use tail::TailCache;
pub(crate) use unpacking::{Packed, Unpacker, unreadable};

use crate::FormatId;
use crate::block::RunHeader;
use crate::index::{Entry, tag_hash};

/// The most entries that one read, or one window, passes over in search of a match.
const MAX_SCANNED_ENTRIES: u64 = 32 << 10;

const USUAL_RECORDS: usize = 32;
/// After this long, pages that were fetched may have left the page cache, and reading them would block.
pub(crate) const FETCHED_LIFE_MS: u64 = 5_000;

/// Which tags a reader wants. It compares hashes, so a few unwanted messages can get through.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TagFilter(Option<Arc<[u32]>>);

impl TagFilter {
    /// With no tags, it lets every message through.
    pub fn any_of<'a>(tags: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hashes: Vec<_> = tags.into_iter().map(|tag| tag_hash(tag.as_bytes())).collect();
        hashes.sort_unstable();
        hashes.dedup();
        Self((!hashes.is_empty()).then(|| hashes.into()))
    }

    /// Lets through what either does.
    pub fn or(&self, other: &Self) -> Self {
        let both = self
            .0
            .iter()
            .zip(&other.0)
            .next()
            .map(|(own, others)| BTreeSet::from_iter(own.iter().chain(others.iter()).copied()));
        Self(both.map(|hashes| hashes.into_iter().collect()))
    }

    fn is_narrow(&self) -> bool {
        self.0.is_some()
    }

    pub fn accepts(&self, tag: &[u8]) -> bool {
        self.has_hash(tag_hash(tag))
    }

    fn matches(&self, entry: Entry) -> bool {
        !entry.is_lost() && (self.has_hash(entry.tag_hash()) || entry.is_bundle())
    }

    fn has_hash(&self, hash: u32) -> bool {
        self.0.as_ref().is_none_or(|hashes| hashes.binary_search(&hash).is_ok())
    }
}

/// A read returns at least one record if any matches, whatever its size.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub records: u32,
    pub bytes: usize,
}

/// Whole records, in order. The parts keep them readable for as long as they are held.
pub struct Found {
    pub parts: Vec<Part>,
    pub length_bytes: usize,
    /// Past the last entry that was looked at, matching or not.
    pub next_offset: u64,
    /// Each one's length, and an offset that it has.
    pub records: Vec<(u64, usize)>,
    /// Those that are bundles, by their place among the records.
    bundles: Vec<(usize, Origin)>,
    limits: Limits,
}

/// What a record's run says of it.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub format: FormatId,
    pub stored_ms: u64,
    /// It wraps.
    number_less_offset: u64,
}

impl Origin {
    fn of(run: &RunHeader) -> Self {
        let number_less_offset = run.first_number.get().wrapping_sub(run.first_offset.get());
        Self { format: FormatId(run.format), stored_ms: run.stored_ms.get(), number_less_offset }
    }
}

impl Found {
    /// Nothing, so far.
    pub fn new(offset: u64, limits: Limits) -> Self {
        Self {
            parts: Vec::new(),
            length_bytes: 0,
            next_offset: offset,
            records: Vec::new(),
            bundles: Vec::new(),
            limits,
        }
    }

    pub fn has_only_bundles(&self) -> bool {
        self.bundles.len() == self.records.len()
    }

    /// Each record with an offset that it has, and its origin if it is a bundle.
    pub fn each(&self) -> impl Iterator<Item = (u64, Part, Option<Origin>)> {
        let (mut bundles, mut part, mut at) = (self.bundles.iter().peekable(), 0, 0);
        self.records.iter().enumerate().map(move |(index, &(offset, length))| {
            if at == self.parts[part].bytes().len() {
                (part, at) = (part + 1, 0);
            }
            at += length;
            let origin = bundles.next_if(|it| it.0 == index).map(|it| it.1);
            (offset, self.parts[part].slice(at - length..at), origin)
        })
    }

    /// Without the records from an offset on, which is not inside one.
    pub(crate) fn before(mut self, end: u64) -> Self {
        if self.next_offset > end {
            self.records.retain(|&(offset, _)| offset < end);
            self.bundles.retain(|&(index, _)| index < self.records.len());
            self.length_bytes = self.records.iter().map(|&(_, length)| length).sum();
            let mut left = self.length_bytes;
            self.parts.retain_mut(|part| {
                *part = part.slice(0..left.min(part.bytes().len()));
                left -= part.bytes().len();
                !part.bytes().is_empty()
            });
            self.next_offset = end;
        }
        self
    }

    /// Says that the record that was last admitted is a bundle.
    fn add_origin(&mut self, origin: Option<Origin>) {
        self.bundles.extend(origin.map(|origin| (self.records.len() - 1, origin)));
    }

    /// Counts a record in, unless that would pass a limit.
    pub fn admit(&mut self, offset: u64, length: usize) -> bool {
        let fits = self.records.len() < self.limits.records as usize
            && self.length_bytes + length <= self.limits.bytes;
        let admitted = fits || self.records.is_empty();
        if admitted {
            self.records.reserve(if self.records.is_empty() { USUAL_RECORDS } else { 0 });
            self.records.push((offset, length));
            self.length_bytes += length;
        }
        admitted
    }
}
