//! The keys that are in memory: a list in the order they came, threaded into buckets.

use super::{FULL_KEYS, Key, bucket};

/// A megabyte of them, which stays in the CPU's cache.
const BUCKETS: u64 = 256 << 10;

/// Links count from 1, so that 0 ends a chain and untouched buckets take no memory.
#[derive(Default)]
pub(crate) struct Recent {
    pub keys: Vec<Key>,
    earlier: Vec<u32>,
    newest: Vec<u32>,
}

impl Recent {
    #[inline]
    pub fn insert(&mut self, key: Key) {
        if self.newest.is_empty() {
            self.newest = vec![0; BUCKETS as usize];
            // Growing by steps would leave the allocator holding as much again.
            self.keys.reserve(FULL_KEYS + FULL_KEYS / 8);
            self.earlier.reserve(self.keys.capacity());
        }
        self.keys.push(key);
        let head = &mut self.newest[bucket(key.hash(), BUCKETS) as usize];
        self.earlier.push(std::mem::replace(head, self.keys.len() as u32));
    }

    /// The keys that may have this hash, newest first.
    pub fn bucket(&self, hash: u64) -> impl Iterator<Item = Key> {
        let index = |link: &u32| (*link as usize).checked_sub(1);
        let first = self.newest.get(bucket(hash, BUCKETS) as usize).and_then(index);
        std::iter::successors(first, move |&at| index(&self.earlier[at])).map(|at| self.keys[at])
    }
}
