//! A broker, and the commands that run each client.

use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
pub use kerolox_harness::kerolox;
use kerolox_harness::{
    JVM, Server, classpath, compile_java, go_program, repository, scratch, tethered,
};
use kerolox_loadgen::kafka::Connection;

pub const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
const JAVA_RELEASE: &str = "4.4.0";

pub fn started(settings: &[&str]) -> Result<Server> {
    Server::started(&[KEROLOX], &[&["cores=2"], settings].concat())
}

/// With a topic `t` of one partition.
pub fn connected(settings: &[&str]) -> Result<(Server, Connection)> {
    let server = started(settings)?;
    let mut connection = Connection::open(&server.ports.kafka_address())?;
    assert_eq!(connection.create_topic("t", 1, &[])?, 0);
    Ok((server, connection))
}

pub fn bootstrap(server: &Server) -> String {
    format!("bootstrap.servers={}", server.ports.kafka_address())
}

pub fn java(class: &str) -> Result<Command> {
    static CLASSES: LazyLock<Result<String>> = LazyLock::new(|| {
        let jars = classpath("tests/kafka/java", JAVA_RELEASE)?;
        compile_java(&["tests/kafka/java/programs"], &jars, &scratch()?.join("kafka-programs"))
    });
    let mut command = tethered(JVM[0]);
    command.args(&JVM[1..]).arg("--enable-native-access=ALL-UNNAMED");
    command.args(["-cp", CLASSES.as_ref().map_err(|error| anyhow!("{error:#}"))?, class]);
    Ok(command)
}

pub fn python(script: &str) -> Command {
    let mut command = tethered(repository().join("target/python/bin/python"));
    command.arg(repository().join("tests/kafka/python").join(script));
    command
}

pub fn go() -> Result<Command> {
    go_program("tests/kafka/go")
}
