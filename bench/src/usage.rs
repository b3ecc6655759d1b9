//! What a broker takes from the machine, as the kernel counts it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use kerolox_harness::scratch;
use procfs::process::{Process, Status, all_processes};

use crate::store_files;

/// User and system time of all threads, which include io_uring's workers.
pub fn cpu_seconds(process_id: u32) -> Result<f64> {
    let stat = Process::new(process_id as i32)?.stat()?;
    Ok((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
}

/// The same for these processes and all their descendants, living or not.
pub fn family_cpu_seconds(ancestors: &[u32]) -> Result<f64> {
    let all = Vec::from_iter(all_processes()?.filter_map(|process| process.ok()?.stat().ok()));
    let mut family = Vec::from_iter(all.iter().filter(|it| ancestors.contains(&(it.pid as u32))));
    let mut ticks = 0;
    while let Some(member) = family.pop() {
        ticks += member.utime + member.stime + (member.cutime + member.cstime) as u64;
        family.extend(all.iter().filter(|it| it.ppid == member.pid));
    }
    Ok(ticks as f64 / procfs::ticks_per_second() as f64)
}

pub fn resident_mb(process_id: u32) -> Result<f64> {
    memory_mb(process_id, |status| status.vmrss)
}

/// Leaves out mapped files, whose pages the kernel can take back.
pub fn anonymous_mb(process_id: u32) -> Result<f64> {
    memory_mb(process_id, |status| status.rssanon)
}

/// The most that the process has ever had resident, less the files that it has mapped now.
pub fn peak_anonymous_mb(process_id: u32) -> Result<f64> {
    memory_mb(process_id, |status| status.vmhwm?.checked_sub(status.rssfile?))
}

fn memory_mb(process_id: u32, kib: fn(Status) -> Option<u64>) -> Result<f64> {
    let kib = kib(Process::new(process_id as i32)?.status()?).context("the broker has exited")?;
    Ok(kib as f64 * 1024.0 / 1e6)
}

/// What the process has had read from a disk, rather than found in the page cache.
pub fn disk_read_bytes(process_id: u32) -> Result<u64> {
    Ok(Process::new(process_id as i32)?.io()?.read_bytes)
}

/// The size of the blocks that the files have, whatever their length.
pub fn allocated_bytes(directory: &Path) -> Result<u64> {
    Ok(store_files::list(directory)?.values().sum())
}

/// Finishes the writes and deletions of earlier runs, so that the next does not pay for them.
pub fn sync_stores() -> Result<()> {
    Ok(rustix::fs::syncfs(File::open(scratch()?)?)?)
}
