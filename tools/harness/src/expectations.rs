//! What tests expect of a process, now or in a while.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::Process;

/// What a command that must exit with 1 says.
pub fn complaint(command: &mut Command) -> Result<String> {
    complaint_with(1, command)
}

pub fn complaint_with(code: i32, command: &mut Command) -> Result<String> {
    let errors = tempfile::NamedTempFile::new()?;
    let mut process = Process::spawn(command.stderr(errors.reopen()?))?;
    let status = process.wait(Duration::from_secs(60))?;
    let said = std::fs::read_to_string(errors.path())?;
    ensure!(status.code() == Some(code), "{status}: {said}");
    Ok(said)
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds()? {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
