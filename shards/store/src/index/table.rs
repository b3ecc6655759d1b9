//! All of a log's queues and keys, and their movement from memory to the index file.

use std::io;

use foldhash::{HashMap, HashSet};

use super::extents::Extents;
use super::{Entry, Queue, Rebuild};
use crate::QueueId;
use crate::files::Files;
use crate::keys::{KeyIndex, TableWrite};
use crate::snapshot::{Checkpoint, QueueSummary};

/// Enough to make each queue's write worth its system call.
const ENTRIES_PER_WRITE: u64 = 64 << 10;
/// Appends wait at this many, so that a stalled index file cannot use up memory.
const MAX_UNWRITTEN_ENTRIES: u64 = 1 << 20;

#[derive(Default)]
pub struct QueueTable {
    queues: HashMap<QueueId, Queue>,
    /// The queues that have entries in memory.
    active: HashSet<QueueId>,
    /// Ids ascend, so one below this that is not in the table has been removed. One at or above it
    /// is new: another core can learn of a queue, and append to it, before this one hears.
    unheard_from: u64,
    pub keys: KeyIndex,
    file_length: u64,
    unwritten_entries: u64,
}

impl QueueTable {
    pub fn restore(checkpoint: Checkpoint, summaries: Vec<(QueueId, QueueSummary)>) -> Self {
        let mut table = Self { file_length: checkpoint.index_length, ..Self::default() };
        table.keys.tables = checkpoint.key_tables.into();
        for (id, extents) in checkpoint.extents {
            table.queues.entry(id).or_default().extents = Extents(extents);
        }
        for (id, summary) in summaries {
            let queue = table.queues.entry(id).or_default();
            (queue.summary, queue.committed, queue.indexed) = (summary, summary.end, summary.end);
        }
        table
    }

    pub fn add(&mut self, id: QueueId) {
        self.queues.entry(id).or_default();
        self.unheard_from = self.unheard_from.max(id.0 + 1);
    }

    pub fn remove(&mut self, id: QueueId) {
        self.queues.remove(&id);
    }

    pub fn retain(&mut self, next_id: QueueId, keep: impl Fn(QueueId) -> bool) {
        self.unheard_from = next_id.0;
        self.queues.retain(|&id, _| id == QueueId::NUMBERED || keep(id));
    }

    pub fn ids(&self) -> impl Iterator<Item = QueueId> {
        self.queues.keys().copied().filter(|&id| id != QueueId::NUMBERED)
    }

    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.queues.get(&id)
    }

    pub fn is_removed(&self, id: QueueId) -> bool {
        id.0 < self.unheard_from && !self.queues.contains_key(&id)
    }

    pub fn for_append(&mut self, id: QueueId) -> Option<&mut Queue> {
        if self.is_removed(id) {
            return None;
        }
        self.active.insert(id);
        Some(self.queues.entry(id).or_default())
    }

    /// Shows readers the offsets before `end`.
    pub fn commit(&mut self, id: QueueId, end: u64) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.unwritten_entries += end - queue.committed;
            queue.committed = end;
        }
    }

    pub fn summaries(&self) -> Vec<(QueueId, QueueSummary)> {
        let used = self.queues.iter().filter(|(_, queue)| queue.summary.end > 0);
        used.map(|(&id, queue)| (id, queue.summary)).collect()
    }

    pub fn wants_write(&self) -> bool {
        self.unwritten_entries >= ENTRIES_PER_WRITE
    }

    pub fn is_backed_up(&self) -> bool {
        self.unwritten_entries >= MAX_UNWRITTEN_ENTRIES
    }

    /// Takes every committed entry that the file lacks. With the position of a durable snapshot, the
    /// write ends in a checkpoint. One write is under way at a time.
    pub fn start_write(&mut self, snapshot_position: Option<u64>) -> IndexWrite {
        let mut queues = Vec::new();
        for &id in &self.active {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            let offsets = queue.indexed..queue.committed;
            if !offsets.is_empty() {
                queue.extents.cover(offsets.end, &mut self.file_length);
                let (extents, entries) = (queue.extents.clone(), queue.recent(offsets).to_vec());
                queues.push(QueueWrite { id, first_offset: queue.indexed, extents, entries });
            }
        }
        self.unwritten_entries = 0;
        let key_tables = self.keys.start_write(&mut self.file_length);
        let checkpoint = snapshot_position.map(|snapshot_position| {
            let extents = self.indexed().map(|(id, queue)| (id, queue.extents.0.clone()));
            Checkpoint {
                snapshot_position,
                index_length: self.file_length,
                extents: extents.collect(),
                key_tables: self
                    .keys
                    .tables
                    .iter()
                    .chain(key_tables.iter().map(|(table, _)| table))
                    .cloned()
                    .collect(),
            }
        });
        IndexWrite { queues, key_tables, checkpoint }
    }

    /// Forgets the entries that are now in the file, except for messages at or after `keep_from`,
    /// which can still be served from memory.
    pub fn finish_write(&mut self, write: IndexWrite, keep_from: u64) {
        self.keys.finish_write(write.key_tables);
        for QueueWrite { id, first_offset, entries, .. } in write.queues {
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.indexed = first_offset + entries.len() as u64;
            }
        }
        self.active.retain(|id| {
            let Some(queue) = self.queues.get_mut(id) else { return false };
            let written = queue.recent(queue.recent_start()..queue.indexed);
            let cold = written.partition_point(|entry| entry.run_position() < keep_from);
            queue.recent.drain(..cold);
            queue.recent.shrink_to(queue.recent.len() * 3);
            !queue.recent.is_empty()
        });
    }

    pub fn start_rebuild(&self) -> Rebuild {
        let queues = self.indexed().map(|(id, queue)| (id, (queue.extents.clone(), queue.indexed)));
        Rebuild { queues: queues.collect(), key_tables: self.keys.tables.clone() }
    }

    fn indexed(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.queues.iter().filter(|(_, queue)| !queue.extents.0.is_empty()).map(|(&id, q)| (id, q))
    }
}

struct QueueWrite {
    id: QueueId,
    first_offset: u64,
    extents: Extents,
    entries: Vec<Entry>,
}

pub struct IndexWrite {
    queues: Vec<QueueWrite>,
    key_tables: Vec<TableWrite>,
    checkpoint: Option<Checkpoint>,
}

impl IndexWrite {
    pub fn run(&self, files: &Files) -> io::Result<()> {
        for queue in &self.queues {
            for (at, bytes) in queue.extents.encode(queue.id, queue.first_offset, &queue.entries) {
                files.index.write_at(&bytes, at)?;
            }
        }
        self.key_tables.iter().try_for_each(|(table, recent)| table.write(files, &recent.keys))?;
        let Some(checkpoint) = &self.checkpoint else { return Ok(()) };
        files.index.set_length(checkpoint.index_length)?;
        files.index.sync()?;
        checkpoint.write(files)
    }
}
