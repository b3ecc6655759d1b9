//! Topics that store a repeated message once.

use anyhow::Result;
use kerolox_harness::{RawClient, Reply, Server};
use kerolox_wire::code::{request, response};
use kerolox_wire::{Encoding, FrameWriter, Head};

use crate::{broker, connect, eventually, read_queue};

fn put_topic(server: &Server, attributes: &str) -> Result<Reply> {
    let topic = [
        ("topic", "t"),
        ("readQueueNums", "4"),
        ("writeQueueNums", "4"),
        ("perm", "6"),
        ("attributes", attributes),
    ];
    connect(server)?.call(request::UPDATE_AND_CREATE_TOPIC, &topic, b"")
}

/// The id that the send is answered with.
fn send(client: &mut RawClient, queue: i32, properties: &str) -> Result<String> {
    client.send("t", queue, &properties.replace('=', "\x01").replace(';', "\x02"), b"body");
    Ok(client.reply()?.success()?.fields["msgId"].clone())
}

fn stored(server: &Server) -> Result<usize> {
    let mut client = connect(server)?;
    (0..4).map(|queue| Ok(read_queue(&mut client, "t", queue)?.len())).sum()
}

#[test]
fn racing_resends_to_different_queues_and_cores_all_get_the_first_result() -> Result<()> {
    let mut server = broker(&["cores=4"])?;
    put_topic(&server, "+message.type=NORMAL,+dedup.window.seconds=600")?.success()?;
    let mut first = None;
    for round in 0..3 {
        let mut clients = (0..4).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
        for (queue, client) in (0..).zip(&mut clients) {
            (0..100).for_each(|n| client.send("t", queue, &format!("UNIQ_KEY\x01{n}"), b"body"));
            client.flush()?;
        }
        for mut client in clients {
            let mut replies =
                (0..100).map(|_| client.reply()?.success()).collect::<Result<Vec<_>>>()?;
            replies.sort_by_key(|reply| reply.head.opaque);
            let results: Vec<_> = replies.into_iter().map(|reply| reply.fields).collect();
            assert_eq!(*first.get_or_insert_with(|| results.clone()), results);
        }
        assert_eq!(stored(&server)?, 100);
        if round == 0 {
            server.kill()
        } else {
            assert!(server.terminate()?.success())
        }
        server.start()?;
    }
    Ok(())
}

#[test]
fn a_business_key_counts_whole_and_only_within_the_window() -> Result<()> {
    let server = broker(&[])?;
    put_topic(&server, "+dedup.window.seconds=600,+dedup.key=KEYS")?.success()?;
    let mut client = connect(&server)?;
    let first = send(&mut client, 0, "UNIQ_KEY=1;KEYS=shop order-1")?;
    assert_eq!(send(&mut client, 1, "UNIQ_KEY=2;KEYS=shop order-1")?, first);
    assert_ne!(send(&mut client, 1, "UNIQ_KEY=3;KEYS=shop order-2")?, first);
    let timed = send(&mut client, 2, "KEYS=later;DELAY=9")?;
    assert_eq!(send(&mut client, 3, "KEYS=later;DELAY=9")?, timed);
    assert_eq!(stored(&server)?, 2);

    put_topic(&server, "+dedup.window.seconds=1")?.success()?;
    eventually("the window passes", || Ok(send(&mut client, 0, "KEYS=shop order-1")? != first))?;
    put_topic(&server, "-dedup.window.seconds")?.success()?;
    assert_ne!(send(&mut client, 0, "UNIQ_KEY=9")?, send(&mut client, 0, "UNIQ_KEY=9")?);
    for bad in ["+dedup.window.seconds=0", "+dedup.window=5", "+dedup.key=KEYS"] {
        assert_eq!(put_topic(&server, bad)?.head.code, response::INVALID_PARAMETER);
    }
    Ok(())
}

#[test]
fn a_repeat_is_found_behind_more_messages_with_its_first_key_than_a_search_holds() -> Result<()> {
    let server = broker(&["cores=1"])?;
    put_topic(&server, "+dedup.window.seconds=600,+dedup.key=KEYS")?.success()?;
    let mut client = connect(&server)?;
    let first = send(&mut client, 0, "KEYS=shop first")?;
    for order in 0..12 {
        client.send("t", 0, &format!("KEYS\x01shop {order}"), &vec![0; 1 << 20]);
        client.reply()?.success()?;
    }
    assert_eq!(send(&mut client, 1, "KEYS=shop first")?, first);
    Ok(())
}

#[test]
fn a_half_message_is_a_repeat_only_until_it_is_rolled_back() -> Result<()> {
    let server = broker(&[])?;
    put_topic(&server, "+dedup.window.seconds=600,+dedup.key=KEYS")?.success()?;
    let mut client = connect(&server)?;
    let half = |client: &mut RawClient, id| {
        send(client, 0, &format!("UNIQ_KEY={id};KEYS=order;TRAN_MSG=true;PGROUP=p"))
    };
    let first = half(&mut client, 1)?;
    assert!(half(&mut client, 1)? == first && half(&mut client, 2)? != first);
    let mut last = first;
    for _ in 0..50 {
        let head = Head::request(Encoding::Json, request::END_TRANSACTION, -1).one_way();
        let rollback = FrameWriter::new(&mut client.output, head)
            .text("producerGroup", "p")
            .number("commitOrRollback", 12);
        rollback.number("commitLogOffset", u64::from_str_radix(&last[16..], 16)?).finish(b"");
        let again = half(&mut client, 1)?;
        assert_ne!(std::mem::replace(&mut last, again), last);
    }
    Ok(())
}
