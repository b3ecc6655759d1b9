//! What can go wrong with a disk that has power.

use std::io;
use std::path::Path;

/// A step that the disk only pretends to take. To the store's users, that is the same as the store
/// skipping it, so these are the bugs that a simulation is shown to catch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lie {
    DurableWrite,
    /// Of the files with this extension.
    Sync(&'static str),
    DirectorySync,
    /// Reads go on showing what a failed sync has lost.
    Settle,
}

pub struct Faults {
    /// The process dies after this many more changes. From then on, none has any effect.
    pub fuse: Option<u32>,
    /// The share of changes that fail. A write that fails may have written part of its bytes, and a
    /// sync that fails has given up on some of its sectors, although reads still show them.
    pub failure_rate: f32,
    pub failed_syncs: u32,
    pub capacity_bytes: u64,
    /// By other programs.
    pub taken_bytes: u64,
    pub lie: Option<Lie>,
    pub random: fastrand::Rng,
}

impl Default for Faults {
    fn default() -> Self {
        let random = fastrand::Rng::with_seed(0);
        Self {
            fuse: None,
            failure_rate: 0.0,
            failed_syncs: 0,
            capacity_bytes: 1 << 40,
            taken_bytes: 0,
            lie: None,
            random,
        }
    }
}

impl Faults {
    pub fn is_dead(&self) -> bool {
        self.fuse == Some(0)
    }

    pub(super) fn before_change(&mut self) -> io::Result<()> {
        self.fuse = self.fuse.map(|left| left.saturating_sub(1));
        let fails =
            self.is_dead() || self.failure_rate > 0.0 && self.random.f32() < self.failure_rate;
        if fails { Err(io::Error::other("a simulated failure")) } else { Ok(()) }
    }

    pub(super) fn skips_sync_of(&self, path: &Path) -> bool {
        matches!(self.lie, Some(Lie::Sync(extension)) if path.extension() == Some(extension.as_ref()))
    }
}
