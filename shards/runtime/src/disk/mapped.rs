//! A file of the machine's own, mapped for reading.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};

use memmap2::{Advice, Mmap, MmapOptions, UncheckedAdvice};

use super::{Mapping, PIECE_BYTES, courtesy};

/// Reading across a gap this small is cheaper than another request to the disk.
const BRIDGED_GAP_BYTES: usize = 32 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const UNMAPPED_AT_ONCE_BYTES: usize = 2 << 20;

/// Unmapping a segment that has been read takes tens of milliseconds, and a core is often the last to
/// hold it. This thread does it instead. It is given each map, and how far that was fetched.
static UNMAPPER: LazyLock<Sender<(Mmap, usize)>> = LazyLock::new(|| {
    let (sender, maps) = channel();
    std::thread::spawn(move || {
        maps.into_iter().for_each(|(map, fetched_to)| unmap(&map, fetched_to))
    });
    sender
});

/// The allocator turns huge pages off for the process. From Linux 6.18 they can be on just where they are asked for.
#[expect(unsafe_code)]
static ALLOWS_HUGE_PAGES: LazyLock<bool> = LazyLock::new(|| {
    const EXCEPT_ADVISED: libc::c_ulong = 1 << 1;
    let [off, unused]: [libc::c_ulong; 2] = [1, 0];
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, off, EXCEPT_ADVISED, unused, unused) == 0 }
});

#[expect(unsafe_code)]
fn unmap(map: &Mmap, fetched_to: usize) {
    for start in (0..fetched_to).step_by(UNMAPPED_AT_ONCE_BYTES) {
        let length = UNMAPPED_AT_ONCE_BYTES.min(fetched_to - start);
        // SAFETY: nothing borrows the map any more.
        let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, length) };
        courtesy::give_way(length);
    }
}

pub(super) struct MappedFile {
    file: fs::File,
    /// `None` only while it is being dropped.
    map: Option<Mmap>,
    is_huge: bool,
    fetched_to: AtomicUsize,
}

impl MappedFile {
    #[expect(unsafe_code)]
    pub fn new(file: fs::File, length: usize) -> io::Result<Self> {
        // SAFETY: the store's lock keeps other brokers out, and the store only reads ranges that it
        // has finished writing and will not cut off.
        let map = unsafe { MmapOptions::new().len(length).map(&file)? };
        // A fault then reads one huge page, and nothing beyond it.
        let is_huge = *ALLOWS_HUGE_PAGES
            && map.advise(Advice::HugePage).and_then(|()| map.advise(Advice::Random)).is_ok();
        // Here, so that it is not started by a core and pinned with it.
        LazyLock::force(&UNMAPPER);
        Ok(Self { file, map: Some(map), is_huge, fetched_to: AtomicUsize::new(0) })
    }

    fn map(&self) -> &Mmap {
        self.map.as_ref().expect("it is there until the drop")
    }

    /// The first pass starts every read. The second waits, and turns what would be a SIGBUS on touching
    /// the page, such as an unreadable sector, into an error.
    fn read(&self, ranges: impl Iterator<Item = Range<usize>> + Clone) -> io::Result<()> {
        [Advice::WillNeed, Advice::PopulateRead].into_iter().try_for_each(|advice| {
            ranges
                .clone()
                .try_for_each(|range| self.map().advise_range(advice, range.start, range.len()))
        })
    }
}

impl Mapping for MappedFile {
    fn fetch(&self, ranges: &[Range<usize>]) -> io::Result<()> {
        let end = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        if end > self.map().len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.fetched_to.fetch_max(end, Relaxed);
        let clusters =
            ranges.chunk_by(|before, after| after.start < before.end + BRIDGED_GAP_BYTES);
        let clusters = clusters.map(|cluster| cluster[0].start..cluster[cluster.len() - 1].end);
        if !courtesy::is_wanted() {
            return self.read(clusters);
        }
        for cluster in clusters {
            for start in cluster.clone().step_by(PIECE_BYTES) {
                let piece = start..cluster.end.min(start + PIECE_BYTES);
                self.read(std::iter::once(piece.clone()))?;
                courtesy::give_way(piece.len());
            }
        }
        Ok(())
    }

    /// `WillNeed` reads into small pages, which takes some thirty times the CPU.
    fn fetch_in_bulk(&self, range: Range<usize>, written_bytes: usize) -> usize {
        let end =
            range.end.min(written_bytes.min(self.map().len()) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES);
        let mut reached = range.start;
        while reached < end && self.is_huge && !courtesy::is_wanted() {
            let next = end.min((reached + 1).next_multiple_of(HUGE_PAGE_BYTES));
            self.fetched_to.fetch_max(next, Relaxed);
            if self.map().advise_range(Advice::PopulateRead, reached, next - reached).is_err() {
                break;
            }
            reached = next;
        }
        reached
    }

    fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.map()[range]
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // If the thread has gone, the map comes back and is dropped here.
        let _ = self.map.take().map(|map| UNMAPPER.send((map, *self.fetched_to.get_mut())));
    }
}
