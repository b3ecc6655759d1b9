//! The directory that holds a broker's logs, and the lock that keeps it to one process.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kerolox_runtime::disk::{Disk, RealDisk};

use crate::files::segment_base;
use crate::{Damage, Formats, Log, LogId, LogOptions, OpenError, Replay};

const LOG_PREFIX: &str = "log-";

pub struct Directory {
    root: PathBuf,
    formats: Formats,
    /// The kernel releases it when the process ends, however it ends.
    _lock: File,
}

impl Directory {
    pub fn lock(root: &Path, formats: Formats) -> Result<Self, OpenError> {
        RealDisk.open_directory(root).map_err(OpenError::at(root))?;
        let lock = File::create(root.join("lock")).map_err(OpenError::at(root))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked(root.to_owned()),
            TryLockError::Error(error) => OpenError::at(root)(error),
        })?;
        Ok(Self { root: root.to_owned(), formats, _lock: lock })
    }

    /// The logs that have been started here.
    pub fn logs(&self) -> Result<BTreeSet<LogId>, OpenError> {
        let list = |path: &Path| RealDisk.open_directory(path).map_err(OpenError::at(path));
        let mut logs = BTreeSet::new();
        for name in list(&self.root)? {
            if let Some(id) =
                name.strip_prefix(LOG_PREFIX).and_then(|id| id.parse().ok()).map(LogId)
                && list(&self.root.join(name))?.iter().any(|name| segment_base(name).is_some())
            {
                logs.insert(id);
            }
        }
        Ok(logs)
    }

    /// Opens a log, or starts it.
    pub fn open_log<T>(
        &self,
        id: LogId,
        options: LogOptions,
        state: &mut dyn Replay,
    ) -> Result<Log<T>, OpenError> {
        Log::open(Arc::new(RealDisk), &self.path(id), id, self.formats, options, state)
    }

    /// For a log that does not agree with the others.
    pub fn damage(&self, id: LogId, problem: &'static str) -> OpenError {
        Damage { path: self.path(id), offset: 0, problem }.into()
    }

    fn path(&self, id: LogId) -> PathBuf {
        self.root.join(format!("{LOG_PREFIX}{}", id.0))
    }
}
