//! A file system that fails or stalls on demand.
//!
//! It is FUSE, because the broker's writes through io_uring pass no library that could be replaced.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use fuser::{Config, Session, SessionACL};

use super::faults::{Fault, Faults, Lasting, Operation, Stall};
use super::mount::Mount;
use super::pass_through::PassThrough;

/// Each stalled operation holds one, and reads must go on meanwhile.
const THREADS: usize = 16;

pub struct FaultyDisk {
    mount: Mount,
    faults: Arc<Faults>,
}

impl FaultyDisk {
    pub fn new() -> Result<Self> {
        // The kernel wants the device opened in the user namespace that mounts it.
        let mount = Mount::new(
            "mkdir backing; exec 3<>/dev/fuse; \
             mount -n -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=$(id -g) faulty mounted",
        )?;
        let faults = Arc::<Faults>::default();
        let files = PassThrough::new(&mount.directory().join("backing"), faults.clone())?;
        let mut config = Config::default();
        config.n_threads = Some(THREADS);
        let session = Session::from_fd(files, mount.descriptor(3)?, SessionACL::All, config)?;
        // It ends when the mount does.
        std::thread::spawn(move || session.run());
        Ok(Self { mount, faults })
    }

    /// For other processes only. If this one were killed while it waited for its own file system, it
    /// could never exit.
    pub fn path(&self) -> &Path {
        self.mount.path()
    }

    /// Makes `operation` fail with `EIO` on the files that `affects` picks.
    pub fn fail(&self, operation: Operation, lasting: Lasting, affects: fn(&Path) -> bool) {
        self.faults.set(Some(Fault { operation, lasting, affects }));
    }

    pub fn heal(&self) {
        self.faults.set(None);
    }

    pub fn stall(&self) -> Stall<'_> {
        self.faults.stall()
    }
}
