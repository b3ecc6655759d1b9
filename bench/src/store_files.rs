//! The files of a store, seen from outside while its broker changes them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

/// The bytes allocated to each file.
pub type Listing = BTreeMap<PathBuf, u64>;

/// Passes over a file that is deleted meanwhile, where `du` would fail.
pub fn list(directory: &Path) -> io::Result<Listing> {
    let mut listing = Listing::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        match entry.metadata() {
            Ok(found) if found.is_dir() => listing.append(&mut list(&entry.path())?),
            Ok(found) => drop(listing.insert(entry.path(), found.blocks() * BLOCK_BYTES)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(listing)
}

/// Pages that a process has mapped stay.
pub fn drop_from_page_cache(store: &Path) -> Result<()> {
    for path in list(store)?.keys() {
        let file = File::open(path)?;
        file.sync_data()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

pub fn is_segment(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "segment")
}

/// All but the last segment of each log.
pub fn closed_segments(listing: &Listing) -> Listing {
    let segments: Vec<_> = listing.iter().filter(|(path, _)| is_segment(path)).collect();
    let closed = segments.windows(2).filter(|pair| pair[0].0.parent() == pair[1].0.parent());
    closed.map(|pair| (pair[0].0.clone(), *pair[0].1)).collect()
}

/// What the cleaner has kept of segments. A segment that was deleted leaves an empty file.
pub fn cleaned_bytes(listing: &Listing) -> u64 {
    let is_cleaned = |path: &Path| path.extension().is_some_and(|extension| extension == "cleaned");
    listing.iter().filter(|(path, _)| is_cleaned(path)).map(|(_, bytes)| bytes).sum()
}
