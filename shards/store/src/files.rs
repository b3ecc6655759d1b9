//! A log's directory: its segments, its index and its checkpoint.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};

use kerolox_runtime::disk::{Disk, File, Mapping};

use crate::read::Nearby;
use crate::{Damage, Formats, LogId};

const SEGMENT_SUFFIX: &str = ".segment";

/// What a log shares with its jobs on helper threads.
pub struct Files {
    pub log: LogId,
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
    pub index: Box<dyn File>,
    pub formats: Formats,
    pub nearby: Nearby,
    /// Tells a long job to give up.
    pub closing: AtomicBool,
}

impl Files {
    pub const INDEX: &str = "index";

    pub fn checkpoint_path(&self) -> PathBuf {
        self.directory.join("checkpoint")
    }

    /// `capacity` is the most that the segment will ever hold.
    pub fn segment(&self, base: u64, capacity: u64) -> Arc<Segment> {
        let path = self.directory.join(format!("{base:020}{SEGMENT_SUFFIX}"));
        Arc::new(Segment { base, path, capacity, mapping: Mutex::new(None) })
    }

    pub fn create_segment(&self, segment: &Segment) -> io::Result<()> {
        self.disk.open_or_create(&segment.path)?.sync()?;
        self.disk.sync_directory(&self.directory)
    }
}

/// The position that a segment starts at, from its file's name.
pub fn segment_base(name: &str) -> Option<u64> {
    name.strip_suffix(SEGMENT_SUFFIX)?.parse().ok()
}

/// One file of a log. It starts on a page boundary of the log's positions.
pub struct Segment {
    pub base: u64,
    pub path: PathBuf,
    capacity: u64,
    /// Only helper threads take this lock. Being weak, it keeps no file open that nobody is reading.
    mapping: Mutex<Option<Weak<dyn Mapping>>>,
}

impl Segment {
    /// Where a position of the log is in this file. All reads go through here, which is what lets a
    /// segment be replaced by a smaller one without changing any position.
    pub fn locate(&self, position: u64) -> usize {
        (position - self.base) as usize
    }

    pub fn map(&self, disk: &dyn Disk) -> io::Result<Arc<dyn Mapping>> {
        let mut shared = self.mapping.lock().expect("nothing panics while it holds this lock");
        if let Some(mapping) = shared.as_ref().and_then(Weak::upgrade) {
            return Ok(mapping);
        }
        let mapping = disk.open(&self.path)?.map(self.capacity as usize)?;
        *shared = Some(Arc::downgrade(&mapping));
        Ok(mapping)
    }

    pub fn damage(&self, position: u64, problem: &'static str) -> Damage {
        Damage { path: self.path.clone(), offset: position - self.base, problem }
    }
}

/// A log's segments, in order. There is always one, and a clone is cheap.
#[derive(Clone)]
pub struct Segments(pub Arc<Vec<Arc<Segment>>>);

impl Segments {
    pub fn last(&self) -> &Arc<Segment> {
        &self.0[self.0.len() - 1]
    }

    /// The segment that holds `position`, and those after it.
    pub fn from(&self, position: u64) -> &[Arc<Segment>] {
        &self.0[self.0.partition_point(|segment| segment.base <= position).saturating_sub(1)..]
    }
}
