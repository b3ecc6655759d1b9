//! One pass over a compacted queue, on a helper thread. It writes nothing: it finds the messages that later ones
//! supersede. Readers are then not given those, and a run that has no others counts as expired.

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use roaring::RoaringTreemap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::sweeping::dead_runs;
use crate::lore::{Compacted, Horizon, Superseded};
use crate::read::Browser;
use crate::{Compaction, Glance, ReadError};

/// What is left for the next pass. So many take about 50 MB.
const MAX_KEYS: usize = 1_800_000;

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
        let (dead, bytes) = dead_runs(&self.browser.source, start..to, &hidden)?;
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
}
