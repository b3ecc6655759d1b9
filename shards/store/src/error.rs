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
    #[error(
        "{0}. Nothing has been changed. Restore the store from a copy, or run `kerolox store repair` to set the damage aside and keep the rest"
    )]
    Damaged(#[from] Damage),
    #[error("{} has format version {version}, which this release cannot read", path.display())]
    Version { path: PathBuf, version: u16 },
}

impl OpenError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io { path: path.to_owned(), error }
    }
}

/// Why a batch was not committed. Unless it says otherwise, none of the batch is stored.
#[derive(Debug, Clone, thiserror::Error)]
pub enum WriteError {
    #[error("the disk is full; sends resume when there is room")]
    Full,
    /// Something other than a write to the log has failed, and is being tried again.
    #[error("the store cannot be written for now: {0}")]
    Hindered(Arc<io::Error>),
    /// A write or sync failed. A later sync could succeed without having saved what this one lost, so
    /// the log acknowledges nothing more until it is opened again.
    #[error("the store cannot be written: {0}")]
    Failed(Arc<io::Error>),
    /// The same, and what was being written could not be taken back.
    #[error("the store cannot be written, and may have kept this: {0}")]
    InDoubt(Arc<io::Error>),
    #[error("the master has stepped down before its replicas answered, and may have kept this")]
    Unconfirmed,
}

impl WriteError {
    pub(crate) fn passing(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Hindered(Arc::new(error)),
        }
    }
}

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
