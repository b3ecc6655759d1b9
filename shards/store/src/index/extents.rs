//! Where a queue's entries are in the index file.
//!
//! Extents double from 16 entries to 65,536 and then stay that size. A nearly empty queue takes a
//! few hundred bytes of disk, and a billion messages take 120 KB of memory.

use std::ops::Range;
use std::sync::Arc;

use super::entry::Entry;
use super::slot::SLOT_BYTES;
use crate::QueueId;

const SMALLEST: u64 = 16;
const DOUBLINGS: u32 = 12;
const LARGEST: u64 = SMALLEST << DOUBLINGS;

/// The number of the extent that holds `offset`, and the offsets that it holds.
fn extent_of(offset: u64) -> (usize, Range<u64>) {
    // Shifted so that each extent starts at a multiple of its size.
    let shifted = offset + SMALLEST;
    let size = 1 << shifted.ilog2().min(LARGEST.ilog2());
    let number = u64::from((size / SMALLEST).ilog2()) + shifted / size - 1;
    let start = shifted / size * size - SMALLEST;
    (number as usize, start..start + size)
}

/// The file offset of each of a queue's extents. A clone is cheap.
#[derive(Clone, Default)]
pub struct Extents(pub Arc<Vec<u64>>);

impl Extents {
    /// Adds extents, at the end of the file, until there is one for each offset before `end`.
    ///
    /// It leaves no gap even if none were known, as when recovery replays a queue that was deleted
    /// between a snapshot and its checkpoint.
    pub fn cover(&mut self, end: u64, file_length: &mut u64) {
        if extent_of(end - 1).0 >= self.0.len() {
            for (_, _, extent) in pieces(0..end).skip(self.0.len()) {
                Arc::make_mut(&mut self.0).push(*file_length);
                *file_length += (extent.end - extent.start) * SLOT_BYTES as u64;
            }
        }
    }

    /// Splits covered offsets into the stretches that are contiguous in the file.
    pub fn locate(&self, offsets: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        pieces(offsets).map(|(number, piece, extent)| {
            (self.0[number] + (piece.start - extent.start) * SLOT_BYTES as u64, piece)
        })
    }

    /// The file offsets and bytes that store `entries`, the first of which is for `first_offset`.
    pub fn encode<'a>(
        &'a self,
        queue: QueueId,
        first_offset: u64,
        entries: &'a [Entry],
    ) -> impl Iterator<Item = (u64, Vec<u8>)> + 'a {
        self.locate(first_offset..first_offset + entries.len() as u64).map(move |(at, offsets)| {
            let encode = |offset| entries[(offset - first_offset) as usize].encode(queue, offset);
            (at, offsets.map(encode).collect::<Vec<_>>().into_flattened())
        })
    }
}

/// For each extent that `offsets` touches: its number, its part of `offsets`, and all its offsets.
fn pieces(mut offsets: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>, Range<u64>)> {
    std::iter::from_fn(move || {
        (!offsets.is_empty()).then(|| {
            let (number, extent) = extent_of(offsets.start);
            let piece = offsets.start..offsets.end.min(extent.end);
            offsets.start = piece.end;
            (number, piece, extent)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extents_tile_the_offsets_and_stop_growing() {
        let mut start = 0;
        for number in 0..20 {
            let size = (SMALLEST << number).min(LARGEST);
            for offset in [start, start + size / 2, start + size - 1] {
                assert_eq!(extent_of(offset), (number, start..start + size));
            }
            start += size;
        }
    }
}
