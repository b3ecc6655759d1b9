//! Rewrites a running log's index file after a reader found it damaged.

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
            for run in &block.runs {
                let Some((extents, indexed)) = self.0.get(&run.queue()) else { continue };
                let entries = entries_of(run, files.formats);
                let mut entries = entries.ok_or_else(|| block.damage("a record is malformed"))?;
                entries.truncate(indexed.saturating_sub(run.offsets().start) as usize);
                for (at, bytes) in extents.encode(run.queue(), run.offsets().start, &entries) {
                    files.index.write_at(&bytes, at).map_err(OpenError::at(&index_path))?;
                }
            }
            Ok(())
        })?;
        files.index.sync().map_err(OpenError::at(&index_path))
    }
}
