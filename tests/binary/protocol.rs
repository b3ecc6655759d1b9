//! Promises that no single real client shows.

use anyhow::Result;
use kerolox_harness::RawClient;
use kerolox_wire::code::{request, response};

use crate::{broker, connect, read_queue};

pub fn heartbeat(client: &mut RawClient, id: &str, tags: &str, kind: &str) -> Result<()> {
    let subscription =
        format!(r#"{{"topic":"t","subString":"{tags}","subVersion":5,"expressionType":"{kind}"}}"#);
    let body = format!(
        r#"{{"clientID":"{id}","consumerDataSet":[{{"groupName":"raw","subscriptionDataSet":[{subscription}]}}]}}"#
    );
    client.call(request::HEART_BEAT, &[], body.as_bytes())?.success().map(drop)
}

#[test]
fn pipelined_sends_keep_their_order_across_cores_and_topic_creation() -> Result<()> {
    let server = broker(&["cores=4"])?;
    let mut client = connect(&server)?;
    (0..4_000_i32).for_each(|n| client.send("t", n % 8, "", &n.to_be_bytes()));
    for _ in 0..4_000 {
        let reply = client.reply()?.success()?;
        let sent = reply.head.opaque as u64;
        assert_eq!((reply.number("queueId")?, reply.number("queueOffset")?), (sent % 8, sent / 8));
    }
    let expected: Vec<_> = (0..500_i32).map(|n| (n * 8 + 3).to_be_bytes()).collect();
    assert_eq!(read_queue(&mut client, "t", 3)?, expected);
    Ok(())
}

#[test]
fn messages_of_every_size_come_back_from_memory_and_from_disk() -> Result<()> {
    let mut server = broker(&["mappedFileSizeCommitLog=1048576", "maxMessageSize=15728640"])?;
    let mut client = connect(&server)?;
    let mut random = fastrand::Rng::with_seed(1);
    let bodies = [0, 1, 4_000, 65_000, 66_000, 200_000, 15 << 20, 9, 3_000_000].map(|length| {
        let mut body = vec![0; length];
        random.fill(&mut body);
        body
    });
    for body in &bodies {
        client.send("t", 0, "", body);
        client.reply()?.success()?;
    }
    assert!(read_queue(&mut client, "t", 0)? == bodies);
    server.kill();
    server.start()?;
    assert!(read_queue(&mut connect(&server)?, "t", 0)? == bodies);
    Ok(())
}

#[test]
fn each_end_of_a_pull_has_its_code_and_next_offset() -> Result<()> {
    let server = broker(&[])?;
    let mut client = connect(&server)?;
    for _ in 0..40 {
        client.send("t", 0, "TAGS\x01a", b"body");
        client.reply()?.success()?;
    }
    let cases = [
        (0, "a || b", response::SUCCESS, 32),
        (3, "b", response::PULL_RETRY_IMMEDIATELY, 40),
        (40, "*", response::PULL_NOT_FOUND, 40),
        (41, "*", response::PULL_OFFSET_MOVED, 40),
        (-1, "*", response::PULL_OFFSET_MOVED, 0),
    ];
    for (offset, tags, code, next) in cases {
        client
            .pull("t", 0, offset, |pull| (pull.expression, pull.max_messages) = (Some(tags), 100));
        let reply = client.reply()?;
        let fields = ["nextBeginOffset", "minOffset", "maxOffset", "suggestWhichBrokerId"];
        assert_eq!(
            (reply.head.code, fields.map(|key| reply.number(key).unwrap())),
            (code, [next, 0, 40, 0])
        );
    }
    let queue = [("consumerGroup", "raw"), ("topic", "t"), ("queueId", "0"), ("queueOffset", "0")];
    let more =
        [("sysFlag", "4"), ("maxMsgNums", "100"), (kerolox_wire::pull::WANTS_MORE_FIELD, "true")];
    assert_eq!(
        client.call(request::PULL_MESSAGE, &[&queue[..], &more].concat(), b"")?.records()?.len(),
        40
    );
    Ok(())
}

#[test]
fn a_heartbeat_is_in_force_on_every_core_once_it_is_answered() -> Result<()> {
    let server = broker(&["cores=4"])?;
    let mut clients = (0..4).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
    for tag in ["a", "b"] {
        clients[0].send("t", 0, &format!("TAGS\x01{tag}"), tag.as_bytes());
        clients[0].reply()?.success()?;
    }
    let pull = |client: &mut RawClient, version| {
        client
            .pull("t", 0, 0, |pull| (pull.expression, pull.subscription_version) = (None, version));
        client.reply()
    };
    assert_eq!(pull(&mut clients[0], 5)?.head.code, response::SUBSCRIPTION_NOT_EXIST);
    for round in 0..40 {
        let tag = ["a", "b"][round % 2];
        heartbeat(&mut clients[1], "one", tag, "TAG")?;
        let reply = pull(&mut clients[round / 2 % 4], 5)?.success()?;
        assert_eq!(
            reply.records()?.iter().map(|record| record.body).collect::<Vec<_>>(),
            [tag.as_bytes()]
        );
    }
    // A pull that has overtaken its heartbeat must miss nothing that the new filter may want.
    assert_eq!(pull(&mut clients[0], 6)?.records()?.len(), 2);
    heartbeat(&mut clients[1], "one", "price >", "SQL92")?;
    assert_eq!(pull(&mut clients[0], 0)?.head.code, response::SUBSCRIPTION_PARSE_FAILED);
    Ok(())
}

#[test]
fn members_are_told_when_one_joins_and_when_its_connection_drops() -> Result<()> {
    let server = broker(&[])?;
    let (mut stays, mut leaves) = (connect(&server)?, connect(&server)?);
    let mut asker = connect(&server)?;
    let mut members = || {
        let reply =
            asker.call(request::GET_CONSUMER_LIST_BY_GROUP, &[("consumerGroup", "raw")], b"")?;
        anyhow::Ok(String::from_utf8(reply.body)?)
    };
    heartbeat(&mut stays, "stays", "*", "TAG")?;
    let mut expect_notice = || {
        let notice = stays.next_frame()?.unwrap();
        assert_eq!(
            (notice.head.code, notice.head.is_one_way()),
            (request::NOTIFY_CONSUMER_IDS_CHANGED, true)
        );
        assert_eq!(notice.fields["consumerGroup"], "raw");
        anyhow::Ok(())
    };
    heartbeat(&mut leaves, "leaves", "*", "TAG")?;
    expect_notice()?;
    assert_eq!(members()?, r#"{"consumerIdList":["leaves","stays"]}"#);
    drop(leaves);
    expect_notice()?;
    assert_eq!(members()?, r#"{"consumerIdList":["stays"]}"#);
    Ok(())
}

#[test]
fn a_waiting_pull_skips_nothing_that_a_new_subscription_wants() -> Result<()> {
    let server = broker(&[])?;
    let (mut consumer, mut producer) = (connect(&server)?, connect(&server)?);
    producer.send("t", 1, "", b"creates the topic");
    producer.reply()?.success()?;
    heartbeat(&mut consumer, "one", "a", "TAG")?;
    consumer.pull("t", 0, 0, |pull| (pull.expression, pull.wait_ms) = (None, 2_000));
    consumer.call(request::GET_MAX_OFFSET, &[("topic", "t"), ("queueId", "0")], b"")?.success()?;
    // From another connection, so that the pull is not ended for it.
    heartbeat(&mut producer, "two", "a || b", "TAG")?;
    producer.send("t", 0, "TAGS\x01b", b"wanted");
    producer.reply()?.success()?;
    assert_eq!(consumer.reply()?.number("nextBeginOffset")?, 0);
    Ok(())
}

#[test]
fn offsets_that_outlive_their_group_are_still_found() -> Result<()> {
    let server = broker(&[])?;
    let mut client = connect(&server)?;
    client.send("t", 0, "", b"body");
    client.reply()?.success()?;
    let queue = [("consumerGroup", "g"), ("topic", "t"), ("queueId", "0"), ("commitOffset", "1")];
    client.call(request::UPDATE_CONSUMER_OFFSET, &queue, b"")?.success()?;
    for (clean, offset) in [("false", 1), ("true", 0)] {
        client
            .call(
                request::DELETE_SUBSCRIPTIONGROUP,
                &[("groupName", "g"), ("cleanOffset", clean)],
                b"",
            )?
            .success()?;
        assert_eq!(
            client.call(request::QUERY_CONSUMER_OFFSET, &queue, b"")?.number("offset")?,
            offset
        );
    }
    Ok(())
}
