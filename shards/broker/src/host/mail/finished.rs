//! Which letters are finished with: acknowledged, dropped, or stored elsewhere as dead letters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerolox_store::{AsBytes, IdMap, Log, QueueId};
use rkyv::{Archive, Deserialize, Serialize};
use roaring::RoaringTreemap;

use crate::host::ledger::Note;

/// A sweep reads the index between the first and the last offset, so long ones are rarer.
const SWEEP_PAUSE_MS: u64 = 2_000;
const SWEPT_OFFSETS_PER_MS: u64 = 100;

/// One lane's, or an addition to that.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Progress {
    /// Every offset before this is finished, and this one is not.
    pub floor: u64,
    #[rkyv(with = AsBytes)]
    pub above: Arc<RoaringTreemap>,
    /// Some letter of the lane has had a TTL of its own, so each must be looked at.
    pub is_dated: bool,
}

impl Progress {
    pub fn contains(&self, offset: u64) -> bool {
        offset < self.floor || self.above.contains(offset)
    }

    fn add(&mut self, floor: u64, offsets: &RoaringTreemap) {
        let above = Arc::make_mut(&mut self.above);
        *above |= offsets;
        self.floor = self.floor.max(floor);
        above.remove_range(..self.floor);
        // How many follow the floor without a gap.
        let mut counts = 0..if above.contains(self.floor) { above.len() } else { 0 };
        while !counts.is_empty() {
            let middle = counts.start.midpoint(counts.end);
            match above.select(middle) == Some(self.floor + middle) {
                true => counts.start = middle + 1,
                false => counts.end = middle,
            }
        }
        self.floor += counts.start;
        above.remove_range(..self.floor);
    }
}

#[derive(Default)]
pub struct Finished {
    lanes: IdMap<QueueId, Progress>,
    nothing: Progress,
    unwritten: BTreeMap<QueueId, RoaringTreemap>,
    /// Those that the log has not been told about, and when each of the others may be swept again.
    changed: BTreeSet<QueueId>,
    unswept: BTreeMap<QueueId, u64>,
}

impl Finished {
    pub fn of(&self, lane: QueueId) -> &Progress {
        self.lanes.get(&lane).unwrap_or(&self.nothing)
    }

    pub fn finish(&mut self, lane: QueueId, offsets: RoaringTreemap) {
        if !offsets.is_empty() {
            self.lanes.entry(lane).or_default().add(0, &offsets);
            *self.unwritten.entry(lane).or_default() |= offsets;
            self.changed.insert(lane);
        }
    }

    /// For what the log no longer has.
    pub fn finish_before(&mut self, lane: QueueId, floor: u64) {
        self.lanes.entry(lane).or_default().add(floor, &RoaringTreemap::new());
    }

    /// Returns whether that is news.
    pub fn date(&mut self, lane: QueueId) -> bool {
        !std::mem::replace(&mut self.lanes.entry(lane).or_default().is_dated, true)
    }

    pub fn forget(&mut self, lane: QueueId) {
        self.lanes.remove(&lane);
        self.unwritten.remove(&lane);
    }

    pub fn retain(&mut self, keep: impl Fn(QueueId) -> bool) {
        self.lanes.retain(|&lane, _| keep(lane));
    }

    pub(in crate::host) fn take_unwritten(&mut self) -> Option<Note> {
        let unwritten = std::mem::take(&mut self.unwritten);
        let addition = |(lane, mut above): (QueueId, RoaringTreemap)| {
            let Progress { floor, is_dated, .. } = *self.of(lane);
            above.remove_range(..floor);
            above.optimize();
            (lane, Progress { floor, above: above.into(), is_dated })
        };
        let additions = Vec::from_iter(unwritten.into_iter().map(addition));
        (!additions.is_empty()).then_some(Note::Finished(additions))
    }

    pub fn save(&self) -> Vec<(QueueId, Progress)> {
        self.lanes.iter().map(|(&lane, progress)| (lane, progress.clone())).collect()
    }

    pub fn restore(&mut self, additions: Vec<(QueueId, Progress)>) {
        for (lane, Progress { floor, above, is_dated }) in additions {
            let progress = self.lanes.entry(lane).or_default();
            progress.add(floor, &above);
            progress.is_dated |= is_dated;
            self.changed.insert(lane);
        }
    }

    /// Tells the log what it need no longer keep. It writes a snapshot, with this in it, before it deletes any.
    pub fn free_disk<T>(&mut self, log: &mut Log<T>, steady_ms: u64) {
        for lane in std::mem::take(&mut self.changed) {
            let Progress { floor, above, .. } = self.of(lane);
            let span = above.max().map(|last| last - floor);
            log.set_floor(lane, *floor);
            match span {
                _ if log.span(lane).is_none() => self.forget(lane),
                Some(span) => {
                    self.unswept
                        .entry(lane)
                        .or_insert(steady_ms + SWEEP_PAUSE_MS + span / SWEPT_OFFSETS_PER_MS);
                }
                None => _ = self.unswept.remove(&lane),
            }
        }
        for (lane, _) in self.unswept.extract_if(.., |_, due_ms| *due_ms <= steady_ms) {
            if let Some(progress) = self.lanes.get_mut(&lane) {
                Arc::make_mut(&mut progress.above).optimize();
                log.sweep(lane, RoaringTreemap::clone(&progress.above));
            }
        }
    }
}

#[test]
fn the_floor_is_the_first_offset_that_is_not_finished() {
    let (mut random, mut progress) = (fastrand::Rng::with_seed(1), Progress::default());
    let mut all = BTreeSet::new();
    for round in 0..2_000 {
        let some = RoaringTreemap::from_iter((0..4).map(|_| random.u64(round / 4..round / 4 + 20)));
        all.extend(&some);
        progress.add(round / 8, &some);
        assert_eq!(Some(progress.floor), (round / 8..).find(|offset| !all.contains(offset)));
        assert!(progress.above.iter().eq(all.range(progress.floor..).copied()));
    }
}
