//! Builds the programs that users run.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::{repository, run};

pub fn build_kerolox(profile: &str) -> Result<PathBuf> {
    build(&["--profile", profile, "--package=kerolox", "--bin=kerolox"])?
        .pop()
        .context("cargo built no executable")
}

/// The very binary that the tests run, so after them there is nothing to build.
pub fn build_tested_kerolox() -> Result<PathBuf> {
    let programs = build(&["--workspace", "--bin=kerolox", "--test=binary"])?;
    programs.into_iter().find(|path| path.ends_with("kerolox")).context("cargo built no kerolox")
}

pub fn build_examples() -> Result<Vec<PathBuf>> {
    // Beside a test, so that libraries have the features with which the tests built them.
    let mut programs = build(&["--workspace", "--examples", "--test=binary"])?;
    programs.retain(|path| path.parent().is_some_and(|directory| directory.ends_with("examples")));
    Ok(programs)
}

fn build(arguments: &[&str]) -> Result<Vec<PathBuf>> {
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let mut cargo = Command::new(cargo);
    // Cargo gives these to a test. Some build scripts watch them, so with them everything would be built again.
    for (name, _) in std::env::vars_os() {
        let is_of_our_package = |prefix: &&str| name.to_string_lossy().starts_with(prefix);
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(is_of_our_package) {
            cargo.env_remove(name);
        }
    }
    let messages = run(cargo
        .arg("build")
        .args(arguments)
        .arg("--message-format=json-render-diagnostics")
        .current_dir(repository())
        .stderr(Stdio::inherit()))?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    Ok(messages.lines().filter_map(executable).collect())
}
