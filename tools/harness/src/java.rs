//! Fetches Java packages, and compiles the programs that use them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::{repository, run, scratch};

/// Fetches what the `pom.xml` in `directory` (relative to the repository) names for one
/// release, and returns its class path.
pub fn classpath(directory: &str, version: &str) -> Result<String> {
    // Two Mavens that fill one empty cache can corrupt it.
    static MAVEN: Mutex<()> = Mutex::new(());
    let _alone = MAVEN.lock().unwrap_or_else(PoisonError::into_inner);
    // Maven takes seconds to say the same again.
    let wanted = (std::fs::read(repository().join(directory).join("pom.xml"))?, version);
    let known = scratch()?.join(format!(
        "{:x}.classpath",
        BuildHasherDefault::<DefaultHasher>::new().hash_one(wanted)
    ));
    let is_there = |jars: &String| jars.split(':').all(|jar| Path::new(jar).exists());
    if let Some(jars) = std::fs::read_to_string(&known).ok().filter(is_there) {
        return Ok(jars);
    }
    let listing = tempfile::NamedTempFile::new_in(scratch()?)?;
    run(Command::new("mvn")
        .args(["--quiet", "--batch-mode", "dependency:build-classpath"])
        .arg(format!("-Dpeer.version={version}"))
        .arg(format!("-Dmdep.outputFile={}", listing.path().display()))
        .current_dir(repository().join(directory)))?;
    listing.persist(&known)?;
    Ok(std::fs::read_to_string(known)?)
}

/// Compiles every file in `directories` (relative to the repository) into `classes`, with warnings
/// as errors. Returns the class path that runs them.
pub fn compile_java(directories: &[&str], jars: &str, classes: &Path) -> Result<String> {
    let mut javac = Command::new("javac");
    // The plain pull consumer is deprecated, but applications still use it. Some of the jars'
    // manifests name other jars that are not there, hence `-path`.
    javac.args(["-Xlint:all,-deprecation,-path", "-Werror", "-proc:none", "--release=25"]);
    javac.args(["-J-XX:TieredStopAtLevel=1", "-cp", jars, "-d"]).arg(classes);
    for directory in directories {
        for source in repository().join(directory).read_dir()? {
            javac.arg(source?.path());
        }
    }
    run(&mut javac)?;
    Ok(format!("{}:{jars}", classes.display()))
}
