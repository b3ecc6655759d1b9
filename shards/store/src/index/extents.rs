//! Where a queue's entries are in the index file.
//!
//! Extents double from 16 entries to 65,536 and then stay that size. A nearly empty queue takes a
//! few hundred bytes of disk, and a billion messages take 240 KB of memory.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::File;

use super::Recent;
use super::slot::SLOT_BYTES;
use super::space::Space;
use crate::QueueId;
use crate::snapshot::ExtentList;

const SMALLEST: u64 = 16;
const DOUBLINGS: u32 = 12;
const LARGEST: u64 = SMALLEST << DOUBLINGS;

/// The number of the extent that holds `offset`, and the offsets that it holds.
fn extent_of(offset: u64) -> (u64, Range<u64>) {
    // Shifted so that each extent starts at a multiple of its size.
    let shifted = offset + SMALLEST;
    let size = 1 << shifted.ilog2().min(LARGEST.ilog2());
    let number = u64::from((size / SMALLEST).ilog2()) + shifted / size - 1;
    let start = shifted / size * size - SMALLEST;
    (number, start..start + size)
}

fn offsets_of(number: u64) -> Range<u64> {
    let doublings = number.min(DOUBLINGS.into());
    let size = SMALLEST << doublings;
    let start = size - SMALLEST + (number - doublings) * size;
    start..start + size
}

/// Those that a queue has, in order. A clone is cheap.
#[derive(Clone, Default)]
pub struct Extents(pub Arc<ExtentList>);

impl Extents {
    /// Adds the extents that `offsets` lack.
    pub fn cover(&mut self, offsets: Range<u64>, space: &mut Space) {
        for (number, _, extent) in pieces(offsets) {
            if let Err(place) = self.find(number) {
                let at = space.take((extent.end - extent.start) * SLOT_BYTES as u64);
                Arc::make_mut(&mut self.0).insert(place, (number, at));
            }
        }
    }

    fn find(&self, number: u64) -> Result<usize, usize> {
        self.0.binary_search_by_key(&number, |&(number, _)| number)
    }

    /// Drops those whose offsets are not `wanted`, and returns whether there were any.
    pub fn retain(&mut self, wanted: impl Fn(Range<u64>) -> bool) -> bool {
        let is_wanted = |&(number, _): &(u64, u64)| wanted(offsets_of(number));
        let drops = !self.0.iter().all(is_wanted);
        if drops {
            Arc::make_mut(&mut self.0).retain(is_wanted);
        }
        drops
    }

    /// The parts of the file that they take.
    pub fn bytes(extents: &[(u64, u64)]) -> impl Iterator<Item = Range<u64>> {
        let length = |offsets: Range<u64>| (offsets.end - offsets.start) * SLOT_BYTES as u64;
        extents.iter().map(move |&(number, at)| at..at + length(offsets_of(number)))
    }

    /// Splits offsets into the stretches that are contiguous in the file, if they are in it at all.
    pub fn locate(&self, offsets: Range<u64>) -> impl Iterator<Item = (Option<u64>, Range<u64>)> {
        pieces(offsets).map(|(number, piece, extent)| {
            let found = self.find(number).ok();
            let within = (piece.start - extent.start) * SLOT_BYTES as u64;
            (found.map(|found| self.0[found].1 + within), piece)
        })
    }

    /// Stores those of `entries` that have an extent. The first is for `first_offset`.
    pub fn write(
        &self,
        file: &dyn File,
        queue: QueueId,
        first_offset: u64,
        entries: &Recent,
    ) -> io::Result<()> {
        for (at, offsets) in self.locate(first_offset..first_offset + entries.len() as u64) {
            let Some(at) = at else { continue };
            let (mut offset, count) = (offsets.start, (offsets.end - offsets.start) as usize);
            let (start, mut slots) = ((offset - first_offset) as usize, Vec::with_capacity(count));
            entries.each(start..start + count).for_each(|entry| {
                slots.push(entry.encode(queue, offset));
                offset += 1;
            });
            file.write_at(slots.as_flattened(), at)?;
        }
        Ok(())
    }
}

/// For each extent that `offsets` touches: its number, its part of `offsets`, and all its offsets.
fn pieces(mut offsets: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>, Range<u64>)> {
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
            assert_eq!(offsets_of(number), start..start + size);
            start += size;
        }
    }
}
