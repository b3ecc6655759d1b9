//! Room in the index file. What retention frees is used again, so the file stops growing.

use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Default)]
pub struct Space {
    pub length: u64,
    /// The length and the start of each stretch that is not in use.
    free: BTreeSet<(u64, u64)>,
}

impl Space {
    /// Of a file that ends with the last of the stretches that are `used`.
    pub fn around(used: impl Iterator<Item = Range<u64>>) -> Self {
        let mut used: Vec<_> = used.collect();
        used.sort_unstable_by_key(|used| used.start);
        let mut space = Self::default();
        for used in used {
            if used.start > space.length {
                space.free.insert((used.start - space.length, space.length));
            }
            space.length = space.length.max(used.end);
        }
        space
    }

    /// Returns where the bytes start: in the smallest free stretch that has room, or else at the end.
    pub fn take(&mut self, bytes: u64) -> u64 {
        let Some(&(length, start)) = self.free.range((bytes, 0)..).next() else {
            self.length += bytes;
            return self.length - bytes;
        };
        self.free.remove(&(length, start));
        self.free.extend((length > bytes).then_some((length - bytes, start + bytes)));
        start
    }

    pub fn free_stretches(&self, least_bytes: u64) -> impl Iterator<Item = Range<u64>> {
        self.free.range((least_bytes, 0)..).map(|&(length, start)| start..start + length)
    }
}

#[test]
fn gaps_are_filled_before_the_file_grows() {
    let mut space = Space::around([90..100, 0..10, 40..80].into_iter());
    assert_eq!([10, 20, 20, 10, 1].map(|bytes| space.take(bytes)), [80, 10, 100, 30, 120]);
}
