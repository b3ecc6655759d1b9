//! What is in `packaging/`, put to use.

mod container;
mod debian;
mod profile;

use std::time::Duration;

use anyhow::{Context, Result};
use kerolox_harness::repository;

const PATIENCE: Duration = Duration::from_secs(60);
const READY: &str = "Kerolox is ready";

fn read(name: &str) -> Result<String> {
    Ok(std::fs::read_to_string(repository().join("packaging").join(name))?)
}

/// The rest of the first line that starts with `start`.
fn line_after<'a>(text: &'a str, start: &str) -> Result<&'a str> {
    let found = text.lines().find_map(|line| line.strip_prefix(start));
    found.with_context(|| format!("no line starts with {start:?}"))
}
