//! Fetches Java packages.

use std::process::Command;

use anyhow::Result;

use crate::{repository, run, scratch};

/// Fetches what the `pom.xml` in `directory` (relative to the repository) names for one RocketMQ
/// release, and returns its class path.
pub fn classpath(directory: &str, rocketmq_version: &str) -> Result<String> {
    let listing = tempfile::NamedTempFile::new_in(scratch()?)?;
    run(Command::new("mvn")
        .args(["--quiet", "--batch-mode", "dependency:build-classpath"])
        .arg(format!("-Drocketmq.version={rocketmq_version}"))
        .arg(format!("-Dmdep.outputFile={}", listing.path().display()))
        .current_dir(repository().join(directory)))?;
    Ok(std::fs::read_to_string(listing.path())?)
}
