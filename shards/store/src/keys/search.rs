//! The part of a search by key that may wait for the disk.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{KeyQuery, Table};
use crate::read::Source;
use crate::segment::{Cleaned, Segment, Segments};
use crate::{Lookup, ReadError, Stored};

/// A search of one log stops reading once it holds this much.
pub const MAX_FOUND_BYTES: usize = 8 << 20;

pub struct KeySearch {
    pub(super) query: KeyQuery,
    /// The matches in memory, and the way to those that have been committed.
    pub(super) numbers: Vec<u64>,
    pub(super) lookups: Vec<(u64, Lookup)>,
    pub(super) tables: Option<(Arc<Vec<Table>>, Source)>,
}

impl KeySearch {
    /// If so, [`KeySearch::run`] belongs on a helper thread.
    pub fn needs_disk(&self) -> bool {
        self.tables.is_some() || self.lookups.iter().any(|(_, lookup)| lookup.needs_disk())
    }

    /// Newest first.
    pub fn run(mut self) -> Result<Vec<Stored>, ReadError> {
        let mut matches: Vec<_> =
            self.lookups.into_iter().map(|(number, lookup)| (number, Ok(lookup))).collect();
        if let Some((tables, source)) = &self.tables {
            let (in_memory, query) = (self.numbers.len(), &self.query);
            let is_whole = |number| source.segments.by_number(number).is_whole();
            for table in tables.iter().rev() {
                table.search(&*source.files.index, query, is_whole, &mut self.numbers)?;
            }
            let mut in_cleaned = Vec::new();
            for segment in cleaned(&source.segments, query, &self.numbers) {
                if in_cleaned.len() < query.limit
                    && let Some(open) = Cleaned::open(segment, &*source.files.home.disk)?
                {
                    let keys = open.keys()?;
                    keys.search(&*open.file, query, |_| true, &mut in_cleaned).map_err(|_| {
                        segment.damage(keys.bytes().start, "the keys fail their check")
                    })?;
                }
            }
            matches.extend(
                self.numbers[in_memory..]
                    .iter()
                    .chain(&in_cleaned)
                    .map(|&number| (number, Err(source))),
            );
            matches.sort_by_key(|&(number, _)| Reverse(number));
            matches.truncate(query.limit);
        }
        let (mut found, mut bytes) = (Vec::new(), 0);
        for (number, way) in matches {
            let stored = way.map_or_else(|source| source.record(number), Lookup::run)?;
            if let Some(stored) = stored
                .filter(|stored| self.query.accepts.as_ref().is_none_or(|accepts| accepts(stored)))
            {
                bytes += stored.record.bytes().len();
                found.push(stored);
            }
            if bytes >= MAX_FOUND_BYTES {
                break;
            }
        }
        Ok(found)
    }
}

/// The cleaned segments that could have a match worth adding to those `found`, newest first.
pub(super) fn cleaned<'a>(
    segments: &'a Segments,
    query: &'a KeyQuery,
    found: &[u64],
) -> impl Iterator<Item = &'a Arc<Segment>> + use<'a> {
    let oldest = found.last().filter(|_| found.len() >= query.limit).copied().unwrap_or(0);
    let newer = segments.0.iter().rev().take_while(move |segment| segment.first_number >= oldest);
    newer.filter(|segment| {
        !segment.is_whole()
            && !segment.is_gone()
            && segment.key_times_ms.get().is_none_or(|&times_ms| query.overlaps(times_ms))
    })
}
