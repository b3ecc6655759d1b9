//! The machine's own file system.

use std::fs;
use std::io;
use std::num::NonZero;
use std::ops::Range;

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};
use rustix::io::Errno;

use super::mapped::MappedFile;
use super::{Disk, File, Mapping, Space, courtesy};

/// A file system that tells the disk of what it frees holds up other requests meanwhile. A file is
/// cut only at multiples of this, the largest folio: a cut inside one zeroes the rest of it, even while a
/// socket that was given it by sendfile has yet to send it.
const FREED_AT_ONCE_BYTES: u64 = 2 << 20;
const FREEING_PAUSE: Duration = Duration::from_millis(20);

pub struct RealDisk;

impl Disk for RealDisk {
    fn make_directory(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|directory| !directory.exists()).count();
        // A store has its users' secrets, as well as their messages.
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
            .create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_directory(parent))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(directory)?.map(|entry| entry.map(name)).collect()
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::open(path)?))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let mut options = fs::File::options();
        Ok(Box::new(options.read(true).write(true).create(true).truncate(false).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let about = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(about.f_frsize);
        Ok(match about.f_blocks {
            // It has no size, as a tmpfs may not.
            0 => Space { free_bytes: u64::MAX >> 8, total_bytes: u64::MAX >> 8 },
            blocks => Space { free_bytes: bytes(about.f_bavail), total_bytes: bytes(blocks) },
        })
    }
}

impl File for fs::File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn free_end(&self, bytes: u64, is_hurried: bool) -> io::Result<()> {
        let (length, step) = (self.length()?, FREED_AT_ONCE_BYTES);
        let wanted = length.saturating_sub(bytes) / step;
        for steps in (wanted..length.div_ceil(step)).rev() {
            if is_hurried || !courtesy::is_wanted() {
                break;
            }
            self.set_len(steps * step)?;
            std::thread::sleep(FREEING_PAUSE);
        }
        self.set_len(wanted * step)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        match fallocate(self, FallocateFlags::empty(), range.start, range.end - range.start) {
            // Only the reserve then keeps writes from a full disk.
            Err(Errno::OPNOTSUPP) => Ok(()),
            allocated => Ok(allocated?),
        }
    }

    fn discard(&self, range: Range<u64>) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(self, hole, range.start, range.end - range.start);
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn pass_over(&self, range: Range<u64>) {
        // The first keeps the kernel from reading ahead. The second also starts writing dirty pages.
        let _ = fadvise(self, 0, None, Advice::Random);
        if let length @ Some(_) = NonZero::new(range.end - range.start) {
            let _ = fadvise(self, range.start, length, Advice::DontNeed);
        }
        courtesy::give_way((range.end - range.start) as usize);
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn settle(&self) -> io::Result<()> {
        // A killed process's writes can outlive it. They keep its `SegmentWriter`'s lock until they end.
        self.lock()?;
        self.unlock()?;
        self.sync_data()?;
        // After a failed sync, the cache goes on showing bytes that it will never write.
        Ok(fadvise(self, 0, None, Advice::DontNeed)?)
    }

    fn map(self: Box<Self>, length: usize) -> io::Result<Arc<dyn Mapping>> {
        Ok(Arc::new(MappedFile::new(*self, length)?))
    }
}
