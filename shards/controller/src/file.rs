//! Small files that must outlast a power loss.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// After a crash the file has all of the bytes, or is as it was. It blocks.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(&draft, path)?;
    File::open(path.with_file_name("."))?.sync_all()
}
