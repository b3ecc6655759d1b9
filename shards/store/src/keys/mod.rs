//! The key index: finds a log's messages by their unique ids and business keys.
//!
//! The keys since the last snapshot are in a hash table in memory. At each snapshot they become a
//! table in the index file, which is never changed again. A search reads one bucket of each table
//! whose time range it overlaps. A cleaned segment has a table of its own, and the index speaks only
//! for whole ones.

mod recent;
mod search;
mod table;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use recent::Recent;
pub use search::{KeySearch, MAX_FOUND_BYTES};
pub use table::Table;

use crate::read::Source;
use crate::segment::Segments;
use crate::{Description, Lookup, Stored};

/// How much each key brings the next snapshot forward, which bounds the keys in memory.
pub(crate) const KEY_WEIGHT_BYTES: usize = 1024;
/// What recovery, which takes no snapshots, keeps in memory.
const FULL_KEYS: usize = 256 << 10;

/// Ids are found whatever their record's scope, so that one search gives every copy of a message.
const ID_SCOPE: &[u8] = b"";

const HASH_BITS: u32 = 37;
const TIME_BITS: u32 = 42;
const NUMBER_BITS: u32 = 48;
const HELD: u128 = 1 << (TIME_BITS + NUMBER_BITS);
const HASH_SHIFT: u32 = u128::BITS - HASH_BITS;

/// From the top: the key's hash, whether the message is held, its store time and its number.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Key(u128);

impl Key {
    /// Each key of a record.
    #[inline]
    pub fn all_of<'a>(
        record: &Description<'a>,
        number: u64,
        stored_ms: u64,
        held: bool,
    ) -> impl Iterator<Item = Self> + use<'a> {
        let place = u128::from(stored_ms & ((1 << TIME_BITS) - 1)) << NUMBER_BITS
            | u128::from(number)
            | if held { HELD } else { 0 };
        let (scope, keys) = (xxh3_64(record.key_scope), record.keys.split(|&byte| byte == b' '));
        let keys =
            [(xxh3_64(ID_SCOPE), record.id)].into_iter().chain(keys.map(move |key| (scope, key)));
        let keys = keys.filter(|(_, key)| !key.is_empty());
        keys.map(move |(scope, key)| Self(u128::from(hash(scope, key)) << HASH_SHIFT | place))
    }

    fn hash(self) -> u64 {
        (self.0 >> HASH_SHIFT) as u64
    }

    fn stored_ms(self) -> u64 {
        (self.0 >> NUMBER_BITS) as u64 & ((1 << TIME_BITS) - 1)
    }

    pub fn number(self) -> u64 {
        self.0 as u64 & ((1 << NUMBER_BITS) - 1)
    }
}

#[inline]
fn hash(scope: u64, key: &[u8]) -> u64 {
    xxh3_64_with_seed(key, scope) >> (64 - HASH_BITS)
}

fn bucket(hash: u64, buckets: u64) -> u64 {
    ((u128::from(hash) * u128::from(buckets)) >> HASH_BITS) as u64
}

#[derive(Clone)]
pub struct KeyQuery {
    hash: u64,
    times_ms: RangeInclusive<u64>,
    limit: usize,
    with_held: bool,
    accepts: Option<Arc<RecordTest>>,
}

type RecordTest = dyn Fn(&Stored) -> bool + Send + Sync;

impl KeyQuery {
    /// For the newest `limit` messages. It compares hashes, so the caller checks what it finds.
    pub fn new(scope: &[u8], key: &[u8], times_ms: RangeInclusive<u64>, limit: usize) -> Self {
        Self { hash: hash(xxh3_64(scope), key), times_ms, limit, with_held: false, accepts: None }
    }

    /// Like [`KeyQuery::new`], for a unique id.
    pub fn by_id(id: &[u8], times_ms: RangeInclusive<u64>, limit: usize) -> Self {
        Self::new(ID_SCOPE, id, times_ms, limit)
    }

    /// Also finds records that are or were held.
    pub fn with_held(self) -> Self {
        Self { with_held: true, ..self }
    }

    /// Lets go of other records as they are read, so that they use none of the search's memory.
    pub fn only(self, accepts: impl Fn(&Stored) -> bool + Send + Sync + 'static) -> Self {
        Self { accepts: Some(Arc::new(accepts)), ..self }
    }

    fn overlaps(&self, (earliest_ms, latest_ms): (u64, u64)) -> bool {
        *self.times_ms.end() >= earliest_ms && *self.times_ms.start() <= latest_ms
    }

    /// Adds the numbers of the matches among `keys`, which run from newest to oldest, to `found`.
    fn collect(&self, keys: impl Iterator<Item = Key>, found: &mut Vec<u64>) {
        let mut matches = keys.filter(|key| {
            key.hash() == self.hash
                && (self.with_held || key.0 & HELD == 0)
                && self.times_ms.contains(&key.stored_ms())
        });
        while found.len() < self.limit
            && let Some(key) = matches.next()
        {
            // A message may list a key twice.
            if found.last() != Some(&key.number()) {
                found.push(key.number());
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct KeyIndex {
    current: Recent,
    /// Oldest first.
    frozen: Vec<Arc<Recent>>,
    pub tables: Arc<Vec<Table>>,
}

/// A table, and the keys to write to it.
pub(crate) type TableWrite = (Table, Arc<Recent>);

impl KeyIndex {
    #[inline]
    pub fn insert(&mut self, key: Key) {
        self.current.insert(key);
    }

    pub fn recent_count(&self) -> usize {
        self.current.keys.len()
    }

    pub fn is_full(&self) -> bool {
        self.current.keys.len() >= FULL_KEYS
    }

    /// Closes the current keys, for the next write. It comes between blocks.
    pub fn freeze(&mut self) {
        if !self.current.keys.is_empty() {
            self.frozen.push(Arc::new(std::mem::take(&mut self.current)));
        }
    }

    /// `take` finds a place in the index file for so many bytes.
    pub fn start_write(&self, mut take: impl FnMut(u64) -> u64) -> Vec<TableWrite> {
        self.frozen
            .iter()
            .map(|recent| (Table::plan(&recent.keys, &mut take), recent.clone()))
            .collect()
    }

    pub fn finish_write(&mut self, written: Vec<TableWrite>) {
        self.frozen.drain(..written.len());
        if !written.is_empty() {
            Arc::make_mut(&mut self.tables).extend(written.into_iter().map(|(table, _)| table));
        }
    }

    /// Drops the tables whose messages' numbers are not `wanted`, and returns whether there were any.
    pub fn retain(&mut self, wanted: impl Fn(Range<u64>) -> bool) -> bool {
        let before = self.tables.len();
        Arc::make_mut(&mut self.tables).retain(|table| wanted(table.numbers.clone()));
        self.tables.len() < before
    }

    /// Searches memory now, and leaves the files for later. `source` has every message that is in a table.
    pub fn search(
        &self,
        query: KeyQuery,
        segments: &Segments,
        look_up: impl Fn(u64) -> Option<Lookup>,
        source: impl FnOnce() -> Option<Source>,
    ) -> KeySearch {
        let mut numbers = Vec::new();
        for recent in
            [&self.current].into_iter().chain(self.frozen.iter().rev().map(|recent| &**recent))
        {
            let keys = recent.bucket(query.hash);
            query.collect(
                keys.filter(|key| {
                    key.hash() == query.hash && segments.by_number(key.number()).is_whole()
                }),
                &mut numbers,
            );
        }
        let lookups =
            numbers.iter().filter_map(|&number| Some((number, look_up(number)?))).collect();
        let wants_files = numbers.len() < query.limit
            && self.tables.iter().rev().any(|table| table.overlaps(&query))
            || search::cleaned(segments, &query, &numbers).next().is_some();
        let tables = wants_files.then(source).flatten().map(|source| (self.tables.clone(), source));
        KeySearch { query, numbers, lookups, tables }
    }
}
