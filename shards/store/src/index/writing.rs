//! The movement of entries and keys from memory to the index file.
//!
//! Only what is durable is written. A slot that passes its check is therefore right for good, even one
//! that a lost write or an old copy of the file has brought back.

use std::io;

use super::extents::Extents;
use super::space::Space;
use super::{QueueTable, Recent};
use crate::QueueId;
use crate::files::Files;
use crate::keys::TableWrite;
use crate::replication::Followed;
use crate::snapshot::Checkpoint;

/// Enough to make each queue's write worth its system call.
const ENTRIES_PER_WRITE: u64 = 64 << 10;
/// Appends wait at this many, so that a stalled index file cannot use up memory.
const MAX_UNWRITTEN_ENTRIES: u64 = 1 << 20;
/// A free stretch of this size is given back to the file system until it is used again.
const DISCARDED_BYTES: u64 = 64 << 10;

impl QueueTable {
    pub fn wants_write(&self) -> bool {
        self.unwritten_entries >= ENTRIES_PER_WRITE
    }

    pub fn is_backed_up(&self) -> bool {
        self.unwritten_entries >= MAX_UNWRITTEN_ENTRIES
    }

    /// Takes the entries that the file lacks for messages before `durable`. One write is under way
    /// at a time.
    pub fn start_write(&mut self, durable: u64) -> IndexWrite {
        let mut queues = Vec::new();
        self.unwritten_entries = 0;
        for &id in &self.active {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            let end = queue.first_recent_from(durable).clamp(queue.indexed, queue.committed);
            let entries = queue.copy_recent(queue.indexed..end);
            self.unwritten_entries += queue.committed - end;
            if !entries.is_empty() {
                let first_offset = queue.indexed;
                queue
                    .extents
                    .cover(first_offset..first_offset + entries.len() as u64, &mut self.space);
                queues.push(QueueWrite {
                    id,
                    first_offset,
                    extents: queue.extents.clone(),
                    entries,
                });
            }
        }
        IndexWrite {
            queues,
            key_tables: Vec::new(),
            checkpoint: None,
            followed: None,
            reclaims: false,
            space: None,
        }
    }

    /// Adds the keys that have been frozen, whose messages must be durable.
    pub fn add_keys(&mut self, write: &mut IndexWrite) {
        write.key_tables = self.keys.start_write(|bytes| self.space.take(bytes));
    }

    /// Makes the write end in a checkpoint for the last snapshot, which must be durable.
    pub fn add_checkpoint(
        &mut self,
        write: &mut IndexWrite,
        (snapshot_position, snapshot): (u64, Vec<u8>),
    ) {
        self.add_keys(write);
        let indexed = self.queues.iter().filter(|(_, queue)| !queue.extents.0.is_empty());
        let new_tables = write.key_tables.iter().map(|(table, _)| table);
        write.checkpoint = Some(Checkpoint {
            snapshot_position,
            snapshot,
            extents: indexed.map(|(&id, queue)| (id, queue.extents.0.clone())).collect(),
            key_tables: self.keys.tables.iter().chain(new_tables).cloned().collect(),
        });
        write.reclaims = !self.earlier_readers.is_empty()
            && self.earlier_readers.iter().all(|readers| readers.strong_count() == 0);
        if write.reclaims {
            self.earlier_readers.clear();
        }
    }

    /// Forgets the entries that are now in the file, except for messages at or after `keep_from`,
    /// which can still be served from memory.
    pub fn finish_write(&mut self, write: IndexWrite, keep_from: u64) {
        self.keys.finish_write(write.key_tables);
        self.space = write.space.unwrap_or_else(|| std::mem::take(&mut self.space));
        for QueueWrite { id, first_offset, entries, .. } in write.queues {
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.indexed = queue.indexed.max(first_offset + entries.len() as u64);
            }
        }
        self.active.retain(|id| {
            let Some(queue) = self.queues.get_mut(id) else { return false };
            let cold = queue.first_recent_from(keep_from).min(queue.indexed) - queue.recent_start();
            queue.recent.drop_first(cold as usize);
            !queue.recent.is_empty()
        });
    }
}

struct QueueWrite {
    id: QueueId,
    first_offset: u64,
    extents: Extents,
    entries: Recent,
}

/// It can be run again if it fails.
pub struct IndexWrite {
    queues: Vec<QueueWrite>,
    key_tables: Vec<TableWrite>,
    checkpoint: Option<Checkpoint>,
    /// A slave's snapshot, which must not be lost with the checkpoint.
    pub followed: Option<Followed>,
    /// Whether what the checkpoint does not list is free, and the file's room once it has been freed.
    reclaims: bool,
    space: Option<Space>,
}

impl IndexWrite {
    pub fn snapshot_position(&self) -> Option<u64> {
        Some(self.checkpoint.as_ref()?.snapshot_position)
    }

    pub fn run(&mut self, files: &Files) -> io::Result<()> {
        let file = &*files.index;
        for queue in &self.queues {
            queue.extents.write(file, queue.id, queue.first_offset, &queue.entries)?;
        }
        self.key_tables.iter().try_for_each(|(table, recent)| table.write(file, &recent.keys))?;
        let Some(checkpoint) = &self.checkpoint else { return Ok(()) };
        let length = checkpoint.used_bytes().map(|used| used.end).max().unwrap_or(0);
        if file.length()? < length {
            file.set_length(length)?;
        }
        file.sync()?;
        self.followed.iter().try_for_each(|followed| followed.write(&files.home))?;
        checkpoint.write(&files.home)?;
        if self.reclaims {
            let space = self.space.insert(checkpoint.space());
            space.free_stretches(DISCARDED_BYTES).for_each(|free| file.discard(free));
            file.set_length(length)?;
        }
        Ok(())
    }
}

impl Checkpoint {
    /// The parts of the index file that it counts on.
    pub fn used_bytes(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let extents = self.extents.iter().flat_map(|(_, extents)| Extents::bytes(extents));
        extents.chain(self.key_tables.iter().map(|table| table.bytes()))
    }

    pub(super) fn space(&self) -> Space {
        Space::around(self.used_bytes())
    }
}
