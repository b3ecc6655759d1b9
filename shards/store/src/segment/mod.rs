//! The files that hold a log's bytes. Together they cover every position from 0, so one that is
//! missing shows as a gap.
//!
//! A segment is **whole**, as it was written, or **cleaned**: only its live runs, with a table that
//! finds them. Once nothing in a stretch of the log is live, an empty cleaned file stands for it.

mod cleaned;
mod input;
mod listing;
mod rewriting;
mod walk;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use kerolox_runtime::disk::{Disk, Mapping};
use parking_lot::Mutex;

pub use cleaned::{Cleaned, Row};
pub use input::Input;
pub use listing::Listing;
pub use rewriting::Rewriting;
pub use walk::{Fault, Sight, Walk};

use crate::Damage;
use crate::files::Home;

/// Of address space. No message lies further into a file than this.
const MAPPED_BYTES: usize = u32::MAX as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Whole,
    Cleaned { end: u64, runs: u64 },
}

impl Kind {
    /// A file's first position and its kind, from its name.
    pub fn parse(name: &str) -> Option<(u64, Self)> {
        let (stem, extension) = name.split_once('.')?;
        let numbers: Option<Vec<u64>> = stem.split('-').map(|text| text.parse().ok()).collect();
        let (base, kind) = match (extension, &numbers?[..]) {
            ("segment", &[base]) => (base, Self::Whole),
            ("cleaned", &[base, end, runs]) if base < end => (base, Self::Cleaned { end, runs }),
            _ => return None,
        };
        (kind.name(base) == name).then_some((base, kind))
    }

    pub fn name(self, base: u64) -> String {
        match self {
            Self::Whole => format!("{base:020}.segment"),
            Self::Cleaned { end, runs } => format!("{base:020}-{end:020}-{runs}.cleaned"),
        }
    }
}

/// It starts on a page boundary of the log's positions.
pub struct Segment {
    pub base: u64,
    pub kind: Kind,
    pub path: PathBuf,
    /// No message before this segment has this number or a higher one, and none in it a lower.
    pub first_number: u64,
    /// Tells it from a segment that it has replaced.
    pub serial: u64,
    /// Being weak, it keeps no file open that nobody is reading.
    mapping: Mutex<Option<Weak<dyn Mapping>>>,
    /// When a cleaned segment's keys were stored, once that has been read.
    pub key_times_ms: OnceLock<(u64, u64)>,
}

impl Segment {
    pub fn new(home: &Home, base: u64, kind: Kind, first_number: u64) -> Arc<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            base,
            kind,
            path: home.path(&kind.name(base)),
            first_number,
            serial: SERIAL.fetch_add(1, Relaxed),
            mapping: Mutex::new(None),
            key_times_ms: OnceLock::new(),
        })
    }

    /// Makes it as an empty file.
    pub fn create(&self, home: &Home) -> io::Result<()> {
        home.disk.open_or_create(&self.path)?.sync()?;
        home.disk.sync_directory(&home.directory)
    }

    pub fn is_whole(&self) -> bool {
        self.kind == Kind::Whole
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.kind, Kind::Cleaned { runs: 0, .. })
    }

    pub fn map(&self, disk: &dyn Disk) -> io::Result<Arc<dyn Mapping>> {
        let mut shared = self.mapping.lock();
        if let Some(mapping) = shared.as_ref().and_then(Weak::upgrade) {
            return Ok(mapping);
        }
        let mapping = disk.open(&self.path)?.map(MAPPED_BYTES)?;
        *shared = Some(Arc::downgrade(&mapping));
        Ok(mapping)
    }

    /// Whether nobody is reading it or can start to. Deleting it sooner would fail their reads, or
    /// leave the work of freeing its blocks to whichever core drops the last reply.
    pub fn is_unused(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
            && self.mapping.lock().as_ref().is_none_or(|mapping| mapping.strong_count() == 0)
    }

    /// At a byte of the file.
    pub fn damage(&self, offset: u64, problem: &'static str) -> Damage {
        Damage { path: self.path.clone(), offset, problem }
    }
}

/// A log's segments, in order. The last is whole, and a clone is cheap.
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

    /// The segment that has the message with this number, if any does.
    pub fn by_number(&self, number: u64) -> &Arc<Segment> {
        &self.0[self.0.partition_point(|segment| segment.first_number <= number).saturating_sub(1)]
    }

    /// Each segment with its positions and its messages' numbers. The last one's have no end.
    pub fn spans(&self) -> impl Iterator<Item = (&Arc<Segment>, Range<u64>, Range<u64>)> {
        let ends = self.0[1..].iter().map(|next| (next.base, next.first_number));
        self.0.iter().zip(ends.chain([(u64::MAX, u64::MAX)])).map(|(segment, (end, end_number))| {
            (segment, segment.base..end, segment.first_number..end_number)
        })
    }

    /// Where the last stretch of whole segments starts.
    pub fn whole_from(&self) -> u64 {
        let whole = self.0.iter().rev().take_while(|segment| segment.is_whole());
        whole.last().map_or(0, |segment| segment.base)
    }
}
