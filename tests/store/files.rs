//! A store's files, seen from outside.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// Every file in a directory or below it, in order.
pub fn under(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { under(&path)? } else { vec![path] });
    }
    files.sort();
    Ok(files)
}

pub fn is_message_segment(path: &Path) -> bool {
    has_extension(path, "segment") && path.parent().is_some_and(|log| !log.ends_with("log-0"))
}

pub fn message_segments(store: &Path) -> Result<Vec<PathBuf>> {
    Ok(under(store)?.into_iter().filter(|path| is_message_segment(path)).collect())
}

/// What the cleaner has left in place of segments.
pub fn cleaned(store: &Path) -> Result<Vec<PathBuf>> {
    Ok(under(store)?.into_iter().filter(|path| has_extension(path, "cleaned")).collect())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// The space taken. A file that is deleted meanwhile takes none.
pub fn used_bytes(store: &Path) -> Result<u64> {
    let blocks = |path: &PathBuf| path.metadata().map_or(0, |metadata| metadata.blocks());
    Ok(under(store)?.iter().map(blocks).sum::<u64>() * 512)
}

pub fn position_of(text: &[u8], file: &Path) -> Result<Option<usize>> {
    Ok(fs::read(file)?.windows(text.len()).position(|window| window == text))
}

/// Runs `action`, which must leave every file as it was.
pub fn assert_unchanged_by<T>(store: &Path, action: impl FnOnce() -> Result<T>) -> Result<T> {
    let contents = || -> Result<BTreeMap<_, _>> {
        under(store)?.into_iter().map(|path| Ok((path.clone(), fs::read(path)?))).collect()
    };
    let (before, result, after) = (contents()?, action()?, contents()?);
    for path in before.keys().chain(after.keys()) {
        assert!(before.get(path) == after.get(path), "{} has changed", path.display());
    }
    Ok(result)
}
