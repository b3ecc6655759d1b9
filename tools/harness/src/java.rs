//! Fetches Java packages, and compiles the programs that use them.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{repository, run};

/// The start of a test's Java command. A run is too short to repay the optimising compiler or a parallel collector.
pub const JVM: [&str; 4] = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m"];

/// Fetches what the `pom.xml` in `directory` (relative to the repository) names for one
/// release, and returns its class path.
pub fn classpath(directory: &str, version: &str) -> Result<String> {
    run(Command::new(repository().join("tools/harness/classpath.sh")).args([directory, version]))
}

/// Compiles every file in `directories` (relative to the repository) into `classes`, with warnings
/// as errors. Returns the class path that runs them.
pub fn compile_java(directories: &[&str], jars: &str, classes: &Path) -> Result<String> {
    let mut javac = Command::new("javac");
    // The plain pull consumer is deprecated, but applications still use it. Some of the jars'
    // manifests name other jars that are not there, hence `-path`.
    javac.args(["-Xlint:all,-deprecation,-path", "-Werror", "-proc:none", "--release=25"]);
    javac.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-cp", jars, "-d"]).arg(classes);
    for directory in directories {
        for source in repository().join(directory).read_dir()? {
            javac.arg(source?.path());
        }
    }
    run(&mut javac)?;
    Ok(format!("{}:{jars}", classes.display()))
}
