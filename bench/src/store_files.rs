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

/// Passes over a file or directory that is deleted meanwhile, where `du` would fail.
pub fn list(directory: &Path) -> io::Result<Listing> {
    let mut listing = Listing::new();
    for entry in unless_gone(fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        match unless_gone(entry.metadata())? {
            Some(found) if found.is_dir() => listing.append(&mut list(&entry.path())?),
            Some(found) => drop(listing.insert(entry.path(), found.blocks() * BLOCK_BYTES)),
            None => {}
        }
    }
    Ok(listing)
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub fn bring_into_page_cache(store: &Path) -> Result<()> {
    for path in list(store)?.keys() {
        let Some(mut file) = unless_gone(File::open(path))? else { continue };
        io::copy(&mut file, &mut io::sink())?;
    }
    Ok(())
}

/// Pages that a process has mapped stay.
pub fn drop_from_page_cache(store: &Path) -> Result<()> {
    for path in list(store)?.keys() {
        let Some(file) = unless_gone(File::open(path))? else { continue };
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
