//! When a lane's letters expire. Neighbours that expire together share an entry.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

const LEAST_PRUNED: usize = 1_024;

/// A letter may expire late by a thousandth of its TTL, or a second if that is less.
pub(super) fn due_ms(stored_ms: u64, ttl_ms: u64) -> u64 {
    let due_ms = stored_ms.saturating_add(ttl_ms);
    due_ms.checked_next_multiple_of((ttl_ms / 1_000).clamp(1, 1_000)).unwrap_or(due_ms)
}

#[derive(Default)]
pub(super) struct Deadlines {
    /// The date, the first offset and the end.
    heap: BinaryHeap<Reverse<(u64, u64, u64)>>,
    /// The last, which the next letter may join.
    open: Option<(u64, u64, u64)>,
    /// How many were left by the last pruning.
    kept: usize,
}

impl Deadlines {
    pub fn add(&mut self, due_ms: u64, offset: u64) {
        match &mut self.open {
            Some((open_ms, _, end)) if (*open_ms, *end) == (due_ms, offset) => *end += 1,
            open => self.heap.extend(open.replace((due_ms, offset, offset + 1)).map(Reverse)),
        }
    }

    pub fn next_ms(&self) -> Option<u64> {
        self.heap.peek().map(|it| it.0).into_iter().chain(self.open).map(|it| it.0).min()
    }

    pub fn take_due(&mut self, wall_ms: u64) -> Option<Range<u64>> {
        let is_first_due = self.heap.peek().is_some_and(|first| first.0.0 <= wall_ms);
        let (_, start, end) = if is_first_due {
            self.heap.pop()?.0
        } else {
            self.open.take_if(|open| open.0 <= wall_ms)?
        };
        Some(start..end)
    }

    /// Most letters are taken long before their time. This lets go of their entries once those may be half of all.
    pub fn prune(&mut self, is_waiting: impl Fn(Range<u64>) -> bool) {
        if self.heap.len() >= LEAST_PRUNED + 2 * self.kept {
            let mut all = std::mem::take(&mut self.heap).into_vec();
            all.retain(|&Reverse((_, start, end))| is_waiting(start..end));
            // A letter is added again each time that it is given back.
            all.sort_unstable();
            all.dedup();
            (self.kept, self.heap) = (all.len(), all.into());
        }
    }
}

#[test]
fn a_steady_stream_with_a_long_ttl_takes_few_entries() {
    let mut deadlines = Deadlines::default();
    (0..1_000_000).for_each(|offset| deadlines.add(due_ms(offset, 3_600_000), offset));
    assert_eq!(deadlines.heap.len(), 1_000);
    assert_eq!(deadlines.take_due(3_599_999), None);
    assert_eq!([0, 1].map(|_| deadlines.take_due(3_601_000)), [Some(0..1), Some(1..1_001)]);
    assert_eq!(deadlines.take_due(3_601_000), None);
}
