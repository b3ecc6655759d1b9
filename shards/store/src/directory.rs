//! The directory that holds a broker's logs, and the lock that keeps it to one process.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kerolox_runtime::disk::{Disk, RealDisk, Space};

use crate::segment::Kind;
use crate::{Damage, Formats, Home, LogId, OpenError};

const LOG_PREFIX: &str = "log-";
const LOCK: &str = "lock";

fn log_named(name: &str) -> Option<LogId> {
    name.strip_prefix(LOG_PREFIX)?.parse().ok().map(LogId)
}

pub struct Directory {
    disk: Arc<dyn Disk>,
    root: PathBuf,
    formats: Formats,
    /// The kernel releases it when the process ends, however it ends.
    _lock: Option<File>,
}

impl Directory {
    /// Makes the directory if it is missing.
    pub fn lock(root: &Path, formats: Formats) -> Result<Self, OpenError> {
        RealDisk.make_directory(root).map_err(OpenError::at(root))?;
        // A copy on a read-only volume can be checked too.
        let lock = File::create(root.join(LOCK))
            .or_else(|error| File::open(root.join(LOCK)).map_err(|_| error));
        let lock = lock.map_err(OpenError::at(root))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked(root.to_owned()),
            TryLockError::Error(error) => OpenError::at(root)(error),
        })?;
        Ok(Self { _lock: Some(lock), ..Self::on(Arc::new(RealDisk), root, formats) })
    }

    /// On a disk that no other process can reach.
    pub fn on(disk: Arc<dyn Disk>, root: &Path, formats: Formats) -> Self {
        Self { disk, root: root.to_owned(), formats, _lock: None }
    }

    /// The logs that have been started here.
    pub fn logs(&self) -> Result<BTreeSet<LogId>, OpenError> {
        let list = |path: &Path| self.disk.list(path).map_err(OpenError::at(path));
        let mut logs = BTreeSet::new();
        for name in list(&self.root)? {
            if let Some(id) = log_named(&name)
                && list(&self.root.join(name))?.iter().any(|name| Kind::parse(name).is_some())
            {
                logs.insert(id);
            }
        }
        Ok(logs)
    }

    pub fn home(&self, log: LogId) -> Home {
        let directory = self.root.join(format!("{LOG_PREFIX}{}", log.0));
        Home { log, disk: self.disk.clone(), directory, formats: self.formats }
    }

    pub fn log_of(&self, damage: &Damage) -> Option<LogId> {
        let name = damage.path.strip_prefix(&self.root).ok()?.iter().next()?.to_str()?;
        log_named(name)
    }

    pub fn space(&self) -> Result<Space, OpenError> {
        self.disk.space(&self.root).map_err(OpenError::at(&self.root))
    }

    /// For a log that does not agree with the others.
    pub fn damage(&self, id: LogId, problem: &'static str) -> Damage {
        Damage { path: self.home(id).directory, offset: 0, problem }
    }
}
