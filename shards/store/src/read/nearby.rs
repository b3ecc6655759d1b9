//! What look-ups have lately fetched and verified. They come in crowds, for messages that were stored
//! together: timers that fall due, or a batch that a consumer failed.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use kerolox_runtime::disk::Mapping;
use parking_lot::Mutex;

use super::load::unreadable;
use crate::ReadError;
use crate::block::RunHeader;
use crate::files::Files;
use crate::segment::Segment;

const CHUNK_BYTES: usize = 256 << 10;
const MAX_REMEMBERED: usize = 16 << 10;

/// A verified run: its file, where in that it is, and its header.
type Verified = (Arc<dyn Mapping>, usize, RunHeader);

#[derive(Default)]
struct Remembered {
    /// By segment and place in it, with how much of each the file had.
    chunks: HashMap<(u64, usize), (Arc<dyn Mapping>, usize)>,
    /// By position.
    runs: HashMap<u64, Verified>,
}

/// Helper threads share it, and hold its lock only to look or to add.
#[derive(Default)]
pub struct Nearby(Mutex<Remembered>);

impl Nearby {
    pub fn run(&self, position: u64) -> Option<Verified> {
        self.0.lock().runs.get(&position).cloned()
    }

    pub fn remember_run(&self, position: u64, run: Verified) {
        remember(&mut self.0.lock().runs, position, run);
    }

    /// Fetches a range of a segment, and what is around it up to the segment's `length`.
    pub fn fetch(
        &self,
        files: &Files,
        segment: &Segment,
        range: Range<usize>,
        length: usize,
    ) -> Result<Arc<dyn Mapping>, ReadError> {
        let start = range.start / CHUNK_BYTES * CHUNK_BYTES;
        let chunk = (segment.serial, start);
        if let Some((mapping, _)) =
            self.0.lock().chunks.get(&chunk).filter(|&&(_, end)| range.end <= end)
        {
            return Ok(mapping.clone());
        }
        let (mapping, end) =
            (segment.map(&*files.home.disk)?, (start + CHUNK_BYTES).min(length).max(range.end));
        if mapping.fetch(std::slice::from_ref(&(start..end))).is_ok() {
            remember(&mut self.0.lock().chunks, chunk, (mapping.clone(), end));
        } else {
            // An unreadable sector nearby is not this message's loss.
            mapping
                .fetch(std::slice::from_ref(&range))
                .map_err(|_| unreadable(segment, range.start))?;
        }
        Ok(mapping)
    }

    /// Called before its pages are likely to have left the page cache.
    pub fn forget(&self) {
        let forgotten = std::mem::take(&mut *self.0.lock());
        drop(forgotten);
    }
}

fn remember<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K, value: V) {
    if map.len() == MAX_REMEMBERED {
        map.clear();
    }
    map.insert(key, value);
}
