//! Reads the small files that people write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// In UTF-8, unless a byte-order mark says otherwise.
pub fn read_text(path: &Path, most_mebibytes: u64) -> Result<String> {
    let (mut bytes, most_bytes) = (Vec::new(), most_mebibytes << 20);
    let read = File::open(path).and_then(|file| file.take(most_bytes + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(length as u64 <= most_bytes, "{} is over {most_mebibytes} MiB", path.display());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
