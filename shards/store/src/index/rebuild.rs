//! Writes the index file again from the segments: at start-up if it is missing, and in a running log if a
//! reader found it damaged. That log goes on writing later entries, which this does not touch.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Entry, QueueTable, QueueView, entries_of};
use crate::block::Run;
use crate::files::{Files, INDEX};
use crate::keys::{Key, Table};
use crate::segment::{Segments, Sight, Walk};
use crate::{IdMap, IdSet, OpenError, QueueId};

const ENTRIES_PER_WRITE: usize = 64 << 10;

pub struct Rebuild {
    queues: IdMap<QueueId, Rewritten>,
    /// Those that have unwritten entries, and how many they have in all.
    active: IdSet<QueueId>,
    unwritten: usize,
    key_tables: Arc<Vec<Table>>,
    /// Whether the log is running.
    pub is_gentle: bool,
}

struct Rewritten {
    view: QueueView,
    /// The entries before `next_offset`.
    unwritten: Vec<Entry>,
    next_offset: u64,
    last_position: u64,
}

impl QueueTable {
    pub fn start_rebuild(&self) -> Rebuild {
        let views = self.queues.keys().filter_map(|&id| self.view_of_file(id));
        let start = |view: QueueView| {
            (
                view.id,
                Rewritten {
                    next_offset: view.offsets.start,
                    view,
                    unwritten: vec![],
                    last_position: 0,
                },
            )
        };
        let (queues, key_tables) = (views.map(start).collect(), self.keys.tables.clone());
        Rebuild { queues, active: IdSet::default(), unwritten: 0, key_tables, is_gentle: false }
    }

    /// Fills an empty index with what comes before the snapshot at `end`, which this was restored from.
    pub fn build(&mut self, files: &Files, segments: &Segments, end: u64) -> Result<(), OpenError> {
        for (&id, queue) in &mut self.queues {
            if id == QueueId::NUMBERED {
                for (_, _, numbers) in segments.spans().filter(|(segment, ..)| segment.is_whole()) {
                    queue
                        .extents
                        .cover(numbers.start..numbers.end.min(queue.indexed), &mut self.space);
                }
            } else {
                let (Range { mut start, end }, gone) = (queue.offsets(), queue.gone().clone());
                for gone in gone.from(start).iter().chain([&(end..end)]) {
                    queue.extents.cover(start..gone.start.min(end), &mut self.space);
                    start = gone.end;
                }
            }
        }
        let mut rebuild = self.start_rebuild();
        let write_keys = |table: &mut Self| {
            table.keys.freeze();
            let mut write = table.start_write(0);
            table.add_keys(&mut write);
            write.run(files).map(|()| table.finish_write(write, u64::MAX))
        };
        rebuild.write_entries(files, segments, end, |key| {
            self.keys.insert(key);
            if self.keys.is_full() { write_keys(self) } else { Ok(()) }
        })?;
        write_keys(self).map_err(OpenError::at(&files.home.path(INDEX)))
    }
}

impl Rebuild {
    /// `end` is where the last block that has been written ends.
    pub fn run(mut self, files: &Files, segments: &Segments, end: u64) -> Result<(), OpenError> {
        let tables = self.key_tables.clone();
        let (mut tables, mut keys) = (tables.iter().peekable(), Vec::new());
        let mut take = |key: Option<Key>| {
            let is_past = |table: &&Table| key.is_none_or(|key| key.number() >= table.numbers.end);
            while let Some(table) = tables.next_if(is_past) {
                table.write(&*files.index, &std::mem::take(&mut keys))?;
            }
            keys.extend(
                key.filter(|key| tables.peek().is_some_and(|t| t.numbers.contains(&key.number()))),
            );
            Ok(())
        };
        self.write_entries(files, segments, end, |key| take(Some(key)))?;
        take(None).and_then(|()| files.index.sync()).map_err(OpenError::at(&files.home.path(INDEX)))
    }

    /// `on_key` is given the keys of the whole segments. A cleaned one has its own.
    fn write_entries(
        &mut self,
        files: &Files,
        segments: &Segments,
        end: u64,
        mut on_key: impl FnMut(Key) -> io::Result<()>,
    ) -> Result<(), OpenError> {
        let index_path = files.home.path(INDEX);
        let failed = OpenError::at(&index_path);
        for (segment, positions, numbers) in
            segments.spans().take_while(|(segment, ..)| segment.base < end)
        {
            // A cleaned segment finds its own messages by number.
            if let Some(all) = self.queues.get_mut(&QueueId::NUMBERED) {
                all.write(files).map_err(&failed)?;
                all.next_offset = if segment.is_whole() { numbers.start } else { numbers.end };
            }
            let mut walk =
                Walk::new(&files.home, files.lineage, segment, Some(positions.end.min(end)))?;
            if self.is_gentle {
                walk = walk.gently();
            }
            walk.run(|sight| match sight {
                _ if files.closing.load(Relaxed) => {
                    Err(failed(io::Error::other("the broker is stopping")))
                }
                Sight::Fault(fault) => Err(fault.damage.into()),
                Sight::Run(run) if run.has_messages() => {
                    let mut keys = Vec::new();
                    let entries = entries_of(&run, files.home.formats, |key| keys.push(key));
                    let entries = entries.ok_or(segment.damage(0, "a record is malformed"))?;
                    keys.into_iter()
                        .filter(|_| segment.is_whole())
                        .try_for_each(&mut on_key)
                        .map_err(&failed)?;
                    self.push(files, &run, &entries).map_err(&failed)
                }
                _ => Ok(()),
            })?;
            self.extend(files, QueueId::NUMBERED, numbers.end..numbers.end, &[])
                .map_err(&failed)?;
        }
        let ends: Vec<_> =
            self.queues.iter().map(|(&id, queue)| (id, queue.view.offsets.end)).collect();
        for (id, last) in ends {
            self.extend(files, id, last..last, &[]).map_err(&failed)?;
        }
        self.write(files).map_err(&failed)
    }

    fn push(&mut self, files: &Files, run: &Run, entries: &[Entry]) -> io::Result<()> {
        run.header
            .indexed_in()
            .try_for_each(|(id, offsets)| self.extend(files, id, offsets, entries))
    }

    /// Every segment has passed its checks, so offsets that none has are those that a repair gave up.
    fn extend(
        &mut self,
        files: &Files,
        id: QueueId,
        offsets: Range<u64>,
        entries: &[Entry],
    ) -> io::Result<()> {
        while let Some(queue) = self.queues.get_mut(&id) {
            let (next, end) = (queue.next_offset, offsets.end.min(queue.view.offsets.end));
            let (before, piece) =
                (queue.unwritten.len(), queue.view.extents.locate(next..end).next());
            if next >= end {
                break;
            } else if let Some((None, skipped)) = piece {
                // Compaction can leave billions of offsets with no place in the file.
                queue.write(files)?;
                queue.next_offset = skipped.end;
                continue;
            } else if next >= offsets.start {
                let index = |offset| (offset - offsets.start) as usize;
                queue.unwritten.extend_from_slice(&entries[index(next)..index(end)]);
                queue.last_position = entries[0].run_position();
            } else {
                let lost = (offsets.start.min(end) - next).min(ENTRIES_PER_WRITE as u64);
                queue
                    .unwritten
                    .resize(before + lost as usize, Entry::lost(queue.last_position + 1));
            }
            let added = queue.unwritten.len() - before;
            queue.next_offset += added as u64;
            self.active.insert(id);
            self.unwritten += added;
            if self.unwritten >= ENTRIES_PER_WRITE {
                self.write(files)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, files: &Files) -> io::Result<()> {
        self.unwritten = 0;
        self.active
            .drain()
            .try_for_each(|id| self.queues.get_mut(&id).map_or(Ok(()), |queue| queue.write(files)))
    }
}

impl Rewritten {
    fn write(&mut self, files: &Files) -> io::Result<()> {
        let entries = std::mem::take(&mut self.unwritten);
        if entries.is_empty() {
            return Ok(());
        }
        let first_offset = self.next_offset - entries.len() as u64;
        self.view.extents.write(&*files.index, self.view.id, first_offset, &entries[..].into())
    }
}
