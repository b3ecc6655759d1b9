//! A disk with the faults that the store must survive. At a power loss:
//!
//! - each sector that was written but not synced is old or new, regardless of the others;
//! - a length that was not synced is old or new;
//! - names that were made or changed since the directory was synced may be lost.
//!
//! A mapping shows junk for bytes that were never fetched, so a read that could block is caught.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use kerolox_runtime::disk::{Disk, File, Mapping};

const SECTOR_BYTES: usize = 512;
const UNFETCHED: u8 = 0xAA;

#[derive(Default)]
struct Contents {
    current: Vec<u8>,
    synced: Vec<u8>,
}

#[derive(Clone, Default)]
struct MemoryFile(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Names {
    current: BTreeMap<PathBuf, MemoryFile>,
    synced: BTreeMap<PathBuf, MemoryFile>,
}

#[derive(Default)]
pub struct MemoryDisk(Mutex<Names>);

impl MemoryDisk {
    pub fn lose_power(&self, random: &mut fastrand::Rng) {
        let mut names = self.0.lock().unwrap();
        if random.bool() {
            names.current = names.synced.clone();
        }
        names.synced = names.current.clone();
        for file in names.current.values() {
            let Contents { current, synced } = &mut *file.0.lock().unwrap();
            let length = if random.bool() { current.len() } else { synced.len() };
            synced.resize(length, 0);
            for (old, new) in synced.chunks_mut(SECTOR_BYTES).zip(current.chunks(SECTOR_BYTES)) {
                let shared = old.len().min(new.len());
                if random.bool() {
                    old[..shared].copy_from_slice(&new[..shared]);
                }
            }
            current.clone_from(synced);
        }
    }

    /// A write that is synced by itself, leaving the rest of the file as it is.
    pub fn write_durably(&self, path: &Path, bytes: &[u8], offset: u64) {
        let file = self.file(path).unwrap();
        let Contents { current, synced } = &mut *file.0.lock().unwrap();
        [current, synced].into_iter().for_each(|copy| overwrite(copy, bytes, offset));
    }

    /// Changes a file behind the store's back, and returns what `edit` does.
    pub fn tamper<R>(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let file = self.file(path).unwrap();
        let Contents { current, synced } = &mut *file.0.lock().unwrap();
        let result = edit(current);
        synced.clone_from(current);
        result
    }

    pub fn remove(&self, path: &Path) {
        self.0.lock().unwrap().current.remove(path).unwrap();
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.lock().unwrap().current.keys().cloned().collect()
    }

    fn file(&self, path: &Path) -> io::Result<MemoryFile> {
        self.0.lock().unwrap().current.get(path).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Disk for MemoryDisk {
    fn open_directory(&self, directory: &Path) -> io::Result<Vec<String>> {
        let name = |path: PathBuf| Some(path.strip_prefix(directory).ok()?.to_str()?.to_owned());
        Ok(self.paths().into_iter().filter_map(name).collect())
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let Names { current, synced } = &mut *self.0.lock().unwrap();
        synced.retain(|path, _| !path.starts_with(directory));
        synced.extend(current.clone().into_iter().filter(|(path, _)| path.starts_with(directory)));
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.file(path)?))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.0.lock().unwrap().current.entry(path.to_owned()).or_default().clone()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let names = &mut self.0.lock().unwrap().current;
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.to_owned(), file);
        Ok(())
    }
}

impl File for MemoryFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.lock().unwrap().current.len() as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.0.lock().unwrap().current.resize(length as usize, 0);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let contents = self.0.lock().unwrap();
        io::Read::read_exact(
            &mut contents.current.get(offset as usize..).unwrap_or_default(),
            buffer,
        )
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        overwrite(&mut self.0.lock().unwrap().current, bytes, offset);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let Contents { current, synced } = &mut *self.0.lock().unwrap();
        synced.clone_from(current);
        Ok(())
    }

    fn map(self: Box<Self>, _: usize) -> io::Result<Arc<dyn Mapping>> {
        Ok(Arc::new(MemoryMapping { file: *self, first: View::default() }))
    }
}

fn overwrite(file: &mut Vec<u8>, bytes: &[u8], offset: u64) {
    let end = offset as usize + bytes.len();
    file.resize(file.len().max(end), 0);
    file[offset as usize..end].copy_from_slice(bytes);
}

struct MemoryMapping {
    file: MemoryFile,
    first: View,
}

/// What had been fetched at one time. Earlier views stay, because they may still be borrowed.
#[derive(Default)]
struct View {
    bytes: Vec<u8>,
    next: OnceLock<Box<View>>,
}

impl MemoryMapping {
    fn latest(&self) -> &View {
        std::iter::successors(Some(&self.first), |view| view.next.get().map(|next| &**next))
            .last()
            .unwrap()
    }
}

impl Mapping for MemoryMapping {
    fn fetch(&self, ranges: &[Range<usize>]) -> io::Result<()> {
        let (contents, latest) = (&self.file.0.lock().unwrap().current, self.latest());
        let mut bytes = latest.bytes.clone();
        bytes.resize(contents.len().max(bytes.len()), UNFETCHED);
        for range in ranges {
            let fetched = contents.get(range.clone()).ok_or(io::ErrorKind::UnexpectedEof)?;
            bytes[range.clone()].copy_from_slice(fetched);
        }
        if bytes != latest.bytes {
            latest.next.get_or_init(|| Box::new(View { bytes, next: OnceLock::new() }));
        }
        Ok(())
    }

    fn bytes(&self, range: Range<usize>) -> &[u8] {
        if range.is_empty() { &[] } else { &self.latest().bytes[range] }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
