//! Keys in the index file: a slot for each bucket, which says where its keys are, then the keys.

use std::io;
use std::ops::Range;

use rkyv::{Archive, Deserialize, Serialize};

use super::{Key, KeyQuery, bucket};
use crate::ReadError;
use crate::files::Files;
use crate::index::slot::{self, SLOT_BYTES};

const KEYS_PER_BUCKET: u64 = 8;
/// One key may be on every message, so a bucket is read in pieces.
const KEYS_PER_READ: u64 = 512;
const SLOTS_PER_WRITE: usize = 16 << 10;

#[derive(Debug, Clone, Archive, Serialize, Deserialize)]
pub struct Table {
    at: u64,
    keys: u64,
    pub last_number: u64,
    earliest_ms: u64,
    latest_ms: u64,
}

impl Table {
    /// Takes room at the end of the file. `keys` is not empty.
    pub(crate) fn plan(keys: &[Key], file_length: &mut u64) -> Self {
        let times = keys.iter().map(|key| key.stored_ms());
        let (earliest_ms, latest_ms) =
            times.fold((u64::MAX, 0), |(low, high), ms| (low.min(ms), high.max(ms)));
        let last_number = keys[keys.len() - 1].number();
        let table =
            Self { at: *file_length, keys: keys.len() as u64, last_number, earliest_ms, latest_ms };
        *file_length = table.slot_at(table.buckets() + table.keys);
        table
    }

    pub(crate) fn write(&self, files: &Files, keys: &[Key]) -> io::Result<()> {
        if keys.len() as u64 != self.keys {
            return Err(io::Error::other("the log does not have the keys that its index did"));
        }
        // A counting sort, which keeps each bucket in the order that its keys came.
        let bucket_of = |key: &Key| bucket(key.hash(), self.buckets()) as usize;
        let mut spans = vec![0_u32..0; self.buckets() as usize];
        keys.iter().for_each(|key| spans[bucket_of(key)].end += 1);
        spans.iter_mut().fold(0, |start, span| start + std::mem::replace(span, start..start).end);
        let mut order = vec![0; keys.len()];
        for (index, key) in (0_u32..).zip(keys) {
            let span = &mut spans[bucket_of(key)];
            order[span.end as usize] = index;
            span.end += 1;
        }

        let spans = spans.iter().map(|span| u128::from(span.end) << 64 | u128::from(span.start));
        let values = spans.chain(order.iter().map(|&index| keys[index as usize].0));
        let mut slots =
            (0..).zip(values).map(|(number, value)| slot::encode(value, self.address(number)));
        for first in (0..self.buckets() + self.keys).step_by(SLOTS_PER_WRITE) {
            let piece: Vec<_> = slots.by_ref().take(SLOTS_PER_WRITE).collect();
            files.index.write_at(piece.as_flattened(), self.slot_at(first))?;
        }
        Ok(())
    }

    pub(crate) fn overlaps(&self, query: &KeyQuery) -> bool {
        *query.times_ms.end() >= self.earliest_ms && *query.times_ms.start() <= self.latest_ms
    }

    pub(crate) fn search(
        &self,
        files: &Files,
        query: &KeyQuery,
        found: &mut Vec<u64>,
    ) -> Result<(), ReadError> {
        if found.len() >= query.limit || !self.overlaps(query) {
            return Ok(());
        }
        let own = bucket(query.hash, self.buckets());
        let span = self.read(files, own..own + 1)?[0];
        let (start, mut end) = (self.buckets() + span as u64, self.buckets() + (span >> 64) as u64);
        while start < end && found.len() < query.limit {
            let piece = end.saturating_sub(KEYS_PER_READ).max(start)..end;
            end = piece.start;
            query.collect(self.read(files, piece)?.into_iter().rev().map(Key), found);
        }
        Ok(())
    }

    fn read(&self, files: &Files, numbers: Range<u64>) -> Result<Vec<u128>, ReadError> {
        slot::read(files, self.slot_at(numbers.start), numbers.map(|number| self.address(number)))
    }

    /// Differs from that of any other table's slot, even one that was once in the same place.
    fn address(&self, number: u64) -> u64 {
        !(self.last_number.rotate_left(24) ^ self.slot_at(number))
    }

    fn buckets(&self) -> u64 {
        self.keys.div_ceil(KEYS_PER_BUCKET)
    }

    fn slot_at(&self, number: u64) -> u64 {
        self.at + number * SLOT_BYTES as u64
    }
}
