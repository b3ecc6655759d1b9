//! A mount that cannot outlive its test.
//!
//! It is in a private namespace whose only process is a shell that waits for its input to close,
//! which happens however we end. Everyone else reaches it through that shell's `/proc/PID/root`.

use std::fs::{self, File};
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::geteuid;

use crate::{Process, temporary_directory};

pub(super) struct Mount {
    // First, so that the mount is gone before its directory is deleted.
    shell: Process,
    path: PathBuf,
    directory: tempfile::TempDir,
}

impl Mount {
    /// `script` runs in a new directory, and mounts something on the `mounted` in it.
    pub fn new(script: &str) -> Result<Self> {
        let directory = temporary_directory()?;
        let (mounted, errors) = (directory.path().join("mounted"), directory.path().join("errors"));
        fs::create_dir(&mounted)?;
        let mut command = Command::new("unshare");
        if !geteuid().is_root() {
            command.args(["--user", "--map-root-user"]);
        }
        command
            .args(["--mount", "--propagation=private", "sh", "-ec"])
            .arg(format!("{script}; echo ready; read -r _"))
            .current_dir(directory.path())
            .stdin(Stdio::piped())
            .stderr(File::create(&errors)?);
        let shell = Process::spawn(&mut command)?;
        shell.wait_for_line("ready", Duration::from_secs(60)).with_context(|| {
            let errors = fs::read_to_string(&errors).unwrap_or_default();
            format!("cannot mount, which takes root or user namespaces: {script}: {errors}")
        })?;
        // An absolute link on the way would lead back to our own namespace.
        let path = format!("/proc/{}/root{}", shell.id(), mounted.canonicalize()?.display()).into();
        Ok(Self { shell, path, directory })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the script ran.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// A copy of a descriptor that the script opened.
    pub fn descriptor(&self, number: RawFd) -> Result<OwnedFd> {
        self.shell.descriptor(number)
    }
}
