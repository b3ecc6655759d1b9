//! POP, held messages and key queries, in cases that no real client makes on demand.

use anyhow::Result;
use kerolox_harness::RawClient;
use kerolox_wire::code::{request, response};

use crate::protocol::heartbeat;
use crate::{broker, connect, eventually, read_queue};

#[test]
fn a_waiting_pop_is_woken_from_any_queue_on_any_core_and_a_batch_acknowledges_it() -> Result<()> {
    let server = broker(&["cores=4"])?;
    let (mut consumer, mut producer) = (connect(&server)?, connect(&server)?);
    producer.send("t", 0, "kind\x01other", b"creates the topic");
    producer.reply()?.success()?;
    let pop = |consumer: &mut RawClient, wait_ms: u32| {
        let frame =
            consumer.request(request::POP_MESSAGE).text("consumerGroup", "g").text("topic", "t");
        let frame =
            frame.number("queueId", -1).number("maxMsgNums", 32).number("invisibleTime", 300);
        frame
            .number("pollTime", wait_ms)
            .text("expType", "SQL92")
            .text("exp", "kind = 'wanted'")
            .finish(b"");
        consumer.flush()
    };
    for queue in 1..8 {
        pop(&mut consumer, 30_000)?;
        producer.send("t", queue, "kind\x01wanted", b"body");
        producer.reply()?.success()?;
        for returns in 0..2 {
            let reply = consumer.reply()?.success()?;
            let record = reply.records()?[0];
            assert_eq!((record.queue_id, record.reconsume_times), (queue as u32, returns));
            assert_eq!(reply.fields["msgOffsetInfo"], format!("0 {queue} 0"));
            if returns == 0 {
                pop(&mut consumer, 30_000)?;
            }
        }
        let acks = format!(r#"{{"acks":[{{"c":"g","t":"t","q":{queue},"so":0,"b":"AQ=="}}]}}"#);
        consumer.call(request::BATCH_ACK_MESSAGE, &[], acks.as_bytes())?.success()?;
    }
    pop(&mut consumer, 600)?;
    assert_eq!(consumer.reply()?.head.code, response::POLLING_TIMEOUT);
    Ok(())
}

#[test]
fn messages_are_found_by_key_and_id_on_every_core_before_and_after_restarts() -> Result<()> {
    let mut server = broker(&["cores=3"])?;
    for round in 0..3 {
        let mut client = connect(&server)?;
        for (topic, queue) in [("t", round), ("other", 0)] {
            let properties = format!("UNIQ_KEY\x01id-{round}\x02KEYS\x01订单 order-{round} 订单");
            client.send(topic, queue, &properties, &[round as u8]);
            client.reply()?.success()?;
        }
        (0..10).for_each(|_| client.send("t", 0, "KEYS\x01订单\x02DELAY\x0118", b"not yet"));
        (0..10).try_for_each(|_| client.reply()?.success().map(drop))?;
        let mut bodies = |key: &str| {
            let query = [
                ("topic", "t"),
                ("key", key),
                ("maxNum", "9"),
                ("beginTimestamp", "0"),
                ("endTimestamp", "9223372036854775807"),
            ];
            let reply = client.call(request::QUERY_MESSAGE, &query, b"")?;
            anyhow::Ok(Vec::from_iter(
                reply.records()?.iter().map(|record| i32::from(record.body[0])),
            ))
        };
        assert_eq!(bodies("订单")?, Vec::from_iter((0..=round).rev()));
        assert_eq!(
            (bodies("id-0")?, bodies("order-0")?, bodies("order")?),
            (vec![0], vec![0], vec![])
        );
        drop(client);
        if round == 0 {
            assert!(server.terminate()?.success())
        } else {
            server.kill()
        }
        server.start()?;
    }
    Ok(())
}

#[test]
fn members_that_pop_different_tags_each_get_all_of_theirs() -> Result<()> {
    let server = broker(&[])?;
    let mut members = [("a", connect(&server)?), ("b", connect(&server)?)];
    for (tag, client) in &mut members {
        heartbeat(client, tag, tag, "TAG")?;
    }
    for tag in ["b", "a", "c", "b"] {
        members[0].1.send("t", 0, &format!("TAGS\x01{tag}"), b"body");
        members[0].1.reply()?.success()?;
    }
    for ((tag, client), expected) in members.iter_mut().zip([vec![(1, 0)], vec![(0, 0), (3, 0)]]) {
        let terms = [
            ("maxMsgNums", "32"),
            ("invisibleTime", "60000"),
            ("pollTime", "20000"),
            ("exp", *tag),
        ];
        let queue = [("consumerGroup", "raw"), ("topic", "t"), ("queueId", "0")];
        let mut popped = Vec::new();
        while popped.len() < expected.len() {
            let reply = client
                .call(request::POP_MESSAGE, &[&queue[..], &terms].concat(), b"")?
                .success()?;
            popped.extend(
                reply.records()?.iter().map(|record| (record.queue_offset, record.reconsume_times)),
            );
        }
        assert_eq!(popped, expected);
    }
    Ok(())
}

#[test]
fn a_timer_whose_topic_was_deleted_is_dropped_and_harms_nothing() -> Result<()> {
    let mut server = broker(&["cores=1"])?;
    let mut client = connect(&server)?;
    for (topic, properties) in
        [("kept", "TIMER_DELAY_MS\x011500"), ("t", ""), ("t", "TIMER_DELAY_MS\x011000")]
    {
        client.send(topic, 0, properties, b"body");
        client.reply()?.success()?;
    }
    client.call(request::DELETE_TOPIC_IN_BROKER, &[("topic", "t")], b"")?.success()?;
    for _ in 0..2 {
        server.kill();
        server.start()?;
        let mut client = connect(&server)?;
        eventually("the later timer fires", || Ok(read_queue(&mut client, "kept", 0)?.len() == 1))?;
    }
    Ok(())
}

#[test]
fn a_waiting_pop_leaves_what_a_newer_member_wants() -> Result<()> {
    let server = broker(&["cores=1"])?;
    let (mut early, mut late) = (connect(&server)?, connect(&server)?);
    late.send("t", 1, "", b"creates the topic");
    late.reply()?.success()?;
    let pop = |client: &mut RawClient, tag| {
        let frame = client
            .request(request::POP_MESSAGE)
            .text("consumerGroup", "raw")
            .text("topic", "t")
            .number("queueId", 0);
        frame
            .number("maxMsgNums", 1)
            .number("invisibleTime", 60_000)
            .number("pollTime", 20_000)
            .text("exp", tag)
            .finish(b"");
    };
    heartbeat(&mut early, "early", "a", "TAG")?;
    pop(&mut early, "a");
    early.call(request::GET_MAX_OFFSET, &[("topic", "t"), ("queueId", "0")], b"")?.success()?;
    heartbeat(&mut late, "late", "b", "TAG")?;
    for tag in ["b"; 500].into_iter().chain(["a"]) {
        late.send("t", 0, &format!("TAGS\x01{tag}"), b"body");
    }
    (0..501).try_for_each(|_| late.reply()?.success().map(drop))?;
    assert_eq!(early.reply()?.success()?.records()?[0].queue_offset, 500);
    pop(&mut late, "b");
    assert_eq!(late.reply()?.success()?.records()?[0].queue_offset, 0);
    Ok(())
}

#[test]
fn what_is_leased_to_a_slow_reader_is_sent_and_the_rest_is_left_for_others() -> Result<()> {
    const MESSAGES: u64 = 64;
    let pop = |client: &mut RawClient| {
        let frame =
            client.request(request::POP_MESSAGE).text("consumerGroup", "g").text("topic", "t");
        let frame = frame.number("queueId", 0).number("maxMsgNums", 1).number("initMode", 0);
        frame.number("invisibleTime", 600_000).number("pollTime", 50_000).finish(b"");
    };
    let server = broker(&["cores=1"])?;
    let (mut slow, mut other) = (connect(&server)?, connect(&server)?);
    other.send("t", 1, "", b"creates the topic");
    other.reply()?.success()?;
    (0..MESSAGES).for_each(|_| pop(&mut slow));
    slow.call(request::GET_MAX_OFFSET, &[("topic", "t"), ("queueId", "0")], b"")?.success()?;
    for _ in 0..MESSAGES {
        other.send("t", 0, "", &vec![7; 1 << 20]);
        other.reply()?.success()?;
    }

    let mut offsets = Vec::new();
    for _ in 0..MESSAGES {
        offsets.extend(slow.reply()?.records()?.iter().map(|record| record.queue_offset));
    }
    assert!((1..MESSAGES).contains(&(offsets.len() as u64)), "{} were sent", offsets.len());
    for _ in offsets.len() as u64..MESSAGES {
        pop(&mut other);
        offsets.push(other.reply()?.success()?.records()?[0].queue_offset);
    }
    offsets.sort_unstable();
    assert_eq!(offsets, Vec::from_iter(0..MESSAGES));
    Ok(())
}

#[test]
fn floods_of_retries_and_replies_wait_their_turn_and_are_all_served() -> Result<()> {
    let server = broker(&[])?;
    let (mut client, mut asker) = (connect(&server)?, connect(&server)?);
    client.send("t", 0, "", b"fails");
    let id = client.reply()?.success()?.fields["msgId"].clone();
    let handle = u64::from_str_radix(&id[id.len() - 16..], 16)?;
    for _ in 0..500 {
        let frame = client.request(request::CONSUMER_SEND_MSG_BACK).text("group", "g");
        frame.number("offset", handle).number("delayLevel", -1).finish(b"");
    }
    (0..500).try_for_each(|_| client.reply()?.success().map(drop))?;
    assert_eq!(read_queue(&mut client, "%DLQ%g", 0)?.len(), 500);

    heartbeat(&mut asker, "asker", "*", "TAG")?;
    for _ in 0..24 {
        let frame = client.request(request::SEND_REPLY_MESSAGE_V2).text("b", "t").number("e", 0);
        frame.text("i", "REPLY_TO_CLIENT\x01asker").finish(&vec![7; 1 << 20]);
    }
    (0..24).try_for_each(|_| client.reply()?.success().map(drop))
}
