//! One pass over a compacted queue, on a helper thread. It writes nothing: it finds the messages that later ones
//! supersede. Readers are then not given those, and a run that has no others counts as expired.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashMap;
use roaring::RoaringTreemap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::index::Entry;
use crate::lore::{Compacted, Horizon, Superseded};
use crate::read::Browser;
use crate::{Compaction, Glance, ReadError};

/// What is left for the next pass. So many take about 50 MB.
const MAX_KEYS: usize = 1_800_000;
const ENTRIES_AT_ONCE: u64 = 8 << 10;

pub struct Pass {
    pub browser: Browser,
    pub policy: Compaction,
    pub before: Compacted,
    /// Only messages before both of these take part.
    pub stable_end: u64,
    pub old_before: u64,
    pub uptime_ms: u64,
}

pub struct Passed {
    pub compacted: Compacted,
    /// A position in each segment, and the bytes that have gone there.
    pub bytes: Vec<(u64, u64)>,
}

impl Pass {
    /// `None` if it is not yet worth it.
    pub fn run(&self) -> Result<Option<Passed>, ReadError> {
        let (start, before) = (self.browser.source.queue.offsets.start, &self.before);
        let new = before.to.max(start)..self.first_young(before.to.max(start))?;
        let has_waited =
            |it: &Horizon| self.uptime_ms.saturating_sub(it.since_ms) >= self.policy.tombstone_ms;
        let ripe = before.horizon.filter(has_waited);
        if ripe.is_none() && !self.policy.is_worthwhile(new.end - new.start, before.kept) {
            return Ok(None);
        }
        // The seed is secret, so nobody can choose a key that supersedes another.
        let hash =
            |key: &[u8]| xxh3_128_with_seed(key, self.browser.source.files.lineage).to_le_bytes();
        let mut latest = HashMap::default();
        let full = self.browser.browse(new.clone(), |offset, glance| {
            if latest.len() == MAX_KEYS {
                return ControlFlow::Break(offset);
            }
            latest.extend(glance.and_then(|it| it.key).map(|key| (hash(key), offset)));
            ControlFlow::Continue(())
        })?;
        let (to, mut hidden) = (full.unwrap_or(new.end), RoaringTreemap::new());
        let (mut kept, mut has_tombstones) = (0, false);
        self.browser.browse::<()>(start..to, |offset, glance| {
            let stays = |it: &Glance| {
                it.key.and_then(|key| latest.get(&hash(key))).is_none_or(|&last| last == offset)
                    && !(it.is_tombstone && ripe.is_some_and(|ripe| offset < ripe.offset))
            };
            match glance.filter(stays) {
                Some(it) => (kept, has_tombstones) = (kept + 1, has_tombstones || it.is_tombstone),
                None => _ = hidden.insert(offset),
            }
            ControlFlow::Continue(())
        })?;
        hidden |= &*before.superseded.hidden;
        let (dead, bytes) = self.dead_runs(start..to, &hidden)?;
        dead.iter().for_each(|offsets| _ = hidden.remove_range(offsets.clone()));
        hidden.optimize();
        let superseded =
            Superseded { gone: before.superseded.gone.with(dead), hidden: Arc::new(hidden) };
        let horizon = (before.horizon.filter(|_| ripe.is_none()))
            .or(has_tombstones.then_some(Horizon { offset: to, since_ms: self.uptime_ms }));
        Ok(Some(Passed { compacted: Compacted { to, kept, superseded, horizon }, bytes }))
    }

    fn first_young(&self, from: u64) -> Result<u64, ReadError> {
        let (source, mut candidates) = (&self.browser.source, from..self.stable_end.max(from));
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            let entry = source.queue.entries(&source.files, middle..middle + 1)?[0];
            match entry.run_position() < self.old_before {
                true => candidates.start = middle + 1,
                false => candidates.end = middle,
            }
        }
        Ok(candidates.start)
    }

    /// Of the runs that start among the offsets, those that are wholly `hidden`.
    #[expect(clippy::type_complexity)]
    fn dead_runs(
        &self,
        offsets: Range<u64>,
        hidden: &RoaringTreemap,
    ) -> Result<(Vec<Range<u64>>, Vec<(u64, u64)>), ReadError> {
        let (source, mut dead, mut bytes) =
            (&self.browser.source, Vec::<Range<u64>>::new(), Vec::<(u64, u64)>::new());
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
}
