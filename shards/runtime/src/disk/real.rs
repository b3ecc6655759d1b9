//! The machine's own file system.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Advice, Mmap, MmapOptions};
use rustix::fs::{FallocateFlags, fadvise, fallocate};
use rustix::io::Errno;

use super::{Disk, File, Mapping, Space};

/// Reading across a gap this small is cheaper than another request to the disk.
const BRIDGED_GAP_BYTES: usize = 32 << 10;

pub struct RealDisk;

impl Disk for RealDisk {
    fn make_directory(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|directory| !directory.exists()).count();
        fs::create_dir_all(&path)?;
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

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn settle(&self) -> io::Result<()> {
        // A killed process's writes can outlive it. They keep its `SegmentWriter`'s lock until they end.
        self.lock()?;
        self.unlock()?;
        self.sync_data()?;
        // After a failed sync, the cache goes on showing bytes that it will never write.
        Ok(fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?)
    }

    #[expect(unsafe_code)]
    fn map(self: Box<Self>, length: usize) -> io::Result<Arc<dyn Mapping>> {
        // SAFETY: the store's lock keeps other brokers out, and the store only reads ranges that it
        // has finished writing and will not cut off.
        let map = unsafe { MmapOptions::new().len(length).map(&*self)? };
        Ok(Arc::new(MappedFile { file: *self, map }))
    }
}

struct MappedFile {
    file: fs::File,
    map: Mmap,
}

impl Mapping for MappedFile {
    fn fetch(&self, ranges: &[Range<usize>]) -> io::Result<()> {
        let clusters = || {
            let clusters =
                ranges.chunk_by(|before, after| after.start < before.end + BRIDGED_GAP_BYTES);
            clusters.map(|cluster| cluster[0].start..cluster[cluster.len() - 1].end)
        };
        if ranges.iter().any(|range| range.end > self.map.len()) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // The first pass starts every read. The second waits, and turns what would be a SIGBUS on
        // touching the page, such as an unreadable sector, into an error.
        for advice in [Advice::WillNeed, Advice::PopulateRead] {
            for cluster in clusters() {
                self.map.advise_range(advice, cluster.start, cluster.len())?;
            }
        }
        Ok(())
    }

    fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.map[range]
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}
