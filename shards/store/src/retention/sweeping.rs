//! Finds the runs in mid-queue that nobody needs, on a helper thread.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::Passed;
use crate::ReadError;
use crate::index::Entry;
use crate::lore::Compacted;
use crate::read::Source;

const ENTRIES_AT_ONCE: u64 = 8 << 10;

/// Of a queue whose owner has finished with some messages out of turn.
pub struct Sweep {
    pub source: Source,
    pub before: Compacted,
    pub finished: RoaringTreemap,
}

impl Sweep {
    pub fn run(mut self) -> Result<Option<Passed>, ReadError> {
        let Some((first, last)) = self.finished.min().zip(self.finished.max()) else {
            return Ok(None);
        };
        // One offset more shows whether the first run has begun earlier.
        let start = first.saturating_sub(1).max(self.source.queue.offsets.start);
        let (dead, bytes) = dead_runs(&self.source, start..last + 1, &self.finished)?;
        if dead.is_empty() {
            return Ok(None);
        }
        self.before.superseded.gone = self.before.superseded.gone.with(dead);
        Ok(Some(Passed { compacted: self.before, bytes }))
    }
}

/// Of the runs that start among the offsets, those that are wholly `hidden`, and their bytes by segment.
#[expect(clippy::type_complexity)]
pub(super) fn dead_runs(
    source: &Source,
    offsets: Range<u64>,
    hidden: &RoaringTreemap,
) -> Result<(Vec<Range<u64>>, Vec<(u64, u64)>), ReadError> {
    let (mut dead, mut bytes) = (Vec::<Range<u64>>::new(), Vec::<(u64, u64)>::new());
    // The run so far: its offsets, its last entry, its bytes, and whether it is dead.
    let mut run: Option<(Range<u64>, Entry, u64, bool)> = None;
    let mut close = |run: Option<(Range<u64>, Entry, u64, bool)>| {
        let Some((offsets, entry, length, true)) = run else { return };
        match dead.last_mut().filter(|last| last.end == offsets.start) {
            Some(last) => last.end = offsets.end,
            None => dead.push(offsets),
        }
        let base = source.segments.from(entry.run_position())[0].base;
        match bytes.last_mut().filter(|last| last.0 == base) {
            Some(last) => last.1 += length,
            None => bytes.push((base, length)),
        }
    };
    // One offset more shows whether the last run goes on.
    let (mut next, end) = (offsets.start, source.queue.offsets.end.min(offsets.end + 1));
    while let Some(first) = Some(source.queue.gone.skip(next)).filter(|&first| first < end) {
        let some = first..end.min(first + ENTRIES_AT_ONCE);
        let entries = some.clone().zip(source.queue.entries(&source.files, some.clone())?);
        for (offset, entry) in entries.filter(|(_, entry)| !entry.is_lost()) {
            let (length, is_hidden) = (entry.length() as u64, hidden.contains(offset));
            match run.as_mut().filter(|run| run.1.run_position() == entry.run_position()) {
                Some((offsets, last, bytes, is_dead)) => {
                    *bytes += if *last == entry { 0 } else { length };
                    (offsets.end, *last, *is_dead) = (offset + 1, entry, *is_dead && is_hidden);
                }
                None => close(run.replace((offset..offset + 1, entry, length, is_hidden))),
            }
        }
        next = some.end;
    }
    close(run);
    Ok((dead, bytes))
}
