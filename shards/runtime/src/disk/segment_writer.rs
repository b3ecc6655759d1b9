//! Writes to the end of a log, from the core that owns it.

use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use glommio::io::{DmaFile, OpenOptions};
use rustix::fs::{FallocateFlags, OFlags, fallocate};

use crate::on_helper;

/// Offsets and lengths are multiples of [`super::PAGE_BYTES`]. Writes that are under way together
/// must not share a page, and a cached write must be the only one.
pub struct SegmentWriter {
    direct: DmaFile,
    cached: Arc<fs::File>,
}

impl SegmentWriter {
    /// With `durable`, a direct write has reached stable storage when it returns.
    pub async fn open(path: &Path, durable: bool) -> io::Result<Self> {
        let flags = if durable { OFlags::DSYNC } else { OFlags::empty() };
        let mut options = OpenOptions::new();
        let direct = options.write(true).custom_flags(flags.bits() as i32).dma_open(path).await?;
        let path = path.to_owned();
        let cached = on_helper(move || fs::File::options().write(true).open(path)).await?;
        Ok(Self { direct, cached: Arc::new(cached) })
    }

    /// Writes what `fill` puts in a buffer of `length` bytes, past the page cache.
    pub async fn write_direct(
        &self,
        offset: u64,
        length: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> io::Result<()> {
        let mut buffer = self.direct.alloc_dma_buffer(length);
        fill(buffer.as_bytes_mut());
        if self.direct.write_at(buffer, offset).await? < length {
            return Err(io::Error::new(io::ErrorKind::WriteZero, "the disk took part of a write"));
        }
        Ok(())
    }

    /// Copies whole pages into the page cache, which needs nothing from the disk. The ring would
    /// hand that to a kernel thread, at several times the cost.
    pub fn write_cached(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.cached.write_all_at(bytes, offset)
    }

    pub async fn sync(&self) -> io::Result<()> {
        Ok(self.direct.fdatasync().await?)
    }

    /// Gives the file blocks ahead of its writes, so that they need not extend it one at a time.
    pub async fn allocate(&self, offset: u64, length: u64) -> io::Result<()> {
        let file = self.cached.clone();
        Ok(on_helper(move || fallocate(&*file, FallocateFlags::empty(), offset, length)).await?)
    }
}
