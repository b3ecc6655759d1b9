//! A second record of how much of a log is durable, in a file of its own.
//!
//! The log says so too, but damage to its last page can take both a message and the block that
//! vouches for it. This is never synced: an old one is still true, and a bad one is ignored.

use std::io;

use kerolox_runtime::disk::File;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::files::{Home, WATERMARK};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Watermark {
    pub lineage: U64,
    pub durable: U64,
    /// Keeps the log's clock while the log is idle.
    pub uptime_ms: U64,
    checksum: U32,
}

impl Watermark {
    pub fn new(lineage: u64, durable: u64, uptime_ms: u64) -> Self {
        let words @ [lineage, durable, uptime_ms] = [lineage, durable, uptime_ms].map(U64::new);
        Self { lineage, durable, uptime_ms, checksum: crc32fast::hash(words.as_bytes()).into() }
    }

    /// Zeros, if it is missing or damaged.
    pub fn read(home: &Home) -> Self {
        let mut read = Self::new_zeroed();
        let file = home.disk.open(&home.path(WATERMARK));
        let is_read = file.and_then(|file| file.read_at(read.as_mut_bytes(), 0)).is_ok();
        let expected = Self::new(read.lineage.get(), read.durable.get(), read.uptime_ms.get());
        if is_read && read.checksum == expected.checksum { read } else { Self::new_zeroed() }
    }

    pub fn known_lineage(&self) -> Option<u64> {
        (self.durable > 0).then_some(self.lineage.get())
    }

    pub fn write(&self, file: &dyn File) -> io::Result<()> {
        file.write_at(self.as_bytes(), 0)
    }
}
