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

/// Runs each on a thread, and fails if any does.
pub fn side_by_side<T: Send>(
    all: impl IntoIterator<Item = T>,
    run: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(all.into_iter().map(|one| scope.spawn(|| run(one))));
        let failures = threads
            .into_iter()
            .filter_map(|thread| thread.join().expect("a check has failed").err());
        let failures = Vec::from_iter(failures.map(|error| format!("{error:#}")));
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    })
}
