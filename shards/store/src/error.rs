//! What can go wrong, by the kind of operation.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Bytes that were once on stable storage are not what was written.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{} is damaged at byte {offset}: {problem}", path.display())]
pub struct Damage {
    pub path: PathBuf,
    pub offset: u64,
    pub problem: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("the store {} is in use by another process", .0.display())]
    Locked(PathBuf),
    #[error("{0}. Nothing has been changed; restore the store from a copy")]
    Damaged(#[from] Damage),
    #[error("{} has format version {version}, which this release cannot read", path.display())]
    Version { path: PathBuf, version: u16 },
}

impl OpenError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io { path: path.to_owned(), error }
    }
}

/// A log's first failed write or sync. Nobody knows what reached the disk after one, so the log
/// acknowledges nothing more until it is opened again.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the store cannot be written: {0}")]
pub struct WriteError(pub(crate) Arc<io::Error>);

#[derive(Debug, Clone, thiserror::Error)]
pub enum ReadError {
    #[error("the store cannot be read: {0}")]
    Io(Arc<io::Error>),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("the index is damaged and is being rebuilt; try again")]
    Index,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}
