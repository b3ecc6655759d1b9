//! Writes to the end of a log, from the core that owns it.

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use glommio::GlommioError;
use glommio::io::{DmaFile, OpenOptions};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::courtesy;
use super::ring::Ring;
use crate::{next_tick, on_helper};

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

/// Offsets and lengths are multiples of [`super::PAGE_BYTES`]. Writes that are under way together must not
/// share a page, and one through the cache must be the only one.
pub struct SegmentWriter {
    /// A ring takes locked memory, which the user may have run out of since the start. That must not stop a log.
    ring: Option<Ring>,
    file: DmaFile,
    /// The same open file as `file`.
    direct: Arc<fs::File>,
    cached: fs::File,
}

impl SegmentWriter {
    /// With `durable`, a direct write has reached stable storage when it returns. It waits out a
    /// shortage of descriptors while it `may_wait`, since a write that fails is final.
    pub async fn open(path: &Path, durable: bool, may_wait: impl Fn() -> bool) -> io::Result<Self> {
        let is_shortage = |error: &io::Error| {
            matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
        };
        loop {
            match Self::try_open(path, durable).await {
                Err(error) if is_shortage(&error) && may_wait() => next_tick().await,
                opened => return opened,
            }
        }
    }

    async fn try_open(path: &Path, durable: bool) -> io::Result<Self> {
        let owned = path.to_owned();
        let cached = on_helper(move || fs::File::options().write(true).open(owned)).await?;
        let flags = if durable { OFlags::DSYNC } else { OFlags::empty() };
        let mut options = OpenOptions::new();
        let file = options.write(true).custom_flags(flags.bits() as i32).dma_open(path).await;
        let file = file.map_err(os_error)?;
        let direct = fs::File::from(file.as_fd().try_clone_to_owned()?);
        // For `File::settle` to wait on.
        direct.lock_shared()?;
        let ring = Ring::new().inspect_err(|error| {
            tracing::warn!(%error, "a segment has no io_uring of its own, so its writes will cost more. Run `kerolox doctor`");
        });
        Ok(Self { ring: ring.ok(), file, direct: Arc::new(direct), cached })
    }

    /// If not, a helper makes the ring's writes.
    pub fn has_ring(&self) -> bool {
        self.ring.is_some()
    }

    /// The pages start on a page boundary in memory too.
    pub async fn write(&self, route: Route, offset: u64, pages: Bytes) -> io::Result<()> {
        let length = pages.len();
        match (route, &self.ring) {
            (Route::Ring, Some(ring)) => (ring.write(self.direct.as_fd(), pages, offset).await?
                == length)
                .then_some(())
                .ok_or_else(|| io::Error::other("the disk took only part of a write")),
            (Route::Cache, _) => self.cached.write_all_at(&pages, offset),
            (Route::Helper | Route::Ring, _) => {
                let file = self.direct.clone();
                courtesy::HELPER_WRITES.set(courtesy::HELPER_WRITES.get() + 1);
                let written = on_helper(move || file.write_all_at(&pages, offset)).await;
                courtesy::HELPER_WRITES.set(courtesy::HELPER_WRITES.get() - 1);
                written
            }
        }
    }

    pub async fn sync(&self) -> io::Result<()> {
        Ok(self.file.fdatasync().await?)
    }
}

/// glommio's own conversion keeps an error's kind but not its number.
fn os_error(error: GlommioError<()>) -> io::Error {
    error.raw_os_error().map_or_else(|| error.into(), io::Error::from_raw_os_error)
}
