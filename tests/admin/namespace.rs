//! Private mounts, processes and a private loopback, so that a test may use the usual paths and ports.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kerolox_harness::{assert_mentions, run, temporary_directory};
use rustix::process::geteuid;

/// Set in a test that has been run again inside.
const INSIDE: &str = "KEROLOX_TEST_INSIDE";
/// An ordinary user's path may lack the directories that have `ip`. Names are asked of loopback alone.
const PRELUDE: &str = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up
    replace() { echo \"$2\" >\"${1##*/}\"; mount -n --bind \"${1##*/}\" \"$1\"; }
    replace /etc/resolv.conf 'nameserver 127.0.0.1'";

#[derive(PartialEq)]
pub enum Root {
    /// An ordinary user is root in a user namespace.
    Mapped,
    /// For a test that has users of its own. An ordinary user goes through `sudo`.
    Real,
}

/// Runs `setup` in `directory`, and then the program that the caller adds. `replace FILE TEXT` in it
/// hides a file behind one with that text.
pub fn command(root: Root, directory: &Path, setup: &str) -> Command {
    let start: &[&str] = match root {
        _ if geteuid().is_root() => &["unshare"],
        Root::Mapped => &["unshare", "--user", "--map-root-user"],
        Root::Real => &["sudo", "--non-interactive", "unshare"],
    };
    let mut command = Command::new(start[0]);
    command
        .args(&start[1..])
        .args(["--mount", "--propagation=private", "--net", "--pid", "--kill-child"])
        .args(["--mount-proc", "sh", "-ec", &format!("{PRELUDE}\n{setup}\nexec \"$@\""), "sh"])
        .current_dir(directory)
        .env_remove("NAMESRV_ADDR");
    command
}

/// Runs the calling test again inside, in a directory of its own.
pub fn inside(root: Root, setup: &str, test: impl FnOnce() -> Result<()>) -> Result<()> {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let name = std::thread::current().name().context("this is not a test's thread")?.to_owned();
    let directory = temporary_directory()?;
    let mut again = command(root, directory.path(), &format!("{setup}\nexport {INSIDE}=1"));
    again.arg(std::env::current_exe()?).args(["--exact", &name]);
    run(&mut again).map(|printed| assert_mentions(&printed, &["1 passed"]))
}
