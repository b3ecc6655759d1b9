//! One topic in both protocols, and Kafka's groups as an operator sees them.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use kerolox_harness::{Process, RawClient, assert_mentions, eventually, run};
use kerolox_loadgen::grpc::{Channel, receive_request};
use kerolox_loadgen::kafka::Batch;
use kerolox_wire::code::request;
use kerolox_wire::properties;
use kerolox_wire::send::SendRequest;
use serde_json::Value;

use crate::rig::{bootstrap, connected, java, kerolox, started};

#[tokio::test]
async fn each_protocol_reads_what_the_other_wrote_and_nothing_undecided() -> Result<()> {
    let server = started(&[])?;
    let mut rocketmq = RawClient::connect(&server.ports.broker_address())?;
    rocketmq.send(
        "shared",
        0,
        "TAGS\x01first\x02KEYS\x01a b\x02UNIQ_KEY\x01id\x02size\x01big",
        b"plain",
    );
    rocketmq.send("shared", 0, "TRAN_MSG\x01true\x02PGROUP\x01raw", b"half");
    let (mut compressed, properties) =
        (ZlibEncoder::new(Vec::new(), Compression::fast()), b"__SHARDINGKEY\x01k\x02UNIQ_KEY\x012");
    compressed.write_all(b"compressed")?;
    let send = SendRequest {
        producer_group: b"raw",
        topic: "shared",
        sys_flag: 1,
        properties,
        ..SendRequest::default()
    };
    send.write(rocketmq.request(request::SEND_MESSAGE_V2)).finish(&compressed.finish()?);
    (0..3).try_for_each(|_| rocketmq.reply()?.success().map(drop))?;

    let read = run(java("Bridge")?.arg(bootstrap(&server)))?;
    let lines = Vec::from_iter(read.lines());
    assert_eq!(
        lines[..2],
        [
            "0 a b plain {KEYS=a b, TAGS=first, UNIQ_KEY=id, size=big}",
            "1 k compressed {UNIQ_KEY=2}"
        ]
    );
    assert_eq!(
        (lines.len(), lines[2]),
        (52, "53 key0 commit0 {DELAY=null, TAGS=even, colour=red}")
    );

    rocketmq.pull("shared", 0, 0, |pull| pull.expression = Some("odd"));
    let reply = rocketmq.reply()?.success()?;
    let records = reply.records()?;
    assert!(records.iter().map(|it| it.queue_offset).eq((54..103).step_by(2)));
    assert_eq!([reply.number("nextBeginOffset")?, reply.number("maxOffset")?], [104, 104]);
    let (first, last) = (records[0], records[24]);
    assert_eq!(
        (first.topic, first.body, first.born_ms, last.body),
        (&b"shared"[..], &b"commit1"[..], 1_001, &b""[..])
    );
    let expected = [
        ("KEYS", "key1"),
        ("__SHARDINGKEY", "key1"),
        ("colour", "red"),
        ("__KAFKA_HEADERS", "Y29sb3Vy:AQ==,REVMQVk="),
        ("DELAY", ""),
    ];
    for (name, value) in expected {
        assert_eq!(
            properties::get(first.properties, name.as_bytes()).unwrap_or_default(),
            value.as_bytes(),
            "{name}"
        );
    }
    assert_eq!(properties::get(last.properties, b"__KAFKA_NULL"), Some(&b"true"[..]));

    // A handle names one message of a batch, but not one that was aborted.
    let view = |rocketmq: &mut RawClient, handle: u64| {
        rocketmq.call(request::VIEW_MESSAGE_BY_ID, &[("offset", &handle.to_string())], &[])
    };
    assert_eq!(view(&mut rocketmq, first.handle)?.records()?, [first]);
    assert!(view(&mut rocketmq, first.handle - 10)?.success().is_err());

    let (channel, mut leased) =
        (Channel::connect(server.ports.grpc_address().parse()?).await?, Vec::new());
    while leased.len() < 52 {
        leased.extend(channel.receive(&receive_request("grpc", "shared")).await?);
    }
    assert_eq!((leased.len(), &leased[51 - 1].body[..]), (52, &b"commit48"[..]));
    Ok(())
}

/// A window of the disk ends at an offset, which may be inside a batch.
#[test]
fn a_backlog_of_batches_is_pulled_with_no_gap_and_no_repeat() -> Result<()> {
    let (mut server, mut connection) = connected(&[])?;
    for _ in 0..9 {
        connection.produce("t", &Batch::of([&[7; 200][..]; 777]).encode())?;
    }
    server.kill();
    server.start()?;
    let (mut rocketmq, mut offset) = (RawClient::connect(&server.ports.broker_address())?, 0);
    while offset < 9 * 777 {
        rocketmq.pull("t", 0, offset as i64, |pull| pull.max_messages = 31);
        let reply = rocketmq.reply()?.success()?;
        let next = reply.number("nextBeginOffset")?;
        assert!(reply.records()?.iter().map(|it| it.queue_offset).eq(offset..next), "at {offset}");
        offset = next;
    }
    Ok(())
}

#[test]
fn a_groups_members_and_lag_are_shown_and_a_reset_moves_it() -> Result<()> {
    let (server, mut connection) = connected(&[])?;
    connection.produce("t", &Batch::of([&b"one"[..], b"two"]).encode())?;
    let mut command = java("org.apache.kafka.tools.consumer.ConsoleConsumer")?;
    command.args([
        "--bootstrap-server",
        &server.ports.kafka_address(),
        "--topic=t",
        "--group=g",
        "--from-beginning",
    ]);
    let mut consumer =
        Process::spawn(command.arg("--command-property=auto.commit.interval.ms=100"))?;
    let patience = Duration::from_secs(60);
    let group = || {
        anyhow::Ok(
            serde_json::from_str::<Value>(&run(&mut kerolox(&server, "group show g --json"))?)?[0]
                .take(),
        )
    };
    consumer.wait_for_line("two", patience)?;
    eventually("it has committed", || Ok(group()?["lag"] == 0))?;
    let heartbeat =
        r#"{"clientID":"c","consumerDataSet":[{"groupName":"g","subscriptionDataSet":[]}]}"#;
    let refusal = RawClient::connect(&server.ports.broker_address())?
        .call(request::HEART_BEAT, &[], heartbeat.as_bytes())?
        .success();
    assert_mentions(
        &refusal.err().map(|it| it.to_string()).unwrap_or_default(),
        &["has Kafka members"],
    );
    assert_eq!(group()?["members"], 1);
    run(&mut kerolox(&server, "group reset g t --to earliest --yes"))?;
    consumer.wait_for_line("two", patience)?;
    consumer.terminate(patience)?;

    connection.produce("t", &Batch::of([&b"three"[..]; 3]).encode())?;
    eventually("it has left", || Ok(group()?["members"] == 0))?;
    assert_eq!(group()?["lag"], 3);
    let metrics = run(Command::new("curl")
        .args(["--silent", &format!("http://{}/metrics", server.ports.http_address())]))?;
    let lag = metrics
        .lines()
        .find(|line| line.starts_with("rocketmq_consumer_lag_messages") && line.contains("\"g\""));
    assert_mentions(lag.unwrap_or(&metrics), &["\"t\"", "} 3"]);
    Ok(())
}
