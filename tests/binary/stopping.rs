//! SIGTERM, and a disk that refuses.

use anyhow::Result;
use kerolox_harness::Server;
use kerolox_wire::code::{request, response};

use crate::{KEROLOX, assert_mentions, broker, connect, read_queue};

#[test]
fn sigterm_answers_every_send_that_it_stores_and_ends_long_polls() -> Result<()> {
    let mut server = broker(&[])?;
    let (mut producer, mut consumer) = (connect(&server)?, connect(&server)?);
    producer.send("t", 0, "", b"first");
    producer.reply()?.success()?;
    consumer.pull("t", 1, 0, |pull| (pull.wait_ms, pull.commit_offset) = (50_000, Some(41)));
    // Requests are taken in order, so the pull is waiting once this is answered.
    consumer.call(request::GET_MAX_OFFSET, &[("topic", "t"), ("queueId", "1")], b"")?.success()?;

    let (started, under_way) = std::sync::mpsc::channel();
    let sending = std::thread::spawn(move || {
        let mut acknowledged = 1;
        loop {
            (0..200).for_each(|_| producer.send("t", 0, "", &[7; 500]));
            for _ in 0..200 {
                let Ok(Some(reply)) = producer.next_frame() else { return acknowledged };
                acknowledged += usize::from(reply.head.code == response::SUCCESS);
            }
            started.send(()).unwrap();
        }
    });
    under_way.recv()?;
    assert!(server.terminate()?.success());
    assert_eq!(consumer.reply()?.head.code, response::PULL_NOT_FOUND);
    let acknowledged = sending.join().unwrap();

    server.start()?;
    let mut client = connect(&server)?;
    assert_eq!(read_queue(&mut client, "t", 0)?.len(), acknowledged);
    let queue = [("consumerGroup", "raw"), ("topic", "t"), ("queueId", "1")];
    assert_eq!(client.call(request::QUERY_CONSUMER_OFFSET, &queue, b"")?.number("offset")?, 41);
    assert_eq!(server.log(), "");
    Ok(())
}

#[test]
fn a_file_that_may_not_grow_refuses_sends_and_keeps_what_came_before() -> Result<()> {
    for flush in ["flushDiskType=SYNC_FLUSH", "flushDiskType=ASYNC_FLUSH"] {
        let mut server =
            Server::started(&["prlimit", "--fsize=2097152", KEROLOX], &["cores=1", flush])?;
        let mut client = connect(&server)?;
        let mut send = || {
            client.send("t", 0, "", &[7; 100_000]);
            client.reply()
        };
        let mut acknowledged = 0;
        while send()?.head.code == response::SUCCESS {
            acknowledged += 1;
            assert!(acknowledged < 25);
        }
        let refusal = send()?;
        assert_eq!(refusal.head.code, response::SERVICE_NOT_AVAILABLE);
        assert_mentions(&refusal.remark, &["cannot be written for now"]);
        assert_eq!(read_queue(&mut client, "t", 0)?.len(), acknowledged);
        drop(client);
        assert!(server.terminate()?.success());

        server.start()?;
        assert_eq!(read_queue(&mut connect(&server)?, "t", 0)?.len(), acknowledged);
    }
    Ok(())
}
