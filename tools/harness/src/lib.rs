//! Starts real processes for the tests, the benchmarks and the regression gate.
//!
//! Everything listens on loopback or in a private [`Network`], and is killed and deleted when its
//! owner is dropped.

mod apache;
mod cargo;
mod certificates;
mod disk;
mod expectations;
mod go;
mod java;
mod network;
mod ports;
mod process;
mod raw;
mod sandbox;
mod server;
mod trio;

use std::path::{Path, PathBuf};

pub use apache::ApacheHome;
pub use cargo::{build_examples, build_kerolox, build_tested_kerolox};
pub use certificates::{Authority, Identity};
pub use disk::{FaultyDisk, Lasting, Operation, SmallDisk, Stall};
pub use expectations::{assert_mentions, complaint, complaint_with, eventually, side_by_side};
pub use go::go_program;
pub use java::{JVM, classpath, compile_java};
pub use network::{Cut, Host, Network, as_root};
pub use ports::Ports;
pub use process::{Process, run, tethered};
pub use raw::{RawClient, Reply};
pub use rustix::process::Signal;
pub use sandbox::{filtered, refusing};
pub use server::{Server, kerolox};
pub use trio::Trio;

/// The root of the repository.
pub fn repository() -> &'static Path {
    let harness = Path::new(env!("CARGO_MANIFEST_DIR"));
    harness.ancestors().nth(2).expect("the harness is in tools/")
}

/// Where fetched packages, compiled drivers and temporary stores go.
///
/// It is beside the build rather than in `/tmp`, which is often a tmpfs and has no direct I/O.
pub fn scratch() -> std::io::Result<PathBuf> {
    let path = repository().join("target/scratch");
    std::fs::create_dir_all(&path)?;
    Ok(path)
}

/// A new directory that is deleted on drop.
pub fn temporary_directory() -> std::io::Result<tempfile::TempDir> {
    tempfile::tempdir_in(scratch()?)
}
