//! Memory that has been used lately, for the page cache to grow into.
//!
//! A server that has been up for a while takes new pages from its old cache. A virtual machine that has
//! given its free memory back to its host stops for milliseconds on each first touch instead.

use std::fs::File;
use std::io::Write;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::usage;

const PIECE_BYTES: u64 = 1 << 20;
/// Little enough that it is used before the host takes it back.
const AHEAD_BYTES: u64 = 96 << 20;

pub struct UsedMemory(File);

impl UsedMemory {
    pub fn take(bytes: u64) -> Result<Self> {
        let mut file = File::from(memfd_create("used", MemfdFlags::CLOEXEC)?);
        let piece = vec![1; PIECE_BYTES as usize];
        (0..(bytes + AHEAD_BYTES).div_ceil(PIECE_BYTES))
            .try_for_each(|_| file.write_all(&piece))?;
        Ok(Self(file))
    }

    /// Frees it as fast as the process reads from the disk during `work`.
    pub fn free_during<T: Send>(
        &self,
        process_id: u32,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let (whole, read_before) = (self.0.metadata()?.len(), usage::disk_read_bytes(process_id)?);
        thread::scope(|scope| {
            let (work, mut freed) = (scope.spawn(work), 0);
            while !work.is_finished() {
                let wanted = usage::disk_read_bytes(process_id)? - read_before + AHEAD_BYTES;
                if freed < wanted.min(whole) {
                    freed += PIECE_BYTES;
                    self.0.set_len(whole - freed)?;
                } else {
                    thread::sleep(Duration::from_millis(10));
                }
            }
            work.join().expect("a panic aborts")
        })
    }
}
