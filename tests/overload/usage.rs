//! What the broker's process is using.

use anyhow::{Context, Result};
use kerolox_harness::Server;

pub fn descriptors(server: &Server) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{}/fd", server.process_id()?))?.count())
}

pub fn anonymous_mib(server: &Server) -> Result<u64> {
    status_mib(server, "RssAnon:")
}

/// Checks the most memory that it has ever had resident.
#[track_caller]
pub fn assert_peak_under(server: &Server, limit_mib: u64) {
    let peak_mib = status_mib(server, "VmHWM:").unwrap();
    println!("the broker's memory reached {peak_mib} MiB");
    assert!(peak_mib < limit_mib, "{peak_mib} MiB is not under {limit_mib}");
}

fn status_mib(server: &Server, key: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process_id()?))?;
    let value = status.lines().find_map(|line| line.strip_prefix(key)).context("no such line")?;
    Ok(value.trim_end_matches("kB").trim().parse::<u64>()? >> 10)
}
