//! Bad input gets a clear error, and costs at most its own connection.

use anyhow::Result;
use kerolox_harness::RawClient;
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
