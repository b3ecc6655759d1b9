//! A broker, and the commands that run each client.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
pub use kerolox_harness::kerolox;
use kerolox_harness::{
    JVM, Server, classpath, compile_java, go_program, repository, scratch, tethered,
};

pub const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
/// Longer than a driver's own, so that the driver says what it was waiting for.
pub const PATIENCE: Duration = Duration::from_secs(120);
const JAVA_RELEASE: &str = "5.39.0";

pub fn started(settings: &[&str]) -> Result<Server> {
    Server::started(&[KEROLOX], &[&["cores=2"], settings].concat())
}

/// It has no credentials, so each client logs in as `guest`.
pub fn url(server: &Server) -> String {
    format!("amqp://{}/%2F", server.ports.amqp_address())
}

pub fn java(class: &str) -> Result<Command> {
    static CLASSES: LazyLock<Result<String>> = LazyLock::new(|| {
        let jars = classpath("tests/amqp/java", JAVA_RELEASE)?;
        compile_java(&["tests/amqp/java/programs"], &jars, &scratch()?.join("amqp-programs"))
    });
    let mut command = tethered(JVM[0]);
    command.args(&JVM[1..]);
    command.args(["-cp", CLASSES.as_ref().map_err(|error| anyhow!("{error:#}"))?, class]);
    Ok(command)
}

pub fn python(script: &str) -> Command {
    let mut command = tethered(repository().join("target/python/bin/python"));
    command.arg("-B").arg(repository().join("tests/amqp/python").join(script));
    command
}

/// A function of `steps.py` and its arguments, split at spaces.
pub fn step(server: &Server, arguments: &str) -> Command {
    let mut command = python("steps.py");
    command.arg(url(server)).args(arguments.split(' '));
    command
}

pub fn go() -> Result<Command> {
    go_program("tests/amqp/go")
}
