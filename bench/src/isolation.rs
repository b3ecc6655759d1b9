//! Moves the benchmark into a network namespace that has only loopback. Apache's replication port
//! listens on every interface whatever its settings say, and must not be open to the network.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use kerolox_harness::run;

use crate::toolkit::Toolkit;

/// Carries the toolkit into the namespace, and says that we are there.
const HANDOVER: &str = "KEROLOX_BENCH_TOOLKIT";

/// Starts this program again in a new namespace. Returns only if it cannot.
pub fn enter(toolkit: &Toolkit) -> Result<Infallible> {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.arg("--map-root-user");
    }
    unshare.arg("--net").arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    let error = unshare.env(HANDOVER, serde_json::to_string(toolkit)?).exec();
    Err(error).context("cannot run unshare, which is part of util-linux")
}

/// The toolkit that was given to [`enter`], if that is how this process started.
pub fn entered() -> Result<Option<Toolkit>> {
    let Ok(toolkit) = std::env::var(HANDOVER) else { return Ok(None) };
    run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    Ok(Some(serde_json::from_str(&toolkit)?))
}
