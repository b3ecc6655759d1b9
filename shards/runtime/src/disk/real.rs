//! The machine's own file system.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Advice, Mmap, MmapOptions};

use super::{Disk, File, Mapping};

/// Reading across a gap this small is cheaper than another request to the disk.
const BRIDGED_GAP_BYTES: usize = 32 << 10;

pub struct RealDisk;

impl Disk for RealDisk {
    fn open_directory(&self, path: &Path) -> io::Result<Vec<String>> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|directory| !directory.exists()).count();
        fs::create_dir_all(&path)?;
        for parent in path.ancestors().skip(1).take(missing) {
            self.sync_directory(parent)?;
        }
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(path)?.map(|entry| entry.map(name)).collect()
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::options().read(true).write(true).open(path)?))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let mut options = fs::File::options();
        Ok(Box::new(options.read(true).write(true).create(true).truncate(false).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }
}

impl File for fs::File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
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
