//! The daily work, from the command line.

use std::process::Command;

use anyhow::Result;
use kerolox_client::{Client, Filter, Message};
use kerolox_harness::{Server, assert_mentions, eventually, run};
use kerolox_wire::code::request::*;
use kerolox_wire::code::response::NO_PERMISSION;
use serde_json::{Value, json};

use crate::KEROLOX;
use crate::rig::{ROOT, Signer, Tool, guarded, handle_of, secret_of};

fn start(settings: &[&str]) -> Result<(Server, Tool, Signer)> {
    let server = guarded(settings)?;
    let (tool, client) =
        (Tool::new(&server, ROOT), Signer::connect(&server.ports.broker_address(), ROOT)?);
    Ok((server, tool, client))
}

fn commit(client: &mut Signer, group: &str, topic: &str, offset: &str) -> Result<()> {
    let fields =
        [("consumerGroup", group), ("topic", topic), ("queueId", "0"), ("commitOffset", offset)];
    client.call(UPDATE_CONSUMER_OFFSET, &fields, "")?.success().map(drop)
}

fn join(client: &mut Signer, id: &str, group: &str, tags: &str) -> Result<()> {
    let subscriptions = json!([{ "topic": "orders", "subString": tags }]);
    let heartbeat = json!({ "clientID": id, "consumerDataSet": [{ "groupName": group, "subscriptionDataSet": subscriptions }] });
    client.call(HEART_BEAT, &[], &heartbeat.to_string())?.success().map(drop)
}

/// Each step as `event` or `event:group`.
fn story(tool: &Tool, text: &str) -> Result<String> {
    let stories = tool.json(&format!("message find {text}"))?;
    let word = |step: &Value| {
        Vec::from_iter(["event", "group"].iter().filter_map(|key| step[key].as_str())).join(":")
    };
    Ok(Vec::from_iter(stories[0]["steps"].as_array().into_iter().flatten().map(word)).join(" "))
}

#[test]
fn topics_are_managed_and_nothing_is_destroyed_unasked() -> Result<()> {
    let (_server, tool, _) = start(&[])?;
    tool.run("topic create orders --queues 3 --retention 36h --set dedup.window.seconds=60")?;
    assert_mentions(&tool.exits(1, "topic create orders")?, &["already exists"]);
    tool.run("send orders one two")?;
    assert_eq!(
        tool.run("topic list")?,
        "TOPIC   QUEUES  ACCESS      MESSAGES  RETENTION\norders  3       read-write  2         1d12h\n"
    );
    for command in [
        "delete orders",
        "update orders --queues 2",
        "update orders --retention 1s",
        "update orders --set retention.bytes=1",
        "update orders --set dedup.key=KEYS,retention.ms=1000",
        "update orders --set dedup.window.seconds=",
    ] {
        assert_mentions(&tool.exits(6, &format!("topic {command}"))?, &["--yes"]);
    }
    tool.run("topic update orders --access read-only --retention forever")?;
    let shown = &tool.json("topic show orders")?[0];
    assert_eq!(
        [&shown["queues"], &shown["isWritable"], &shown["retentionMs"]],
        [&json!(3), &json!(false), &Value::Null]
    );
    assert_eq!(shown["queueRows"][0]["end"], 2);
    tool.run("topic delete orders --yes")?;
    for command in [
        "topic show orders",
        "topic delete orders --yes",
        "topic update orders",
        "consume orders",
        "group show nobody",
    ] {
        tool.exits(3, command)?;
    }
    tool.exits(2, "topic update orders --retention soon")?;
    tool.exits(5, "topic list -n 127.0.0.1:1")?;
    assert_mentions(
        &run(Command::new(KEROLOX).args(["completions", "bash"]))?,
        &["redrive", "--dry-run"],
    );
    Ok(())
}

#[test]
fn a_topic_of_many_queues_is_listed_and_consumed_whole() -> Result<()> {
    let (_server, tool, _) = start(&[])?;
    tool.run("topic create wide --queues 300")?;
    tool.run("send wide first --queue 0")?;
    tool.run("send wide last --queue 299")?;
    assert_mentions(&tool.run("message list wide")?, &["first", "last"]);
    assert_mentions(&tool.run("consume wide")?, &["first\n", "last\n"]);
    Ok(())
}

#[test]
fn a_long_list_is_whole_and_in_order() -> Result<()> {
    let (_server, tool, mut client) = start(&[])?;
    let names = Vec::from_iter((0..1_100).map(|number| format!("t{number:04}")));
    for name in names.iter().rev() {
        let fields =
            [("topic", &**name), ("readQueueNums", "3"), ("writeQueueNums", "3"), ("perm", "6")];
        client.call(UPDATE_AND_CREATE_TOPIC, &fields, "")?.success()?;
    }
    let listed = tool.json("topic list --limit 5000")?;
    assert!(listed.as_array().into_iter().flatten().map(|row| &row["topic"]).eq(&names));
    assert_mentions(&tool.run("topic list T10 --limit 2")?, &["t1001", "showing 2 of 100"]);
    let id = client.send("t0007", "KEYS\u{1}k", "x")?;
    assert_mentions(&tool.exits(3, "message find k")?, &["name the topic"]);
    assert_eq!([story(&tool, "k --topic t0007")?, story(&tool, &id)?], ["sent"; 2]);
    Ok(())
}

#[test]
fn a_stuck_group_says_why_and_can_be_moved() -> Result<()> {
    let (server, tool, mut client) = start(&[])?;
    (0..5)
        .try_for_each(|n| client.send("orders", &format!("UNIQ_KEY\u{1}id-{n}"), "x").map(drop))?;
    let obstacle = |group: &str| {
        anyhow::Ok(tool.json(&format!("group show {group}"))?[0]["obstacles"][0].clone())
    };
    commit(&mut client, "offline", "orders", "2")?;
    assert_eq!(obstacle("offline")?["kind"], "noMembers");

    let mut other = Signer::connect(&server.ports.broker_address(), ROOT)?;
    join(&mut client, "one", "mixed", "a")?;
    join(&mut other, "two", "mixed", "b")?;
    assert_eq!(obstacle("mixed")?["kind"], "conflictingSubscriptions");

    join(&mut client, "one", "ordered", "*")?;
    let lock = r#"{"consumerGroup":"ordered","clientId":"one","mqSet":[{"topic":"orders","brokerName":"broker-a","queueId":0}]}"#;
    client.call(LOCK_BATCH_MQ, &[], lock)?.success()?;
    commit(&mut client, "ordered", "orders", "1")?;
    client.ask(|it| it.pull("orders", 0, 1, |pull| pull.group = "ordered"))?.success()?;
    let broadcaster = r#"{"clientID":"two","consumerDataSet":[{"groupName":"radio","messageModel":"BROADCASTING","subscriptionDataSet":[{"topic":"orders"}]}]}"#;
    other.call(HEART_BEAT, &[], broadcaster)?.success()?;
    let listed = tool.json("group list")?;
    assert_eq!(
        [0, 1, 2, 3].map(|row| &listed[row]["group"]),
        ["mixed", "ordered", "offline", "radio"]
    );
    assert_eq!([0, 1, 2, 3].map(|row| &listed[row]["lag"]), [5, 4, 3, 0]);
    assert_eq!(tool.json("group list --limit 1001")?[0]["group"], "mixed");

    assert_eq!(
        tool.json("group reset offline orders --to earliest --dry-run")?[0],
        json!({ "broker": "broker-a", "queue": 0, "from": 2, "to": 0 })
    );
    assert_mentions(
        &tool.exits(6, "group reset offline orders --to latest")?,
        &["skip 3 messages"],
    );
    for (target, lag) in [("1h", 5), ("latest", 0), ("2001-01-01T00:00Z", 5), ("2999-01-01", 0)] {
        tool.run(&format!("group reset offline orders --to {target} --yes"))?;
        assert_eq!(tool.json("group show offline")?[0]["lag"], lag, "{target}");
    }
    tool.run("group update offline --consume false")?;
    assert_eq!(obstacle("offline")?["kind"], "disabled");
    tool.run("group delete offline --yes")?;
    tool.exits(3, "group show offline")?;

    eventually("the ordered group has been still for long enough", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        Ok(obstacle("ordered")?["kind"] == "blockedInOrder")
    })?;
    assert_mentions(&tool.run("group show ordered")?, &["one is still on message id-1"]);
    assert!(tool.json("group show ordered")?[0]["lagMs"].as_u64() >= Some(10_000));
    Ok(())
}

#[test]
fn dead_letters_go_back_to_their_group_alone_and_once() -> Result<()> {
    let (mut server, tool, mut client) = start(&["messageDelayLevel=0s"])?;
    let pull_retries = |client: &mut Signer, offset| {
        client.ask(|it| it.pull("%RETRY%billing", 0, offset, |pull| pull.wait_ms = 20_000))
    };
    let fail = |client: &mut Signer, handle: &str| {
        let fields = [
            ("group", "billing"),
            ("offset", handle),
            ("delayLevel", "0"),
            ("maxReconsumeTimes", "1"),
        ];
        client.call(CONSUMER_SEND_MSG_BACK, &fields, "")?.success()
    };
    for n in 0..3 {
        let id = client.send(
            "orders",
            &format!("UNIQ_KEY\u{1}id-{n}\u{2}KEYS\u{1}order-{n}"),
            "\x1b[2J\u{9b}",
        )?;
        fail(&mut client, &handle_of(&id))?;
        let handle = pull_retries(&mut client, n)?.records()?[0].handle;
        fail(&mut client, &handle.to_string())?;
    }
    commit(&mut client, "billing", "orders", "3")?;
    commit(&mut client, "shipping", "orders", "1")?;
    assert_eq!(
        story(&tool, "order-1")?,
        "sent retried:billing deadLettered:billing waiting:shipping"
    );
    assert_eq!(tool.run("dlq list")?, "GROUP    DEAD\nbilling  3\n");
    assert_mentions(&tool.exits(2, "dlq list --limit 1")?, &["<GROUP>"]);
    for command in
        ["dlq list billing", "dlq list billing --json", "message list orders", "message find id-0"]
    {
        let printed = tool.run(command)?;
        assert!(printed.contains("[2J") && !printed.contains(['\x1b', '\u{9b}']), "{printed}");
    }
    tool.run("group reset billing %DLQ%billing --to earliest --yes")?;
    tool.exits(6, "dlq redrive billing")?;
    assert_eq!(tool.json("dlq redrive billing --limit 1 --yes")?["redriven"], 1);
    server.kill();
    server.start()?;
    assert_eq!(
        [(); 2].map(|()| tool.json("dlq redrive billing --yes").unwrap()["redriven"].clone()),
        [2, 0]
    );
    assert_eq!(tool.json("topic show orders")?[0]["messages"], 3);
    assert_eq!(
        story(&tool, "id-0")?,
        "sent retried:billing deadLettered:billing redriven:billing waiting:billing delivered:shipping"
    );

    commit(
        &mut Signer::connect(&server.ports.broker_address(), ROOT)?,
        "billing",
        "%RETRY%billing",
        "3",
    )?;
    assert_eq!(tool.json("group show billing")?[0]["lag"], 3);
    tokio::runtime::Runtime::new()?.block_on(async {
        let client =
            Client::new(&server.ports.name_server_address()).credentials(ROOT, &secret_of(ROOT));
        let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
        let consumer = client
            .consumer("billing")
            .subscribe("orders", Filter::tags("*"))
            .concurrency(1)
            .pop(std::time::Duration::from_secs(30));
        let _consumer = consumer
            .handle(move |it| std::future::ready(sender.send(it).map_err(Into::into)))
            .await?;
        for id in ["id-0", "id-1", "id-2"] {
            let delivery =
                tokio::time::timeout(std::time::Duration::from_secs(60), received.recv())
                    .await?
                    .unwrap();
            assert_eq!(
                (delivery.id(), &*delivery.topic(), delivery.retries()),
                (Some(id), "orders", 0)
            );
        }
        client
            .producer()
            .build()
            .send(Message::new("orders", "lamp ".repeat(10_000)).id("squeezed"))
            .await?;
        anyhow::Ok(())
    })?;
    let message = &tool.json("message find squeezed")?[0]["message"];
    assert!(
        message["body"].as_str().is_some_and(|it| it.starts_with("lamp lamp"))
            && message["isBodyCut"] == true
    );
    Ok(())
}

#[test]
fn timers_are_cancelled_and_transactions_resolved_once() -> Result<()> {
    let (_server, tool, mut client) = start(&[])?;
    let half = "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}shop";
    let [soon, late, kept, dropped] =
        ["TIMER_DELAY_MS\u{1}1", "TIMER_DELAY_SEC\u{1}600", half, half]
            .map(|properties| client.send("orders", properties, "x").unwrap());
    eventually("the first is delivered", || Ok(story(&tool, &soon)? == "sent delayed released"))?;
    assert_eq!(tool.json("message timers")?[0]["offsetId"], *late);
    assert_eq!(tool.json("message transactions --topic orders")?[1]["offsetId"], *dropped);
    assert_eq!(tool.json("message transactions --topic other")?, json!([]));
    assert_eq!(story(&tool, &kept)?, "sent undecided");
    tool.exits(3, &format!("message cancel {kept} --yes"))?;
    let endings = [
        (format!("cancel {late}"), &late, "sent delayed cancelled"),
        (format!("resolve {kept} commit"), &kept, "sent committed"),
        (format!("resolve {dropped} rollback"), &dropped, "sent rolledBack"),
    ];
    for (command, id, told) in endings {
        tool.exits(6, &format!("message {command}"))?;
        tool.run(&format!("message {command} --yes"))?;
        assert_eq!(story(&tool, id)?, told);
        assert_mentions(&tool.exits(1, &format!("message {command} --yes"))?, &["already"]);
    }
    assert_eq!(
        [tool.json("message timers")?, tool.json("message transactions")?],
        [json!([]), json!([])]
    );
    assert_eq!(tool.json("topic show orders")?[0]["messages"], 2);
    Ok(())
}

#[test]
fn a_remote_setting_lasts_but_never_overrules_a_longer_age_in_a_changed_file() -> Result<()> {
    let (mut server, tool, mut client) = start(&[])?;
    client.send("orders", "", "old")?;
    for setting in [
        "storePathRootDir=/tmp",
        "initAuthenticationUser={}",
        "brokerPermission=4 flushDiskType=ASYNC_FLUSH",
    ] {
        assert_mentions(
            &tool.exits(4, &format!("cluster config {setting}"))?,
            &["fileReservedTime"],
        );
    }
    assert!(!tool.run("cluster config")?.contains('/'));
    tool.run("send orders x")?;
    tool.run("cluster config brokerPermission=2")?;
    assert_eq!(client.ask(|it| it.pull("orders", 0, 0, |_| {}))?.head.code, NO_PERMISSION);
    tool.run("cluster config brokerPermission=4")?;
    assert_mentions(&tool.exits(1, "send orders x")?, &["no broker has a usable queue"]);
    tool.run("cluster config brokerPermission=6 autoCreateTopicEnable=false")?;
    assert!(tool.run("send new x").is_err() && client.send("new", "", "x").is_err());

    tool.exits(6, "cluster config fileReservedTime=1s")?;
    tool.run("cluster config fileReservedTime=1s --yes")?;
    eventually("the messages expire", || Ok(tool.json("topic list")?[0]["messages"] == 0))?;
    let steps = [
        ("72", None, 1),
        ("2", None, 7_200),
        ("2", Some("2"), 7_200),
        ("1", None, 7_200),
        ("1", Some("default"), 3_600),
    ];
    for (configured, remote, in_force_seconds) in steps {
        server.kill();
        server.settings.push(format!("fileReservedTime={configured}"));
        server.start()?;
        remote
            .map(|it| tool.run(&format!("cluster config fileReservedTime={it} --yes")))
            .transpose()?;
        assert_eq!(tool.json("topic list")?[0]["retentionMs"], in_force_seconds * 1_000);
    }
    assert_mentions(&server.log(), &["autoCreateTopicEnable=false was set remotely"]);
    Ok(())
}

#[test]
fn status_names_a_problem_and_the_log_can_be_json() -> Result<()> {
    let (server, tool, _) = start(&[
        "brokerRole=SYNC_MASTER",
        "clusterSecret=known to no slave",
        "tuning=none",
        "--log-format=json",
    ])?;
    assert_mentions(
        &tool.exits(7, "cluster status")?,
        &["sync master", "too few replicas", "Start the missing"],
    );
    let lines: Vec<Value> =
        server.log().lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert!(
        lines.iter().any(|line| line["level"] == "WARN"
            && line["message"] == "ignoring tuning: unknown to Kerolox")
    );
    Ok(())
}
