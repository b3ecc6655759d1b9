//! Writes to the end of a log, from the core that owns it.

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use glommio::io::{DmaFile, OpenOptions};
use rustix::fs::{FallocateFlags, OFlags, fallocate};

use super::PAGE_BYTES;
use crate::on_helper;

/// How a write gets to the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Direct I/O through the ring, which costs the least CPU and lets writes overlap.
    Ring,
    /// Direct I/O on a helper thread. The kernel finishes a durable ring write on a worker that is
    /// tied to the disk interrupt's CPU, and that waits milliseconds if the CPU is busy.
    Helper,
    /// A copy into the page cache, here and now: whole pages need nothing from the disk. The ring
    /// would hand it to a kernel thread, at several times the cost.
    Cache,
}

/// Offsets and lengths are multiples of [`PAGE_BYTES`]. Writes that are under way together must not
/// share a page, and one through the cache must be the only one.
pub struct SegmentWriter {
    ring: DmaFile,
    /// The same open file as `ring`.
    direct: Arc<fs::File>,
    cached: fs::File,
}

impl SegmentWriter {
    /// With `durable`, a direct write has reached stable storage when it returns.
    pub async fn open(path: &Path, durable: bool) -> io::Result<Self> {
        let flags = if durable { OFlags::DSYNC } else { OFlags::empty() };
        let mut options = OpenOptions::new();
        let ring = options.write(true).custom_flags(flags.bits() as i32).dma_open(path).await?;
        let direct = Arc::new(ring.as_fd().try_clone_to_owned()?.into());
        let path = path.to_owned();
        let cached = on_helper(move || fs::File::options().write(true).open(path)).await?;
        Ok(Self { ring, direct, cached })
    }

    /// Writes what `fill` puts in a buffer of `length` bytes.
    pub async fn write(
        &self,
        route: Route,
        offset: u64,
        length: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> io::Result<()> {
        if route == Route::Ring {
            let mut buffer = self.ring.alloc_dma_buffer(length);
            fill(buffer.as_bytes_mut());
            let whole = self.ring.write_at(buffer, offset).await? == length;
            return whole
                .then_some(())
                .ok_or_else(|| io::Error::other("the disk took only part of a write"));
        }
        let mut buffer = vec![0; length + PAGE_BYTES as usize];
        let start = buffer.as_ptr().align_offset(PAGE_BYTES as usize);
        let aligned = start..start + length;
        fill(&mut buffer[aligned.clone()]);
        if route == Route::Cache {
            return self.cached.write_all_at(&buffer[aligned], offset);
        }
        let file = self.direct.clone();
        on_helper(move || file.write_all_at(&buffer[aligned], offset)).await
    }

    pub async fn sync(&self) -> io::Result<()> {
        Ok(self.ring.fdatasync().await?)
    }

    /// Gives the file blocks ahead of its writes, so that they need not extend it one at a time.
    pub async fn allocate(&self, offset: u64, length: u64) -> io::Result<()> {
        let file = self.direct.clone();
        Ok(on_helper(move || fallocate(&*file, FallocateFlags::empty(), offset, length)).await?)
    }
}
