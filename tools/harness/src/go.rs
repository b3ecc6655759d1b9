//! Builds the Go programs that tests drive.

use std::process::Command;

use anyhow::Result;

use crate::{repository, run, scratch, tethered};

/// Builds the module in `directory` (relative to the repository), and returns the command that runs it.
pub fn go_program(directory: &str) -> Result<Command> {
    let program = scratch()?.join(directory.replace('/', "-"));
    let mut go = Command::new("go");
    run(go.args(["build", "-o"]).arg(&program).current_dir(repository().join(directory)))?;
    Ok(tethered(program))
}
