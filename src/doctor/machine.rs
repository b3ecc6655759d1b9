//! The kernel, io_uring and the process's limits.

use std::fs;
use std::io;

use indicatif::BinaryBytes;
use kerolox_runtime::{Shard, StartError};
use rustix::process::{Resource, getrlimit};

use super::report::Report;

const LEAST_KERNEL: [u32; 2] = [5, 14];
const AMPLE_LOCKED_BYTES: u64 = 8 << 20;
const AMPLE_OPEN_FILES: u64 = 16_384;
const IO_URING: &str = "io_uring";
const LOCKED_MEMORY: &str = "locked memory";

pub fn check_kernel(report: &mut Report) {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers =
        release.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse::<u32>().ok());
    if numbers.ge(LEAST_KERNEL) {
        return report.ok("kernel", format!("Linux {release}"));
    }
    let [major, minor] = LEAST_KERNEL;
    report.fail("kernel", format!("Linux {release} is too old. Install {major}.{minor} or later"));
}

/// Starts as many executors as `serve` would, since each locks memory. Returns one for other checks.
pub fn check_executors(report: &mut Report, cores: Option<usize>) -> Option<Shard> {
    let started = start_executors(cores);
    match &started {
        Ok((_, 1)) => report.ok(IO_URING, "started the executor for 1 core"),
        Ok((_, count)) => report.ok(IO_URING, format!("started the executors for {count} cores")),
        Err(StartError::IoUring(error)) => report.fail(IO_URING, explain_refusal(error)),
        Err(error @ StartError::LockedMemory { .. }) => {
            report.warn(IO_URING, "not tried, for lack of locked memory");
            report.fail(LOCKED_MEMORY, error);
            return None;
        }
        Err(StartError::Other(error)) => report.fail(
            IO_URING,
            format!(
                "cannot start the executors: {error}. Raise the limits on open files and threads \
                 (`ulimit -n`, `ulimit -u`), or lower cores"
            ),
        ),
    }
    match getrlimit(Resource::Memlock).current {
        None => report.ok(LOCKED_MEMORY, "no limit"),
        Some(bytes @ AMPLE_LOCKED_BYTES..) => report.ok(LOCKED_MEMORY, BinaryBytes(bytes)),
        Some(bytes) => report.warn(
            LOCKED_MEMORY,
            format!(
                "{} leaves little room, and all of this user's processes share it. Raise it: \
                 `ulimit -l 8192`, `LimitMEMLOCK=8M` in a systemd unit, or \
                 `--ulimit memlock=8388608` for Docker",
                BinaryBytes(bytes)
            ),
        ),
    }
    started.ok().map(|(spare, _)| spare)
}

fn start_executors(cores: Option<usize>) -> Result<(Shard, usize), StartError> {
    let (spare, cpus) = (Shard::light("doctor".into())?, kerolox_runtime::usable_cpus()?);
    let used = cpus.iter().cycle().take(cores.unwrap_or(cpus.len()));
    let shards: Vec<_> =
        used.map(|&cpu| Shard::core("doctor".into(), cpu)).collect::<Result<_, _>>()?;
    let count = shards.len();
    shards.into_iter().for_each(|shard| shard.run(async || ()).join());
    Ok((spare, count))
}

/// The sysctl and a seccomp filter give the same error, so this looks at which is in force.
fn explain_refusal(error: &io::Error) -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let is_filtered =
        read("/proc/self/status").lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let sysctl = "Run `sysctl kernel.io_uring_disabled=0` on the host, and keep that setting in \
                  /etc/sysctl.d";
    match read("/proc/sys/kernel/io_uring_disabled").trim() {
        "2" => format!("kernel.io_uring_disabled=2 turns it off. {sysctl}"),
        "1" => format!(
            "kernel.io_uring_disabled=1 keeps it for one group. {sysctl}, or set \
             kernel.io_uring_group to a group of this user's"
        ),
        _ if is_filtered => "a seccomp filter denies it. Under Docker, use Kerolox's profile: \
             `--security-opt seccomp=seccomp.json`. In a systemd unit, add `SystemCallFilter=@aio`. \
             Anywhere else, allow io_uring_setup, io_uring_enter and io_uring_register"
            .to_owned(),
        _ => format!(
            "{error}. Use a kernel built with CONFIG_IO_URING, and allow it in any SELinux or \
             AppArmor policy"
        ),
    }
}

pub fn check_open_files(report: &mut Report) {
    const SUBJECT: &str = "open files";
    match getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) {
        limit @ AMPLE_OPEN_FILES.. => report.ok(SUBJECT, format!("up to {limit}")),
        limit => report.warn(
            SUBJECT,
            format!(
                "only {limit}, and each connection and segment takes one. Raise the limit: \
                 `ulimit -n 131072`, `LimitNOFILE=131072` in a systemd unit, or \
                 `--ulimit nofile=131072` for Docker"
            ),
        ),
    }
}
