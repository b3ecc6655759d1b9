//! What look-ups have lately fetched and verified. They come in crowds, for messages that were stored
//! together: timers that fall due, or a batch that a consumer failed.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use kerolox_runtime::disk::Mapping;

use crate::block::RunHeader;
use crate::files::{Files, Segment};

const CHUNK_BYTES: usize = 256 << 10;
const MAX_REMEMBERED: usize = 16 << 10;

#[derive(Default)]
struct Remembered {
    /// By their positions in the log, with how much of each the file had.
    chunks: HashMap<u64, (Arc<dyn Mapping>, usize)>,
    runs: HashMap<u64, (Arc<dyn Mapping>, RunHeader)>,
}

/// Helper threads share it, and hold its lock only to look or to add.
#[derive(Default)]
pub struct Nearby(Mutex<Remembered>);

impl Nearby {
    pub fn run(&self, position: u64) -> Option<(Arc<dyn Mapping>, RunHeader)> {
        self.lock().runs.get(&position).cloned()
    }

    pub fn remember_run(&self, position: u64, mapping: Arc<dyn Mapping>, header: RunHeader) {
        let runs = &mut self.lock().runs;
        if runs.len() == MAX_REMEMBERED {
            runs.clear();
        }
        runs.insert(position, (mapping, header));
    }

    /// Fetches a range of a segment, and what is around it up to the segment's `length`.
    pub fn fetch(
        &self,
        files: &Files,
        segment: &Segment,
        range: Range<usize>,
        length: usize,
    ) -> io::Result<Arc<dyn Mapping>> {
        let start = range.start / CHUNK_BYTES * CHUNK_BYTES;
        let position = segment.base + start as u64;
        if let Some((mapping, _)) =
            self.lock().chunks.get(&position).filter(|&&(_, end)| range.end <= end)
        {
            return Ok(mapping.clone());
        }
        let (mapping, around) =
            (segment.map(&*files.disk)?, start..(start + CHUNK_BYTES).min(length).max(range.end));
        let end = around.end;
        if mapping.fetch(&[around]).is_err() {
            // An unreadable sector nearby is not this message's loss.
            return mapping.fetch(&[range]).map(|()| mapping);
        }
        let chunks = &mut self.lock().chunks;
        if chunks.len() == MAX_REMEMBERED {
            chunks.clear();
        }
        chunks.insert(position, (mapping.clone(), end));
        Ok(mapping)
    }

    /// Called before its pages are likely to have left the page cache.
    pub fn forget(&self) {
        let forgotten = std::mem::take(&mut *self.lock());
        drop(forgotten);
    }

    fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().expect("nothing panics while it holds this lock")
    }
}
