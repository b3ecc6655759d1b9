//! Files. The store reaches them only through [`Disk`], so that a test can hand it another. Every
//! call may block, and belongs on a helper thread or in start-up. The exception is the log's own
//! write path, [`SegmentWriter`].

mod courtesy;
mod mapped;
mod pages;
mod real;
mod ring;
mod segment_writer;

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub(crate) use courtesy::give_way_to_helpers;
pub use courtesy::{PIECE_BYTES, give_way, note_messages_written};
pub use pages::{buffer_at_page, copy_to_pages};
pub use real::RealDisk;
pub use segment_writer::{Route, SegmentWriter};

/// The unit of direct I/O: a multiple of every sector size, and the usual file-system block.
pub const PAGE_BYTES: u64 = 4096;

/// Of a file system.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    /// What a user other than root may still take.
    pub free_bytes: u64,
    pub total_bytes: u64,
}

pub trait Disk: Send + Sync {
    /// Makes the directory if it is missing, durably.
    fn make_directory(&self, path: &Path) -> io::Result<()>;
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Opens the file for reading.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens the file for writing too, making it empty if it is missing.
    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// A file that is already gone is no error.
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn space(&self, path: &Path) -> io::Result<Space>;
}

pub trait File: Send + Sync {
    fn length(&self) -> io::Result<u64>;
    fn set_length(&self, length: u64) -> io::Result<()>;
    /// Cuts at least so much off its end. Unless it `is_hurried`, it takes its time beside the logs' writes.
    fn free_end(&self, bytes: u64, is_hurried: bool) -> io::Result<()>;
    /// Takes space now, so that writes to the range cannot find the disk full. It may lengthen the file.
    fn allocate(&self, range: Range<u64>) -> io::Result<()>;
    /// Gives the range's space back, if the file system can.
    fn discard(&self, range: Range<u64>);
    /// Fills all of `buffer`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Follows each piece that work in the background reads or writes once. The bytes are not kept in the
    /// cache, nothing is read ahead from then on, and the logs' writes get a turn.
    fn pass_over(&self, range: Range<u64>);
    fn sync(&self) -> io::Result<()>;
    /// Makes reads show what the disk will go on holding, whatever became of the last writer.
    fn settle(&self) -> io::Result<()>;
    /// A read-only view of the first `length` bytes, which the file need not have yet.
    fn map(self: Box<Self>, length: usize) -> io::Result<Arc<dyn Mapping>>;
}

pub trait Mapping: Send + Sync {
    /// Brings the ranges into memory. They ascend.
    fn fetch(&self, ranges: &[Range<usize>]) -> io::Result<()>;
    /// Fetches as much of a long range as it can cheaply, and returns where that ends. It may read a little more, but
    /// nothing from `written_bytes` on.
    fn fetch_in_bulk(&self, range: Range<usize>, _written_bytes: usize) -> usize {
        range.start
    }
    /// Bytes that were fetched lately. Reading any others could wait for the disk.
    fn bytes(&self, range: Range<usize>) -> &[u8];
    /// The file, for sendfile.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}
