//! The file that says that a log has been a slave's.
//!
//! A snapshot describes its writer's segments, and a block what was on its writer's disk. Neither holds
//! for a copy. So a slave passes over the snapshots in the log, and keeps its own here.

use std::io;

use rkyv::{Archive, Deserialize, Serialize};

use crate::files::{FOLLOWED, Home};
use crate::segment::Listing;
use crate::{Damage, OpenError};

#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Followed {
    /// The blocks before this position may be another broker's.
    pub until: u64,
    /// Its own last snapshot, with the position that it sums up to.
    pub snapshot: Option<(u64, Vec<u8>)>,
    /// The log is being replaced, and its other files mean nothing.
    pub is_incomplete: bool,
}

impl Followed {
    pub fn by_slave(snapshot: Option<(u64, Vec<u8>)>) -> Self {
        Self { until: u64::MAX, snapshot, is_incomplete: false }
    }

    /// Whether a snapshot at this position may be a slave's, and so have no block in the log.
    pub fn has_snapshot_beside(&self, position: u64) -> bool {
        self.until > 0 && position <= self.until
    }

    /// Without the file, all of the log is its own.
    pub fn read(home: &Home) -> Result<Self, OpenError> {
        let path = home.path(FOLLOWED);
        match home.read_checked(FOLLOWED) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(OpenError::at(&path)(error)),
            Ok(read) => {
                Ok(read.ok_or(Damage { path, offset: 0, problem: "it fails its checksum" })?)
            }
        }
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        home.write_checked(FOLLOWED, self)
    }
}

impl Home {
    /// Carries out [`crate::Verdict::CutAt`] on a log that is closed.
    pub fn cut_at(&self, position: u64) -> Result<(), OpenError> {
        let segments = Listing::read(self)?.segments;
        let (kept, later) = segments.from(position).split_first().expect("a log has a segment");
        if !kept.is_whole() {
            return Err(kept
                .damage(0, "the master would have it cut, but it has been cleaned")
                .into());
        }
        let cut = || {
            // From the end, so that a crash leaves no gap.
            for segment in later.iter().rev() {
                self.disk.remove(&segment.path)?;
                self.disk.sync_directory(&self.directory)?;
            }
            let file = self.disk.open_or_create(&kept.path)?;
            file.set_length(position - kept.base)?;
            file.sync()
        };
        cut().map_err(OpenError::at(&self.directory))
    }
}
