//! A file system that is soon full.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::mount::Mount;

/// A tmpfs, which any user can mount. With `KEROLOX_TEST_EXT4` set it is ext4 on a loop device,
/// which has direct I/O and delayed allocation, but takes root and `mkfs.ext4`.
pub struct SmallDisk(Mount);

impl SmallDisk {
    pub fn new(bytes: u64) -> Result<Self> {
        let script = if std::env::var_os("KEROLOX_TEST_EXT4").is_some() {
            format!(
                "truncate -s {bytes} image; mkfs.ext4 -q -m 0 -b 4096 image; \
                 mount -n -o loop image mounted"
            )
        } else {
            format!("mount -n -t tmpfs -o size={bytes} small mounted")
        };
        Mount::new(&script).map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let status = rustix::fs::statvfs(self.path())?;
        Ok(status.f_bavail * status.f_frsize)
    }

    /// Grows a file of our own until no more than `free_bytes` are left.
    pub fn fill_leaving(&self, free_bytes: u64) -> Result<()> {
        let mut filler = File::options().create(true).append(true).open(self.filler())?;
        let chunk = vec![0xF1; 1 << 20];
        loop {
            let excess = self.free_bytes()?.saturating_sub(free_bytes).min(chunk.len() as u64);
            match filler.write(&chunk[..excess as usize]) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::StorageFull => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(filler.sync_all()?)
    }

    pub fn remove_filler(&self) -> Result<()> {
        Ok(fs::remove_file(self.filler())?)
    }

    fn filler(&self) -> PathBuf {
        self.path().join("filler")
    }
}
