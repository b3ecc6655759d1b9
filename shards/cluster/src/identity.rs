//! What makes a store the node that the others know: its id, and what it has promised as a voter.
//!
//! A copy of a store has neither, since it may lack what the original went on to acknowledge. It is told by a
//! file that holds its own time of birth, which no copy keeps.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use kerolox_controller::replace_file;
use kerolox_runtime::disk::{Disk, RealDisk};
use kerolox_store::ReplicaId;

/// Without it, the node is a new one.
pub const ID_FILE: &str = "node-id";
pub const VOTER_FILE: &str = "controller";
const BIRTH_FILE: &str = "birth";

/// Before either file is read.
pub fn forget_if_copied(store: &Path) -> io::Result<()> {
    let path = store.join(BIRTH_FILE);
    let is_original = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        noted => noted? == birth_of(&path)?.as_bytes(),
    };
    if is_original {
        // A full disk must not keep it from starting.
        let _ = renew_birth(store);
        return Ok(());
    }
    let files = [ID_FILE, VOTER_FILE].map(|name| store.join(name));
    if files.iter().any(|file| file.exists()) {
        tracing::warn!(
            "this store has been copied or restored, so it joins as a new node, and keeps its messages"
        );
    }
    files.iter().try_for_each(|file| RealDisk.remove(file))?;
    RealDisk.sync_directory(store)?;
    renew_birth(store)
}

/// Each run has its own, since a backup that is copied over the store keeps the time of the file that it overwrites.
pub fn renew_birth(store: &Path) -> io::Result<()> {
    let draft = store.join(BIRTH_FILE).with_extension("new");
    RealDisk.remove(&draft)?;
    let mut file = File::create(&draft)?;
    file.write_all(birth_of(&draft)?.as_bytes())?;
    file.sync_all()?;
    fs::rename(&draft, store.join(BIRTH_FILE))?;
    RealDisk.sync_directory(store)
}

/// A file system that keeps none gives every file the same.
fn birth_of(path: &Path) -> io::Result<String> {
    let since = fs::metadata(path)?
        .created()
        .ok()
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(format!("{}\n", since.unwrap_or_default().as_nanos()))
}

pub fn node_id(store: &Path) -> io::Result<ReplicaId> {
    let path = store.join(ID_FILE);
    match fs::read(&path).map(|text| String::from_utf8_lossy(&text).trim().parse()) {
        Ok(Ok(id)) => return Ok(id),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        // A new node only has to catch up before it is counted on.
        _ => {}
    }
    let id = fastrand::u64(..);
    replace_file(&path, format!("{id}\n").as_bytes()).map(|()| id)
}

#[test]
fn a_backup_that_is_copied_over_the_store_is_a_new_node() -> io::Result<()> {
    let directory = tempfile::tempdir()?;
    let (store, birth) = (directory.path(), directory.path().join(BIRTH_FILE));
    let start = || forget_if_copied(store).and_then(|()| node_id(store));
    let (first, backup) = (start()?, fs::read(&birth)?);
    // Files' times go in steps.
    std::thread::sleep(std::time::Duration::from_millis(20));
    assert_eq!(start()?, first);
    fs::write(&birth, backup)?;
    assert_ne!(start()?, first);
    Ok(())
}
