//! Each client's own program checks what it gets.

use anyhow::Result;
use kerolox_harness::{Server, assert_mentions, run};
use kerolox_loadgen::kafka::Batch;

use crate::rig::{bootstrap, connected, go, java, kerolox, python, started};

/// A request that could not be read or answered would have been logged.
fn check_log(server: &Server) {
    assert!(!server.log().contains("closing a connection"), "{}", server.log());
}

#[test]
fn the_java_client_works() -> Result<()> {
    let server = started(&[])?;
    run(java("Tour")?.arg(bootstrap(&server)))?;
    check_log(&server);
    // One was rejected, and one was released until it had had all its deliveries.
    let dead = run(&mut kerolox(&server, "dlq list shared-verdicts --json"))?;
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&dead)?.len(), 2, "{dead}");
    Ok(())
}

#[test]
fn librdkafka_works() -> Result<()> {
    let server = started(&[])?;
    run(python("confluent.py").arg(bootstrap(&server))).map(|_| check_log(&server))
}

#[test]
fn kafka_python_works() -> Result<()> {
    let server = started(&[])?;
    run(python("pure.py").arg(bootstrap(&server).replacen('.', "_", 1))).map(|_| check_log(&server))
}

#[test]
fn franz_go_works() -> Result<()> {
    let server = started(&[])?;
    run(go()?.arg(server.ports.kafka_address())).map(|_| check_log(&server))
}

#[test]
fn kafkas_own_tools_work() -> Result<()> {
    let (server, mut connection) = connected(&[])?;
    connection.produce("t", &Batch::of([&b"m"[..]; 7]).encode())?;
    let tool = |class: &str, arguments: &str| {
        let mut command = java(&format!("org.apache.kafka.tools.{class}"))?;
        let said = run(command
            .args(["--bootstrap-server", &server.ports.kafka_address()])
            .args(arguments.split(' ')))?;
        anyhow::Ok(Vec::from_iter(said.split_whitespace()).join(" "))
    };
    tool("TopicCommand", "--create --topic a.b --partitions 3 --config cleanup.policy=compact")?;
    tool("ConfigCommand", "--alter --topic a.b --add-config retention.ms=5000")?;
    // RocketMQ's way of changing a topic must not cost it its compaction.
    run(&mut kerolox(&server, "topic update a.b --queues 4"))?;
    let expected = [
        "PartitionCount: 4",
        "cleanup.policy=compact",
        "retention.ms=5000",
        "Partition: 3 Leader: 0",
    ];
    assert_mentions(&tool("TopicCommand", "--describe --topic a.b")?, &expected);
    assert_mentions(&tool("ConfigCommand", "--describe --topic a.b")?, &["retention.ms=5000"]);
    let groups = "consumer.group.ConsumerGroupCommand";
    tool(groups, "--reset-offsets --group g --topic t --to-offset 2 --execute")?;
    assert_mentions(&tool(groups, "--describe --all-groups")?, &["g t 0 2 7 5"]);
    check_log(&server);
    Ok(())
}
