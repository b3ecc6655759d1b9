//! The store's directory and its file system. Only a file with no name is ever written.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indicatif::BinaryBytes;
use kerolox_broker::DiskPolicy;
use kerolox_runtime::Shard;
use kerolox_runtime::disk::{Disk, PAGE_BYTES, RealDisk, Route, SegmentWriter, copy_to_pages};
use rustix::fs::Access;
use rustix::process::geteuid;

use super::report::Report;
use crate::serve::refuse_apache_store;

const STORE: &str = "store";
const MOVE_IT: &str = "Set storePathRootDir to a directory on a local ext4 or XFS volume";

const IN_MEMORY: &str = "is in memory, so every message is lost when the machine restarts";
const IN_CONTAINER: &str =
    "is usually a container's own layer, which is deleted with it unless a volume is mounted there";
const REMOTE: &str = "leaves syncs and locks to a server, which may not honour them";
const UNTESTED: &str = "is not one that Kerolox is meant for";

/// By the number that `statfs` gives, each with what is wrong with it.
const FILE_SYSTEMS: &[(u32, &str, Option<&str>)] = &[
    (0xEF53, "ext4", None),
    (0x5846_5342, "XFS", None),
    (0x0102_1994, "tmpfs", Some(IN_MEMORY)),
    (0x8584_58F6, "ramfs", Some(IN_MEMORY)),
    (0x794C_7630, "overlayfs", Some(IN_CONTAINER)),
    (0x6969, "NFS", Some(REMOTE)),
    (0xFF53_4D42, "CIFS", Some(REMOTE)),
    (0xFE53_4D42, "SMB", Some(REMOTE)),
    (0x00C3_6400, "CephFS", Some(REMOTE)),
    (0x0102_1997, "9p", Some(REMOTE)),
    (0x6573_5546, "FUSE", Some(REMOTE)),
    (0x9123_683E, "Btrfs", Some(UNTESTED)),
    (0x2FC1_2FC1, "ZFS", Some(UNTESTED)),
];

pub fn is_in_use(root: &Path) -> bool {
    File::open(root.join("lock"))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn check(
    report: &mut Report,
    root: &Path,
    is_in_use: bool,
    policy: &DiskPolicy,
    executor: Option<Shard>,
) {
    if let Err(error) = refuse_apache_store(root) {
        return report.fail(STORE, error);
    }
    let root = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
    // Until there is a store, what counts is the directory that it would be made in.
    let directory = root.ancestors().find(|path| path.is_symlink() || path.exists());
    let directory = directory.unwrap_or(&root);
    let trial = tempfile::tempfile_in(directory).map_err(|error| (directory.to_owned(), error));
    let trial = match trial {
        Ok(_)
            if directory == root
                && let Err(denied) = find_unwritable(&root, 2) =>
        {
            Err(denied)
        }
        trial => trial,
    };
    match &trial {
        Ok(_) => describe(report, &root, directory == root, is_in_use),
        Err((path, error)) => report.fail(
            STORE,
            format!(
                "cannot write to {}: {}. Make {} a directory that this user owns, with all that is \
                 in it (`chown -R`), or change storePathRootDir",
                path.display(),
                error.kind(),
                root.display()
            ),
        ),
    }
    if directory.is_dir() {
        check_file_system(report, directory);
        check_space(report, directory, policy);
    }
    check_direct_io(report, trial.ok(), executor);
}

/// Such as a file that was left by running the broker once as root.
fn find_unwritable(directory: &Path, depth: u8) -> Result<(), (PathBuf, io::Error)> {
    let entries = fs::read_dir(directory).map_err(|error| (directory.to_owned(), error))?;
    for path in entries.flatten().map(|entry| entry.path()) {
        match rustix::fs::access(&path, Access::READ_OK | Access::WRITE_OK).map_err(io::Error::from)
        {
            // Every volume has the first, and a running broker deletes files.
            _ if path.ends_with("lost+found") => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err((path, error)),
            Ok(()) if depth > 1 && path.is_dir() => find_unwritable(&path, depth - 1)?,
            Ok(()) => {}
        }
    }
    Ok(())
}

fn describe(report: &mut Report, root: &Path, exists: bool, is_in_use: bool) {
    let shown = root.display();
    let owner = root.metadata().map(|about| about.uid()).ok();
    if let Some(owner @ 1..) = owner.filter(|_| geteuid().is_root()) {
        report.warn(
            STORE,
            format!(
                "{shown} belongs to user {owner}, and root is allowed more. Check as that user: \
                 `sudo -u '#{owner}' kerolox doctor …`"
            ),
        );
    }
    match (exists, is_in_use) {
        (false, _) => report.ok(STORE, format!("{shown} does not exist yet, and can be made")),
        (true, false) => report.ok(STORE, format!("{shown} can be written")),
        (true, true) => report.warn(
            STORE,
            format!(
                "{shown} is in use by another process. Unless that is the broker that you are \
                 checking, stop it or change storePathRootDir"
            ),
        ),
    }
}

fn check_file_system(report: &mut Report, directory: &Path) {
    const SUBJECT: &str = "file system";
    let number = match rustix::fs::statfs(directory) {
        Ok(about) => about.f_type as u32,
        Err(error) => return report.fail(SUBJECT, format!("it gives {error}. {MOVE_IT}")),
    };
    match FILE_SYSTEMS.iter().find(|&&(known, ..)| known == number) {
        Some((_, name, None)) => report.ok(SUBJECT, name),
        Some((_, name, Some(flaw))) => report.warn(SUBJECT, format!("{name} {flaw}. {MOVE_IT}")),
        None => report.warn(SUBJECT, format!("type {number:#x} {UNTESTED}. {MOVE_IT}")),
    }
}

fn check_space(report: &mut Report, directory: &Path, policy: &DiskPolicy) {
    const SUBJECT: &str = "free space";
    let space = match RealDisk.space(directory) {
        Ok(space) => space,
        Err(error) => return report.fail(SUBJECT, format!("unknown: {error}. {MOVE_IT}")),
    };
    let reserve_bytes = policy.reserve_on(space);
    let [free, total, reserve] =
        [space.free_bytes, space.total_bytes, reserve_bytes].map(BinaryBytes);
    let state = format!("{free} of {total}, and sends are refused below {reserve}");
    let remedy = "Free some, enlarge the volume, or lower fileReservedTime or diskReserveBytes";
    match space.free_bytes / reserve_bytes {
        0 => report.fail(SUBJECT, format!("{state}. {remedy}")),
        1 => report.warn(SUBJECT, format!("{state}. {remedy}")),
        _ => report.ok(SUBJECT, state),
    }
}

/// Writes a page in each of the direct ways that a log does.
fn check_direct_io(report: &mut Report, trial: Option<File>, executor: Option<Shard>) {
    const SUBJECT: &str = "direct I/O";
    let Some((trial, executor)) = trial.zip(executor) else {
        return report.warn(SUBJECT, "not tried, because of a failure above");
    };
    let path = PathBuf::from(format!("/proc/self/fd/{}", trial.as_raw_fd()));
    let writing = executor.run(async move || {
        let writer = SegmentWriter::open(&path, true, || false).await?;
        for route in [Route::Ring, Route::Helper] {
            writer.write(route, 0, copy_to_pages(&[], PAGE_BYTES as usize)).await?;
        }
        writer.sync().await.map(|()| writer.has_ring())
    });
    match writing.join() {
        Ok(true) => report.ok(SUBJECT, "a durable write succeeded"),
        Ok(false) => report.warn(
            SUBJECT,
            "a log could not have an io_uring of its own, so large writes would cost more. Raise `ulimit -l`",
        ),
        Err(error) => report.fail(SUBJECT, format!("a durable write failed: {error}. {MOVE_IT}")),
    }
}
