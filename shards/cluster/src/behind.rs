//! The mark on a store that may lack what it once had, from when a log is mended or replaced until all have
//! caught up. The controller may still count on the node meanwhile.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kerolox_controller::replace_file;
use parking_lot::Mutex;

const FILE: &str = "behind";

pub struct Behind {
    is_set: AtomicBool,
    path: Mutex<PathBuf>,
}

impl Behind {
    pub fn read(store: &Path) -> io::Result<Self> {
        let path = store.join(FILE);
        Ok(Self { is_set: path.try_exists()?.into(), path: path.into() })
    }

    pub fn is_set(&self) -> bool {
        self.is_set.load(SeqCst)
    }

    /// It blocks.
    pub fn set(&self) -> io::Result<()> {
        let path = self.path.lock();
        if !self.is_set() {
            replace_file(&path, &[])?;
            self.is_set.store(true, SeqCst);
        }
        Ok(())
    }

    /// [`Behind::tidy`] follows.
    pub fn clear(&self) {
        self.is_set.store(false, SeqCst);
    }

    /// It blocks. If it fails, the next run only has to catch up again.
    pub fn tidy(&self) {
        let path = self.path.lock();
        if !self.is_set() {
            let _ = std::fs::remove_file(&*path);
        }
    }
}
