//! `kerolox doctor`.

use std::path::Path;

use anyhow::{Result, bail};

pub fn run(_: Option<&Path>, _: &[String]) -> Result<()> {
    bail!("not built yet")
}
