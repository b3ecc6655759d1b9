//! Serves a directory over FUSE, asking [`Faults`] before each change.
//!
//! The kernel sees to locks and mappings. Nothing is really synced, since no power is lost here.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    FallocateFlags, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    LockOwner, Mode, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyStatfs, ReplyWrite, Request, SecurityContext,
    SetAttr, WriteFlags,
};
use rustix::fs::OFlags;

use super::faults::{Faults, Operation};

/// Nothing changes the directory behind the kernel's back.
const CACHED_FOR: Duration = Duration::from_secs(60);

pub(super) struct PassThrough {
    /// By their inode numbers underneath. They stay open, so that no number is used twice.
    nodes: Mutex<HashMap<INodeNo, Arc<Node>>>,
    faults: Arc<Faults>,
}

struct Node {
    file: File,
    path: PathBuf,
}

impl PassThrough {
    pub fn new(root: &Path, faults: Arc<Faults>) -> io::Result<Self> {
        let root = Arc::new(Node { file: File::open(root)?, path: root.to_owned() });
        Ok(Self { nodes: Mutex::new([(INodeNo::ROOT, root)].into()), faults })
    }

    fn nodes(&self) -> MutexGuard<'_, HashMap<INodeNo, Arc<Node>>> {
        self.nodes.lock().expect("no holder panics")
    }

    fn node(&self, inode: INodeNo) -> Arc<Node> {
        self.nodes()[&inode].clone()
    }

    fn node_for(&self, operation: Operation, inode: INodeNo) -> io::Result<Arc<Node>> {
        let node = self.node(inode);
        self.faults.admit(operation, &node.path).map(|()| node)
    }

    fn path_to_change(&self, parent: INodeNo, name: &OsStr) -> io::Result<PathBuf> {
        let path = self.node(parent).path.join(name);
        self.faults.admit(Operation::Metadata, &path).map(|()| path)
    }

    fn enter(&self, path: PathBuf) -> io::Result<FileAttr> {
        let file = File::options().read(true).write(!path.is_dir()).open(&path)?;
        let inode = INodeNo(file.metadata()?.ino());
        self.nodes().insert(inode, Arc::new(Node { file, path }));
        self.attributes(inode)
    }

    fn attributes(&self, inode: INodeNo) -> io::Result<FileAttr> {
        let metadata = self.node(inode).file.metadata()?;
        let modified = metadata.modified()?;
        Ok(FileAttr {
            ino: inode,
            size: metadata.len(),
            blocks: metadata.blocks(),
            atime: modified,
            mtime: modified,
            ctime: modified,
            crtime: UNIX_EPOCH,
            kind: kind(metadata.is_dir()),
            perm: 0o755,
            nlink: metadata.nlink() as u32,
            // Whoever mounted it, in their user namespace.
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        })
    }
}

fn kind(is_directory: bool) -> FileType {
    if is_directory { FileType::Directory } else { FileType::RegularFile }
}

fn answer_empty(reply: ReplyEmpty, result: io::Result<impl Sized>) {
    match result {
        Ok(_) => reply.ok(),
        Err(error) => reply.error(error.into()),
    }
}

fn answer_entry(reply: ReplyEntry, result: io::Result<FileAttr>) {
    match result {
        Ok(attributes) => reply.entry(&CACHED_FOR, &attributes, Generation(0)),
        Err(error) => reply.error(error.into()),
    }
}

fn answer_attributes(reply: ReplyAttr, result: io::Result<FileAttr>) {
    match result {
        Ok(attributes) => reply.attr(&CACHED_FOR, &attributes),
        Err(error) => reply.error(error.into()),
    }
}

impl Filesystem for PassThrough {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        answer_entry(reply, self.enter(self.node(parent).path.join(name)));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer_attributes(reply, self.attributes(inode));
    }

    fn setattr(
        &self,
        _: &Request,
        inode: INodeNo,
        changes: SetAttr,
        _: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let resize = |length| self.node_for(Operation::Metadata, inode)?.file.set_len(length);
        let resized = changes.size.map_or(Ok(()), resize);
        answer_attributes(reply, resized.and_then(|()| self.attributes(inode)));
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: Mode,
        _: Mode,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let make = |path| fs::create_dir(&path).and_then(|()| self.enter(path));
        answer_entry(reply, self.path_to_change(parent, name).and_then(make));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: Mode,
        _: Mode,
        _: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let make = |path| File::create_new(&path).and_then(|_| self.enter(path));
        match self.path_to_change(parent, name).and_then(make) {
            Ok(made) => {
                reply.created(&CACHED_FOR, &made, Generation(0), FileHandle(0), FopenFlags::empty())
            }
            Err(error) => reply.error(error.into()),
        }
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer_empty(reply, self.path_to_change(parent, name).and_then(fs::remove_file));
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let new = self.node(new_parent).path.join(new_name);
        let rename = |old| fs::rename(old, &new).and_then(|()| self.enter(new));
        answer_empty(reply, self.path_to_change(parent, name).and_then(rename));
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut bytes = vec![0; length as usize];
        match self.node(inode).file.read_at(&mut bytes, offset) {
            Ok(length) => reply.data(&bytes[..length]),
            Err(error) => reply.error(error.into()),
        }
    }

    fn write(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let write = |node: Arc<Node>| {
            node.file.write_all_at(bytes, offset)?;
            // No fsync follows an asynchronous write: the kernel leaves the flag to us.
            let is_durable = flags.0 as u32 & OFlags::DSYNC.bits() != 0;
            if is_durable { self.faults.admit(Operation::Sync, &node.path) } else { Ok(()) }
        };
        match self.node_for(Operation::Write, inode).and_then(write) {
            Ok(()) => reply.written(bytes.len() as u32),
            Err(error) => reply.error(error.into()),
        }
    }

    fn fallocate(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        mode: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        let mode = rustix::fs::FallocateFlags::from_bits_retain(mode.bits() as _);
        let allocate =
            |node: Arc<Node>| Ok(rustix::fs::fallocate(&node.file, mode, offset, length)?);
        answer_empty(reply, self.node_for(Operation::Metadata, inode).and_then(allocate));
    }

    fn fsync(&self, _: &Request, inode: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer_empty(reply, self.node_for(Operation::Sync, inode));
    }

    fn fsyncdir(&self, _: &Request, inode: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer_empty(reply, self.node_for(Operation::Sync, inode));
    }

    fn readdir(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        match fs::read_dir(&self.node(inode).path).and_then(Iterator::collect::<io::Result<Vec<_>>>)
        {
            Ok(entries) => {
                for (next, entry) in (1..).zip(entries).skip(offset as usize) {
                    let (inode, kind) = (INodeNo(entry.ino()), kind(entry.path().is_dir()));
                    let is_full = reply.add(inode, next, kind, entry.file_name());
                    if is_full {
                        break;
                    }
                }
                reply.ok();
            }
            Err(error) => reply.error(error.into()),
        }
    }

    /// An empty terabyte, so that no test depends on how full the machine's disk is.
    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let pages = 1 << 28;
        reply.statfs(pages, pages, pages, pages, pages, 4096, 255, 4096);
    }
}
