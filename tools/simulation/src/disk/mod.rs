//! A disk with the faults that the store must survive. At a power loss:
//!
//! - each sector that was written but not synced is old or new, regardless of the others;
//! - a length that was not synced is old or new;
//! - each name that was made, changed or removed since its directory was synced is old or new.
//!
//! [`Faults`] has what can go wrong while the power is on.

mod faults;
mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use kerolox_runtime::disk::{Disk, File, Space};

pub use faults::{Faults, Lie};
pub use file::SECTOR_BYTES;
use file::{Contents, MemoryFile};

/// An index into [`State::files`].
type Inode = usize;

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<PathBuf, Inode>,
    synced_names: BTreeMap<PathBuf, Inode>,
    faults: Faults,
}

impl State {
    fn free_bytes(&self) -> u64 {
        let used: usize = self.names.values().map(|&inode| self.files[inode].current.len()).sum();
        self.faults.capacity_bytes.saturating_sub(used as u64 + self.faults.taken_bytes)
    }

    fn inode(&self, path: &Path) -> io::Result<Inode> {
        self.names.get(path).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn create(&mut self, path: &Path) -> Inode {
        *self.names.entry(path.to_owned()).or_insert_with(|| {
            self.files.push(Contents::default());
            self.files.len() - 1
        })
    }
}

#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<State>>);

impl MemoryDisk {
    pub fn faults<R>(&self, edit: impl FnOnce(&mut Faults) -> R) -> R {
        edit(&mut self.lock().faults)
    }

    pub fn lose_power(&self, random: &mut fastrand::Rng) {
        let State { files, names, synced_names, .. } = &mut *self.lock();
        for path in BTreeSet::from_iter(names.keys().chain(synced_names.keys()).cloned()) {
            let source = if random.bool() { &*names } else { &*synced_names };
            match source.get(&path).copied() {
                Some(inode) => names.insert(path, inode),
                None => names.remove(&path),
            };
        }
        // A rename is atomic, so a file does not end up with both of its names.
        let (mut seen, mut kept) = (BTreeSet::new(), Vec::from_iter(std::mem::take(names)));
        kept.sort_by_key(|(path, _)| path.extension().is_some_and(|extension| extension == "new"));
        names.extend(kept.into_iter().filter(|&(_, inode)| seen.insert(inode)));
        synced_names.clone_from(names);
        seen.into_iter().for_each(|inode| files[inode].lose_power(random));
    }

    /// A write that is synced by itself, leaving the rest of the file as it is.
    pub fn write_durably(&self, path: &Path, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.open(path)?.write_at(bytes, offset)?;
        let state = &mut *self.lock();
        if state.faults.lie != Some(Lie::DurableWrite) {
            let inode = state.inode(path)?;
            state.files[inode].save(offset as usize..offset as usize + bytes.len());
        }
        Ok(())
    }

    /// Changes a file behind the store's back, making it if need be, and returns what `edit` does.
    pub fn tamper<R>(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let state = &mut *self.lock();
        let inode = state.create(path);
        state.synced_names.insert(path.to_owned(), inode);
        state.files[inode].tamper(edit)
    }

    pub fn read(&self, path: &Path) -> Vec<u8> {
        let state = self.lock();
        state.files[state.names[path]].current.clone()
    }

    /// Until it is written again.
    pub fn spoil_sector(&self, path: &Path, at: usize) {
        let state = &mut *self.lock();
        state.files[state.names[path]].unreadable.insert(at / SECTOR_BYTES);
    }

    /// Behind the store's back.
    pub fn delete(&self, path: &Path) {
        let state = &mut *self.lock();
        state.names.remove(path);
        state.synced_names.remove(path);
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.lock().names.keys().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn file(&self, path: &Path, inode: Inode) -> Box<dyn File> {
        Box::new(MemoryFile { disk: self.clone(), path: path.to_owned(), inode })
    }
}

/// A directory exists if it has a file.
impl Disk for MemoryDisk {
    fn make_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let name = |path: PathBuf| {
            Some(path.strip_prefix(directory).ok()?.iter().next()?.to_str()?.to_owned())
        };
        Ok(BTreeSet::from_iter(self.paths().into_iter().filter_map(name)).into_iter().collect())
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let State { names, synced_names, faults, .. } = &mut *self.lock();
        faults.before_change()?;
        if faults.lie != Some(Lie::DirectorySync) {
            synced_names.retain(|path, _| !path.starts_with(directory));
            synced_names.extend(
                names
                    .iter()
                    .filter(|(path, _)| path.starts_with(directory))
                    .map(|(path, &inode)| (path.clone(), inode)),
            );
        }
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let inode = self.lock().inode(path)?;
        Ok(self.file(path, inode))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let state = &mut *self.lock();
        state.faults.before_change()?;
        Ok(self.file(path, state.create(path)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let state = &mut *self.lock();
        state.faults.before_change()?;
        let inode = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.lock();
        state.faults.before_change().map(|()| _ = state.names.remove(path))
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let state = self.lock();
        Ok(Space { free_bytes: state.free_bytes(), total_bytes: state.faults.capacity_bytes })
    }
}
