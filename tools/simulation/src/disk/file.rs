//! A file of the [`MemoryDisk`]. A mapping shows junk for bytes that were never fetched, so a read that
//! could block is caught.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use elsa::sync::FrozenVec;
use kerolox_runtime::disk::{File, Mapping};

use super::{Inode, Lie, MemoryDisk, State};

pub const SECTOR_BYTES: usize = 512;
const UNFETCHED: u8 = 0xAA;

#[derive(Default)]
pub(super) struct Contents {
    /// What reads show, and what the disk itself has.
    pub current: Vec<u8>,
    saved: Vec<u8>,
    /// The sectors that the next sync saves.
    dirty: BTreeSet<usize>,
    pub unreadable: BTreeSet<usize>,
}

fn sectors(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() {
        0..0
    } else {
        bytes.start / SECTOR_BYTES..bytes.end.div_ceil(SECTOR_BYTES)
    }
}

impl Contents {
    pub fn save(&mut self, bytes: Range<usize>) {
        self.saved.resize(self.saved.len().max(bytes.end), 0);
        for sector in sectors(bytes) {
            self.dirty.remove(&sector);
            self.save_sector(sector);
        }
    }

    pub fn lose_power(&mut self, random: &mut fastrand::Rng) {
        if random.bool() {
            self.saved.resize(self.current.len(), 0);
        }
        // Now and then everything or nothing has made it, which chance alone would seldom give.
        let share = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        self.flush(|| random.f32() < share);
        self.current.clone_from(&self.saved);
    }

    pub fn tamper<R>(&mut self, edit: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let result = edit(&mut self.current);
        self.saved.clone_from(&self.current);
        self.dirty.clear();
        result
    }

    fn flush(&mut self, mut succeeds: impl FnMut() -> bool) {
        std::mem::take(&mut self.dirty)
            .into_iter()
            .filter(|_| succeeds())
            .for_each(|sector| self.save_sector(sector));
    }

    fn save_sector(&mut self, sector: usize) {
        let start = sector * SECTOR_BYTES;
        if let Some(saved) =
            self.saved.get_mut(start..).and_then(|rest| rest.chunks_mut(SECTOR_BYTES).next())
        {
            let current = self.current.get(start..).unwrap_or_default();
            let shared = current.len().min(saved.len());
            saved[..shared].copy_from_slice(&current[..shared]);
            saved[shared..].fill(0);
        }
    }

    fn resize(&mut self, length: usize) {
        self.dirty.extend(sectors(length..self.current.len()));
        self.unreadable.retain(|sector| sector * SECTOR_BYTES < length);
        self.current.resize(length, 0);
    }

    fn write(&mut self, bytes: &[u8], at: usize) {
        let range = at..at + bytes.len();
        self.resize(self.current.len().max(range.end));
        self.current[range.clone()].copy_from_slice(bytes);
        self.unreadable.retain(|sector| !sectors(range.clone()).contains(sector));
        self.dirty.extend(sectors(range));
    }

    fn get(&self, bytes: Range<usize>) -> io::Result<&[u8]> {
        if self.unreadable.range(sectors(bytes.clone())).next().is_some() {
            return Err(io::Error::other("a simulated bad sector"));
        }
        if bytes.is_empty() {
            Ok(&[])
        } else {
            self.current.get(bytes).ok_or(io::ErrorKind::UnexpectedEof.into())
        }
    }
}

pub(super) struct MemoryFile {
    pub disk: MemoryDisk,
    pub path: PathBuf,
    pub inode: Inode,
}

impl MemoryFile {
    /// Makes the file at least so long, if there is room.
    fn grow(&self, state: &mut State, length: u64) -> io::Result<()> {
        let before = state.files[self.inode].current.len() as u64;
        if length > before && length - before > state.free_bytes() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        state.files[self.inode].resize(length.max(before) as usize);
        Ok(())
    }
}

impl File for MemoryFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.disk.lock().files[self.inode].current.len() as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        let state = &mut *self.disk.lock();
        state.faults.before_change().map(|()| state.files[self.inode].resize(length as usize))
    }

    fn free_end(&self, bytes: u64, _: bool) -> io::Result<()> {
        self.set_length(self.length()?.saturating_sub(bytes))
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        let state = &mut *self.disk.lock();
        state.faults.before_change().and_then(|()| self.grow(state, range.end))
    }

    fn discard(&self, range: Range<u64>) {
        let _ = self.write_at(&vec![0; (range.end - range.start) as usize], range.start);
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let bytes = offset as usize..offset as usize + buffer.len();
        self.disk.lock().files[self.inode].get(bytes).map(|bytes| buffer.copy_from_slice(bytes))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let state = &mut *self.disk.lock();
        let (was_dead, result) = (state.faults.is_dead(), state.faults.before_change());
        let mut end = offset as usize + bytes.len();
        if result.is_err() {
            end = state
                .faults
                .random
                .usize(offset as usize..=end + SECTOR_BYTES)
                .min(end + SECTOR_BYTES - 1);
            end = (end / SECTOR_BYTES * SECTOR_BYTES)
                .clamp(offset as usize, offset as usize + bytes.len());
        }
        if !was_dead && end > offset as usize {
            self.grow(state, end as u64)?;
            state.files[self.inode].write(&bytes[..end - offset as usize], offset as usize);
        }
        result
    }

    fn pass_over(&self, _: Range<u64>) {}

    fn sync(&self) -> io::Result<()> {
        let State { files, faults, .. } = &mut *self.disk.lock();
        let (result, file) = (faults.before_change(), &mut files[self.inode]);
        if !faults.is_dead() && !faults.skips_sync_of(&self.path) {
            faults.failed_syncs += u32::from(result.is_err());
            file.saved.resize(file.current.len(), 0);
            file.flush(|| result.is_ok() || faults.random.bool());
        }
        result
    }

    fn settle(&self) -> io::Result<()> {
        self.sync()?;
        let State { files, faults, .. } = &mut *self.disk.lock();
        if faults.lie != Some(Lie::Settle) && !faults.skips_sync_of(&self.path) {
            let file = &mut files[self.inode];
            file.current.clone_from(&file.saved);
        }
        Ok(())
    }

    fn map(self: Box<Self>, _: usize) -> io::Result<Arc<dyn Mapping>> {
        Ok(Arc::new(MemoryMapping {
            file: *self,
            fetched: Mutex::default(),
            lent: FrozenVec::new(),
        }))
    }
}

struct MemoryMapping {
    file: MemoryFile,
    fetched: Mutex<Vec<u8>>,
    /// Copies, since a later fetch must not move what has been borrowed.
    lent: FrozenVec<Box<[u8]>>,
}

impl Mapping for MemoryMapping {
    fn fetch(&self, ranges: &[Range<usize>]) -> io::Result<()> {
        let (state, fetched) = (self.file.disk.lock(), &mut *self.fetched.lock().unwrap());
        for range in ranges {
            let bytes = state.files[self.file.inode].get(range.clone())?;
            fetched.resize(fetched.len().max(range.end), UNFETCHED);
            fetched[range.clone()].copy_from_slice(bytes);
        }
        Ok(())
    }

    fn bytes(&self, range: Range<usize>) -> &[u8] {
        let fetched = &mut *self.fetched.lock().unwrap();
        fetched.resize(fetched.len().max(range.end), UNFETCHED);
        self.lent.push_get(fetched[range].into())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
