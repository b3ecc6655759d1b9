//! Rewrites a running log's index file after a reader found it damaged.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::entries_of;
use super::extents::Extents;
use crate::files::{Files, Segments};
use crate::scan::scan;
use crate::{OpenError, QueueId};

/// Each queue's extents, and how many of its entries the file should have. The log goes on writing
/// later entries meanwhile, which this does not touch.
pub struct Rebuild(pub(super) HashMap<QueueId, (Extents, u64)>);

impl Rebuild {
    pub fn run(&self, files: &Files, segments: &Segments, written: u64) -> Result<(), OpenError> {
        let index_path = files.directory.join(Files::INDEX);
        scan(files, &segments.0, 0, Some(written), |block| {
            if files.closing.load(Relaxed) {
                return Err(OpenError::at(&index_path)(std::io::Error::other(
                    "the broker is stopping",
                )));
            }
            for run in block.runs.iter().filter(|run| run.queue() != QueueId::NONE) {
                let entries = entries_of(run, files.formats);
                let entries = entries.ok_or_else(|| block.damage("a record is malformed"))?;
                for (queue, offsets) in run.indexed_in() {
                    let Some((extents, indexed)) = self.0.get(&queue) else { continue };
                    let wanted = &entries[..(offsets.start..offsets.end.min(*indexed)).count()];
                    for (at, bytes) in extents.encode(queue, offsets.start, wanted) {
                        files.index.write_at(&bytes, at).map_err(OpenError::at(&index_path))?;
                    }
                }
            }
            Ok(())
        })?;
        files.index.sync().map_err(OpenError::at(&index_path))
    }
}
