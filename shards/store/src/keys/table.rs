//! Keys in a file: a slot for each bucket, which says where its keys are, then the keys.

use std::io;
use std::ops::Range;

use kerolox_runtime::disk::File;
use rkyv::{Archive, Deserialize, Serialize};

use super::{Key, KeyQuery, bucket};
use crate::ReadError;

use crate::index::slot::{self, SLOT_BYTES};
use crate::snapshot::MAX_COUNT;

const KEYS_PER_BUCKET: u64 = 8;
/// One key may be on every message, so a bucket is read in pieces.
const KEYS_PER_READ: u64 = 512;
const SLOTS_PER_WRITE: usize = 16 << 10;

#[derive(Debug, Clone, Archive, Serialize, Deserialize)]
pub struct Table {
    at: u64,
    pub keys: u64,
    /// Of its messages.
    pub numbers: Range<u64>,
    pub earliest_ms: u64,
    pub latest_ms: u64,
}

impl Table {
    /// `keys` is not empty. `take` finds a place for so many bytes.
    pub(crate) fn plan(keys: &[Key], take: impl FnOnce(u64) -> u64) -> Self {
        let times = keys.iter().map(|key| key.stored_ms());
        let (earliest_ms, latest_ms) =
            times.fold((u64::MAX, 0), |(low, high), ms| (low.min(ms), high.max(ms)));
        let numbers = keys[0].number()..keys[keys.len() - 1].number() + 1;
        let table = Self { at: 0, keys: keys.len() as u64, numbers, earliest_ms, latest_ms };
        Self { at: take(table.bytes().end), ..table }
    }

    /// One in a cleaned segment, which has no other.
    pub(crate) fn in_segment(at: u64, keys: u64, (earliest_ms, latest_ms): (u64, u64)) -> Self {
        Self { at, keys, numbers: 0..0, earliest_ms, latest_ms }
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.at < MAX_COUNT && self.keys < MAX_COUNT
    }

    pub(crate) fn bytes(&self) -> Range<u64> {
        self.at..self.slot_at(self.buckets() + self.keys)
    }

    /// With the keys that it was planned for, or those of them that are left.
    pub(crate) fn write(&self, file: &dyn File, keys: &[Key]) -> io::Result<()> {
        if keys.len() as u64 > self.keys {
            return Err(io::Error::other("the log has more keys than its index did"));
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
            file.write_at(piece.as_flattened(), self.slot_at(first))?;
        }
        Ok(())
    }

    pub(crate) fn overlaps(&self, query: &KeyQuery) -> bool {
        query.overlaps((self.earliest_ms, self.latest_ms))
    }

    /// Reads every slot.
    pub(crate) fn verify(&self, file: &dyn File) -> Result<(), ReadError> {
        let slots = self.buckets() + self.keys;
        let mut firsts = (0..slots).step_by(SLOTS_PER_WRITE);
        firsts.try_for_each(|first| {
            self.read(file, first..slots.min(first + SLOTS_PER_WRITE as u64)).map(drop)
        })
    }

    pub(crate) fn search(
        &self,
        file: &dyn File,
        query: &KeyQuery,
        wanted: impl Fn(u64) -> bool,
        found: &mut Vec<u64>,
    ) -> Result<(), ReadError> {
        if found.len() >= query.limit || !self.overlaps(query) {
            return Ok(());
        }
        let own = bucket(query.hash, self.buckets());
        let span = self.read(file, own..own + 1)?[0];
        let (start, mut end) = (self.buckets() + span as u64, self.buckets() + (span >> 64) as u64);
        while start < end && found.len() < query.limit {
            let piece = end.saturating_sub(KEYS_PER_READ).max(start)..end;
            end = piece.start;
            let keys = self.read(file, piece)?.into_iter().rev().map(Key);
            query.collect(keys.filter(|key| wanted(key.number())), found);
        }
        Ok(())
    }

    fn read(&self, file: &dyn File, numbers: Range<u64>) -> Result<Vec<u128>, ReadError> {
        slot::read(file, self.slot_at(numbers.start), numbers.map(|number| self.address(number)))
    }

    /// Differs from that of any other table's slot, even one that was once in the same place.
    fn address(&self, number: u64) -> u64 {
        !(self.numbers.end.rotate_left(24) ^ self.keys.rotate_left(44) ^ self.slot_at(number))
    }

    fn buckets(&self) -> u64 {
        self.keys.div_ceil(KEYS_PER_BUCKET)
    }

    fn slot_at(&self, number: u64) -> u64 {
        self.at + number * SLOT_BYTES as u64
    }
}
