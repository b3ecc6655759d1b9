//! All of a log's queues and keys.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::extents::Extents;
use super::space::Space;
use super::{Queue, QueueView, entries_of};
use crate::block::Run;
use crate::keys::KeyIndex;
use crate::lore::{Gone, Lore};
use crate::segment::Segments;
use crate::snapshot::{Checkpoint, QueueSummary};
use crate::{Formats, IdMap, IdSet, QueueId, Retention};

#[derive(Default)]
pub struct QueueTable {
    pub(super) queues: IdMap<QueueId, Queue>,
    /// The queues that have entries in memory.
    pub(super) active: IdSet<QueueId>,
    /// Ids ascend, so one below this that is not in the table has been removed. One at or above it
    /// is new: another core can learn of a queue, and append to it, before this one hears.
    unheard_from: u64,
    pub keys: KeyIndex,
    pub(super) space: Space,
    pub(super) unwritten_entries: u64,
    /// Each reader of the index file holds a clone.
    pub(super) reading: Arc<()>,
    /// What readers held before parts of the file were let go of. Those are free once these are gone.
    pub(super) earlier_readers: Vec<Weak<()>>,
}

impl QueueTable {
    /// As of a snapshot. Without a checkpoint, the index file has yet to be written.
    pub fn restore(summaries: &[(QueueId, QueueSummary)], checkpoint: Option<Checkpoint>) -> Self {
        let mut table = Self::default();
        for &(id, summary) in summaries {
            let (committed, indexed) = (summary.end, summary.end);
            table.queues.insert(id, Queue { summary, committed, indexed, ..Queue::default() });
        }
        if let Some(checkpoint) = checkpoint {
            table.space = checkpoint.space();
            table.keys.tables = checkpoint.key_tables.into();
            for (id, extents) in checkpoint.extents {
                table.queues.entry(id).or_default().extents = Extents(extents);
            }
        }
        table
    }

    /// Learns what had expired by a snapshot that recovery has come to.
    pub fn catch_up(&mut self, summaries: &[(QueueId, QueueSummary)]) -> Option<()> {
        let summaries: IdMap<_, _> = summaries.iter().copied().collect();
        self.queues.retain(|id, _| summaries.contains_key(id));
        for (id, summary) in summaries {
            let queue =
                self.queues.get_mut(&id).filter(|queue| queue.summary.end == summary.end)?;
            queue.summary = summary;
            queue.forget_expired();
        }
        Some(())
    }

    /// That of the snapshot that it has been restored from, or has caught up with.
    pub fn restore_lore(&mut self, lore: &[(QueueId, Lore)]) {
        for (id, lore) in lore {
            self.queues.entry(*id).and_modify(|queue| queue.lore = Some(Box::new(lore.clone())));
        }
    }

    /// After [`QueueTable::summarize`].
    pub fn save_lore(&self) -> Vec<(QueueId, Lore)> {
        self.queues
            .iter()
            .filter_map(|(&id, it)| Some((id, Lore::clone(it.lore.as_ref()?))))
            .collect()
    }

    pub fn add(&mut self, id: QueueId, retention: Retention) {
        self.queues.entry(id).or_default().retention = retention;
        self.unheard_from = self.unheard_from.max(id.0 + 1);
    }

    pub fn remove(&mut self, id: QueueId) {
        self.queues.entry(id).and_modify(|queue| queue.removed = true);
    }

    pub fn retain(&mut self, next_id: QueueId, keep: impl Fn(QueueId) -> bool) {
        self.unheard_from = next_id.0;
        for (&id, queue) in &mut self.queues {
            queue.removed = id != QueueId::NUMBERED && !keep(id);
        }
    }

    /// Those that have been removed, too.
    pub fn ids(&self) -> impl Iterator<Item = QueueId> {
        self.queues.keys().copied().filter(|&id| id != QueueId::NUMBERED)
    }

    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.queues.get(&id).filter(|queue| !queue.removed)
    }

    /// Even if it has been removed.
    pub fn for_expiry(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.queues.get_mut(&id)
    }

    /// Where each queue that has messages starts, and what has gone since.
    pub fn starts(&self) -> IdMap<QueueId, (u64, Gone)> {
        let holding = self.queues.iter().filter(|(_, queue)| !queue.offsets().is_empty());
        holding.map(|(&id, queue)| (id, (queue.summary.start, queue.gone().clone()))).collect()
    }

    /// The number that the next message gets.
    pub fn next_number(&self) -> u64 {
        self.get(QueueId::NUMBERED).map_or(0, |all| all.summary.end)
    }

    pub fn is_removed(&self, id: QueueId) -> bool {
        self.queues.get(&id).map_or(id.0 < self.unheard_from, |queue| queue.removed)
    }

    pub fn for_append(&mut self, id: QueueId) -> Option<&mut Queue> {
        if self.is_removed(id) {
            return None;
        }
        self.active.insert(id);
        Some(self.queues.entry(id).or_default())
    }

    /// Adds the entries of a run that is already in the log. `None` if it does not follow those before.
    ///
    /// A slave hears of a queue's deletion through another log, and may have dropped the queue before a
    /// run for it comes. With `is_copy`, such a queue starts again at that run.
    pub fn take_run(&mut self, run: &Run, formats: Formats, is_copy: bool) -> Option<()> {
        let entries =
            super::Recent::from(&entries_of(run, formats, |key| self.keys.insert(key))?[..]);
        // A queue that has only held messages is one that the log has used.
        let own = self
            .queues
            .entry(run.queue())
            .or_insert_with(|| Queue::starting_at(0, run.queue().0 < self.unheard_from));
        if let Some(offsets) = run.header.offsets().filter(|_| is_copy && own.summary.end == 0) {
            *own = Queue {
                retention: own.retention,
                floor: own.floor,
                name: own.name.take(),
                ..Queue::starting_at(offsets.start, own.removed)
            };
        }
        if run.format().is_bundled() {
            own.lore.get_or_insert_default().take_run(run, formats)?;
        }
        for (id, offsets) in run.header.indexed_in() {
            let queue = self.queues.entry(id).or_default();
            (queue.summary.end == offsets.start).then_some(())?;
            queue.store_time(run.header.stored_ms.get());
            queue.append(&entries);
            if id != QueueId::NUMBERED {
                queue.count(run.records.len() as u64, run.header.latest_born_ms.get());
            }
            self.active.insert(id);
        }
        Some(())
    }

    /// Shows readers the offsets before `end`.
    pub fn commit(&mut self, id: QueueId, end: u64) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.unwritten_entries += end - queue.committed;
            queue.committed = end;
            queue.lore.iter_mut().for_each(|lore| lore.producers.handle_committed(end));
        }
    }

    /// Of those of the offsets that the queue has, even if it has been removed.
    pub fn view(&self, id: QueueId, offsets: Range<u64>) -> Option<QueueView> {
        let queue = self.queues.get(&id)?;
        let offsets = offsets.start.max(queue.summary.start)..offsets.end.min(queue.committed);
        (!offsets.is_empty()).then(|| queue.view(id, offsets, self.reading.clone()))
    }

    pub fn view_of_file(&self, id: QueueId) -> Option<QueueView> {
        Some(self.queues.get(&id)?.view_of_file(id, self.reading.clone()))
    }

    /// What a snapshot records. This lets go of what the index has for messages that are gone, which is
    /// safe only here: the snapshot's checkpoint must have entries for all that the snapshot lists.
    pub fn summarize(&mut self, segments: &Segments) -> Vec<(QueueId, QueueSummary)> {
        let whole = segments
            .spans()
            .filter(|(segment, _, numbers)| segment.is_whole() && !numbers.is_empty());
        let whole: Vec<_> = whole.map(|(_, _, numbers)| numbers).collect();
        // A cleaned segment finds its own messages by number and by key.
        let in_whole = |numbers: Range<u64>| {
            let after = whole.partition_point(|span| span.end <= numbers.start);
            whole.get(after).is_some_and(|span| span.start < numbers.end)
        };
        let mut let_go = self.keys.retain(in_whole);
        self.queues.retain(|&id, queue| {
            let QueueSummary { start, end, last_stored_ms, .. } = queue.summary;
            queue.lore.iter_mut().for_each(|lore| lore.trim(start..end, last_stored_ms));
            let gone = queue.gone().clone();
            queue.forget_expired();
            let_go |= match id {
                QueueId::NUMBERED => queue.extents.retain(in_whole),
                _ => queue.extents.retain(|offsets| {
                    start < end && gone.skip(start.max(offsets.start)) < offsets.end
                }),
            };
            !queue.removed || start < end
        });
        if let_go {
            self.earlier_readers.push(Arc::downgrade(&std::mem::take(&mut self.reading)));
        }
        let used = self.queues.iter().filter(|(_, queue)| queue.summary.end > 0);
        used.map(|(&id, queue)| (id, queue.summary)).collect()
    }
}
