//! Bad input gets a clear error, and costs at most its own connection.

use anyhow::Result;
use kerolox_harness::{RawClient, Reply};
use kerolox_wire::code::{request, response};
use kerolox_wire::{Encoding, batch};

use crate::{assert_mentions, broker, connect, read_queue};

#[test]
fn a_bad_frame_closes_only_its_own_connection() -> Result<()> {
    let server = broker(&[])?;
    let mut bystander = connect(&server)?;
    let frames: [&[u8]; 6] = [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01\x00\x01",
        b"\xff\xff\xff\xff",
        b"\0\0\0\0",
        b"\0\0\0\x06\0\0\0\x02{]",
        b"\0\0\0\x06\x01\0\0\x02\0\x0a",
    ];
    for address in [server.ports.broker_address(), server.ports.name_server_address()] {
        for frame in frames {
            let mut client = RawClient::connect(&address)?;
            client.output.extend(frame);
            assert!(client.next_frame()?.is_none());
            bystander.send("t", 0, "", frame);
            bystander.reply()?.success()?;
        }
        let unknown = RawClient::connect(&address)?.call(9_999, &[], b"")?;
        assert_eq!(unknown.head.code, response::REQUEST_CODE_NOT_SUPPORTED);
    }
    assert_mentions(&server.log(), &["closing a connection", "outside the limits", "malformed"]);
    Ok(())
}

#[test]
fn a_refused_send_says_why_and_stores_nothing() -> Result<()> {
    let server = broker(&["maxMessageSize=1000"])?;
    let mut client = connect(&server)?;
    let long = format!("k\x01{}", "v".repeat(32_760));
    let cases = [
        ("t", 0, "", 1_001, response::MESSAGE_ILLEGAL, "maxMessageSize is 1000"),
        ("t", 0, long.as_str(), 1, response::MESSAGE_ILLEGAL, "properties"),
        ("t", 0, "DELAY\x01soon", 1, response::MESSAGE_ILLEGAL, "DELAY is not a whole number"),
        ("t", 0, "TIMER_DELAY_SEC\x0140000000", 1, response::MESSAGE_ILLEGAL, "366 days"),
        ("t", 0, "TRAN_MSG\x01true", 1, response::MESSAGE_ILLEGAL, "PGROUP"),
        ("t", 8, "", 1, response::INVALID_PARAMETER, "no queue 8"),
        ("../t", 0, "", 1, response::INVALID_PARAMETER, "topic name"),
        ("TBW102", 0, "", 1, response::TOPIC_NOT_EXIST, "does not exist"),
    ];
    for (topic, queue, properties, length, code, reason) in cases {
        client.send(topic, queue, properties, &vec![0; length]);
        let reply = client.reply()?;
        assert_eq!(reply.head.code, code);
        assert_mentions(&reply.remark, &[reason]);
    }

    let mut cut = Vec::new();
    (0..2)
        .for_each(|_| batch::Member { flag: 0, body: b"member", properties: b"" }.write(&mut cut));
    for body in [&cut[..cut.len() - 1], b""] {
        let reply = client.call(
            request::SEND_BATCH_MESSAGE,
            &[("b", "t"), ("e", "0"), ("m", "true")],
            body,
        )?;
        assert_eq!(reply.head.code, response::MESSAGE_ILLEGAL);
    }
    client.send("t", 0, "DELAY\x010", &[1; 1_000]);
    client.reply()?.success()?;
    assert_eq!(read_queue(&mut client, "t", 0)?, [[1; 1_000]]);
    Ok(())
}

#[test]
fn every_request_is_answered_whatever_its_fields_hold() -> Result<()> {
    const CODES: &[i32] = &[
        12, 32, 202, 208, 222, 351, 400, 401, 200_050, 200_051, 200_053, 200_151, 33, 36, 37, 41,
        42, 324, 370, 10, 11, 14, 15, 17, 29, 30, 31, 34, 35, 38, 46, 102, 103, 104, 105, 106, 200,
        206, 207, 215, 216, 310, 320, 361, 1,
    ];
    const NAMES: [&str; 12] = [
        "group",
        "producerGroup",
        "recallHandle",
        "topic",
        "consumerGroup",
        "groupName",
        "defaultTopic",
        "brokerName",
        "brokerAddr",
        "clusterName",
        "subscription",
        "properties",
    ];
    const NUMBERS: [&str; 27] = [
        "key",
        "maxNum",
        "beginTimestamp",
        "endTimestamp",
        "invisibleTime",
        "initMode",
        "offset",
        "commitLogOffset",
        "delayLevel",
        "commitOrRollback",
        "maxReconsumeTimes",
        "queueId",
        "queueOffset",
        "commitOffset",
        "maxMsgNums",
        "maxMsgBytes",
        "sysFlag",
        "timestamp",
        "perm",
        "flag",
        "readQueueNums",
        "writeQueueNums",
        "defaultTopicQueueNums",
        "bornTimestamp",
        "subVersion",
        "brokerId",
        "heartbeatTimeoutMillis",
    ];
    let names = ["t", "t", "t", "u", "TBW102", "%RETRY%t", "", "\u{1}\u{2}\"", "a||"];
    let extremes = [
        "-1",
        "-",
        "2147483647",
        "4294967295",
        "9223372036854775807",
        "-9223372036854775808",
        "x",
        "",
    ];
    let bodies: [&[u8]; 9] = [br#"{"topic":"t","consumerGroup":"t","clientId":"c","strategyName":"AVG","mode":"POP"}"#, br#"{"acks":[{"c":"t","t":"t","q":0,"so":18446744073709551615,"b":"/w=="}]}"#,br#"{"consumerGroup":"t","clientId":"c","mqSet":[{"topic":"t","brokerName":"","queueId":0}]}"#,
        b"",
        b"{}",
        b"\0\0\0\x16\0\0\0\0\0\0\0\0\0\0\0\0\x7f\xff\xff\xff",
        br#"{"groupName":"t","retryQueueNums":0}"#,
        br#"{"clientID":"c","consumerDataSet":[{"groupName":"t","subscriptionDataSet":[{"topic":"t"}]}]}"#,
        &[b'['; 5_000],
    ];
    let mut server = broker(&[])?;
    let mut random = fastrand::Rng::with_seed(1);
    for address in [server.ports.broker_address(), server.ports.name_server_address()] {
        let (mut client, mut successes) = (RawClient::connect(&address)?, 0);
        for _ in 0..6_000 {
            client.encoding = if random.bool() { Encoding::Json } else { Encoding::Binary };
            let mut fields = NAMES.map(|key| (key, random.choice(names).unwrap())).to_vec();
            fields.extend(NUMBERS.map(|key| {
                let values = if random.u8(..6) == 0 {
                    &extremes[..]
                } else {
                    &["0", "1", "4", "8", "281474976710657"]
                };
                (key, *random.choice(values).unwrap())
            }));
            fields.push(("extraInfo", "0 1 2 3"));
            fields.push(("batch", if random.u8(..4) == 0 { "true" } else { "false" }));
            let reply = client.call(
                *random.choice(CODES).unwrap(),
                &fields,
                random.choice(bodies).unwrap(),
            )?;
            successes += usize::from(reply.head.code == response::SUCCESS);
        }
        assert!(successes > 300, "the requests are too broken to get far");
    }
    assert!(server.terminate()?.success());
    server.start()
}

#[test]
fn a_reader_that_never_reads_holds_up_nobody() -> Result<()> {
    let server = broker(&["cores=1"])?;
    let (mut stuck, mut client) = (connect(&server)?, connect(&server)?);
    client.send("t", 0, "", &vec![7; 1 << 20]);
    client.reply()?.success()?;
    (0..200).for_each(|_| stuck.pull("t", 0, 0, |_| {}));
    stuck.flush()?;
    for _ in 0..20 {
        client.send("t", 1, "", b"small");
        client.reply()?.success()?;
    }
    let codes = (0..200).map(|_| Ok(stuck.reply()?.head.code)).collect::<Result<Vec<_>>>()?;
    assert!(
        codes.contains(&response::SUCCESS) && codes.contains(&response::PULL_RETRY_IMMEDIATELY)
    );
    Ok(())
}

#[test]
fn a_connection_can_park_only_so_many_pulls() -> Result<()> {
    const LIMIT: usize = 65_536;
    let server = broker(&["cores=1"])?;
    let (mut greedy, mut other) = (connect(&server)?, connect(&server)?);
    other.send("t", 1, "", b"creates the topic");
    other.reply()?.success()?;
    (0..=LIMIT).for_each(|_| greedy.pull("t", 0, 0, |pull| pull.wait_ms = 60_000));
    let refusal = greedy.reply()?;
    assert_eq!(refusal.head.opaque, LIMIT as i32);
    assert_eq!(refusal.head.code, response::SERVICE_NOT_AVAILABLE);
    assert_mentions(&refusal.remark, &["too many reads"]);

    assert_eq!(read_queue(&mut other, "t", 1)?.len(), 1);
    other.send("t", 0, "", b"wakes them");
    other.reply()?.success()?;
    (0..LIMIT).try_for_each(|_| greedy.reply().map(drop))?;
    assert_eq!(read_queue(&mut greedy, "t", 0)?.len(), 1);
    Ok(())
}

fn assert_over_limit(reply: Reply, what: &str) {
    assert_eq!(reply.head.code, response::INVALID_PARAMETER, "{what}");
    assert_mentions(&reply.remark, &["at most", what]);
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(",")
}

#[test]
fn every_json_body_is_limited_and_the_largest_topic_can_be_locked() -> Result<()> {
    let server = broker(&[])?;
    let mut client = connect(&server)?;
    let limits: [(&[i32], usize); 3] =
        [(&[200_151], 256), (&[34, 46, 200, 400, 401], 2_048), (&[41, 42], 4_096)];
    for (codes, kib) in limits {
        for &code in codes {
            let reply = client.call(code, &[], &vec![b' '; (kib << 10) + 1])?;
            assert_over_limit(reply, &format!("{kib} KiB"));
        }
    }
    let (topic, name) = ("t".repeat(127), "b".repeat(80));
    let queues =
        list(16_384, |id| format!(r#"{{"topic":"{topic}","brokerName":"{name}","queueId":{id}}}"#));
    let body = format!(r#"{{"consumerGroup":"g","clientId":"c","mqSet":[{queues}]}}"#);
    client.call(request::LOCK_BATCH_MQ, &[], body.as_bytes())?.success().map(drop)
}

#[test]
fn what_one_connection_registers_is_limited() -> Result<()> {
    let server = broker(&[])?;
    let beat = |client: &mut RawClient, set: &str, groups: String| {
        let body = format!(r#"{{"clientID":"c","{set}DataSet":[{groups}]}}"#);
        client.call(request::HEART_BEAT, &[], body.as_bytes())
    };
    let groups = |count| list(count, |n| format!(r#"{{"groupName":"g{n}"}}"#));
    let subscribing = |group: &str, count, kind: &str, bytes: usize| {
        let all = list(count, |n| {
            let text = format!("{:bytes$}", format!("{group}{n}"));
            format!(r#"{{"topic":"t{n}","expressionType":"{kind}","subString":"{text}"}}"#)
        });
        format!(r#"{{"groupName":"{group}","subscriptionDataSet":[{all}]}}"#)
    };

    let client = &mut connect(&server)?;
    beat(client, "producer", groups(1_023))?.success()?;
    assert_over_limit(beat(client, "producer", groups(1_024))?, "1024 client ids and producer");
    assert_over_limit(client.call(request::HEART_BEAT, &[], br#"{"clientID":"d"}"#)?, "client ids");
    client.send("t", 0, "TRAN_MSG\x01true\x02PGROUP\x01another", b"half");
    assert_over_limit(client.reply()?, "producer groups");
    client.call(request::UNREGISTER_CLIENT, &[("producerGroup", "g0")], b"")?.success()?;
    client.call(request::HEART_BEAT, &[], br#"{"clientID":"d"}"#)?.success()?;

    assert_over_limit(beat(client, "consumer", groups(1_025))?, "1024 consumer groups");
    let many = list(32_769, |_| r#"{"topic":"t"}"#.into());
    let many = format!(r#"{{"groupName":"a","subscriptionDataSet":[{many}]}}"#);
    assert_over_limit(beat(client, "consumer", many)?, "32768 subscriptions");
    for (count, kind, what) in [(40, "TAG", "bytes of subscriptions"), (5, "SQL92", "SQL92")] {
        let client = &mut connect(&server)?;
        for _ in 0..2 {
            beat(client, "consumer", subscribing("a", count, kind, 32_000))?.success()?;
        }
        assert_over_limit(beat(client, "consumer", subscribing("b", count, kind, 32_000))?, what);
        client.call(request::UNREGISTER_CLIENT, &[("consumerGroup", "a")], b"")?.success()?;
        beat(client, "consumer", subscribing("b", count, kind, 32_000))?.success()?;
    }
    Ok(())
}

fn pull_by_sql(client: &mut RawClient, queue: u32, text: &'static str, wait_ms: u64) {
    client.pull("t", queue, 0, |pull| {
        (pull.expression_type, pull.expression, pull.wait_ms) = ("SQL92", Some(text), wait_ms);
    });
}

#[test]
fn a_long_filter_looks_through_less_and_only_so_many_can_wait() -> Result<()> {
    let server = broker(&[])?;
    let client = &mut connect(&server)?;
    (0..100).for_each(|_| client.send("t", 0, "a\x01x", b"body"));
    (0..100).try_for_each(|_| client.reply()?.success().map(drop))?;
    let long_list = format!("a IN ({})", list(4_000, |n| format!("'{n}'")));
    for (text, looked_at) in
        [("a = 'y'".into(), 100), (long_list, 100), ("a=".repeat(16_384 - 1) + "a", 2)]
    {
        pull_by_sql(client, 0, text.leak(), 0);
        assert_eq!(client.reply()?.number("nextBeginOffset")?, looked_at);
    }
    (0..9).for_each(|n| pull_by_sql(client, 1, format!("a{n:<32000}").leak(), 60_000));
    assert_over_limit(client.reply()?, "SQL92 filters in use");
    Ok(())
}

#[test]
fn waiting_requests_share_a_long_list_of_tags_and_only_so_many_lists_can_wait() -> Result<()> {
    let server = broker(&[])?;
    let client = &mut connect(&server)?;
    client.send("t", 0, "", b"unwanted");
    client.reply()?.success()?;
    let tags = |n: usize| &*format!("{:32000}", format!("wanted||{n}")).leak();
    let pull = |client: &mut RawClient, offset, text| {
        client.pull("t", 0, offset, |pull| (pull.expression, pull.wait_ms) = (Some(text), 5_000));
    };
    (0..40).for_each(|n| pull(client, 1, tags(n % 7)));
    for n in [7, 8] {
        let pop = client.request(request::POP_MESSAGE).text("consumerGroup", "poppers");
        let pop = pop.text("topic", "t").number("queueId", 1).text("exp", tags(n));
        pop.number("maxMsgNums", 1)
            .number("invisibleTime", 1)
            .number("pollTime", 60_000)
            .finish(&[]);
    }
    let refusal = client.reply()?;
    assert_eq!(refusal.head.opaque, client.next_opaque() - 1);
    assert_over_limit(refusal, "long TAG");

    client.send("t", 0, "TAGS\x01wanted", b"body");
    (0..41).try_for_each(|_| client.reply()?.success().map(drop))?;
    pull(client, 0, tags(8));
    assert_eq!(client.reply()?.success()?.records()?.len(), 1);
    Ok(())
}
