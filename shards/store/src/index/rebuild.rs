//! Rewrites a running log's index file after a reader found it damaged. The log goes on writing later
//! entries meanwhile, which this does not touch.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::extents::Extents;
use super::{Entry, entries_of};
use crate::block::Run;
use crate::files::{Files, Segments};
use crate::keys::Table;
use crate::scan::scan;
use crate::{OpenError, QueueId};

pub struct Rebuild {
    /// Each queue's extents, and how many of its entries the file should have.
    pub(super) queues: HashMap<QueueId, (Extents, u64)>,
    pub(super) key_tables: Arc<Vec<Table>>,
}

impl Rebuild {
    pub fn run(&self, files: &Files, segments: &Segments, written: u64) -> Result<(), OpenError> {
        let index_path = files.directory.join(Files::INDEX);
        let failed = OpenError::at(&index_path);
        let (mut tables, mut keys) = (self.key_tables.iter().peekable(), Vec::new());
        scan(files, &segments.0, 0, Some(written), |block| {
            if files.closing.load(Relaxed) {
                return Err(failed(io::Error::other("the broker is stopping")));
            }
            for run in block.runs.iter().filter(|run| run.queue() != QueueId::NONE) {
                let entries =
                    entries_of(run, files.formats, |key| keys.extend(tables.peek().map(|_| key)));
                let entries = entries.ok_or_else(|| block.damage("a record is malformed"))?;
                self.write_entries(files, run, &entries).map_err(&failed)?;
            }
            // A table ends with a block.
            if let Some(table) = tables
                .next_if(|table| keys.last().is_some_and(|key| key.number() >= table.last_number))
            {
                table.write(files, &std::mem::take(&mut keys)).map_err(&failed)?;
            }
            Ok(())
        })?;
        files.index.sync().map_err(failed)
    }

    fn write_entries(&self, files: &Files, run: &Run, entries: &[Entry]) -> io::Result<()> {
        for (queue, offsets) in run.header.indexed_in() {
            let Some((extents, indexed)) = self.queues.get(&queue) else { continue };
            let wanted = &entries[..(offsets.start..offsets.end.min(*indexed)).count()];
            extents
                .encode(queue, offsets.start, wanted)
                .try_for_each(|(at, bytes)| files.index.write_at(&bytes, at))?;
        }
        Ok(())
    }
}
