//! What queue locks may ask of the disk.

use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::{FaultyDisk, eventually};
use kerolox_wire::code::request;

use crate::ONE_LOG;
use crate::rig::Rig;

fn lock_body(client_id: &str, queue_ids: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let queue = |id| format!(r#"{{"topic":"t","brokerName":"b","queueId":{id}}}"#);
    let queues = Vec::from_iter(queue_ids.into_iter().map(queue)).join(",");
    format!(r#"{{"consumerGroup":"g","clientId":"{client_id}","mqSet":[{queues}]}}"#).into()
}

#[test]
fn a_queue_that_is_named_again_is_claimed_once() -> Result<()> {
    let rig = Rig::started(&[])?;
    rig.put_topic("t", 2, "")?.success()?;
    let reply = rig.connect()?.call(request::LOCK_BATCH_MQ, &[], &lock_body("c", [0, 1, 0, 0]))?;
    assert_eq!(str::from_utf8(&reply.success()?.body)?.matches("queueId").count(), 2);
    Ok(())
}

#[test]
fn a_stall_stops_a_flood_of_locks_from_being_read() -> Result<()> {
    const REQUESTS: usize = 60;
    let disk = FaultyDisk::new()?;
    let rig = Rig::started_on(disk.path(), &[ONE_LOG])?;
    rig.put_topic("t", 1_000, "")?.success()?;
    let (mut client, mut sender) = (rig.connect()?, rig.connect()?);
    // This creates the group, which needs the disk.
    client.call(request::LOCK_BATCH_MQ, &[], &lock_body("c", []))?.success()?;
    let body = lock_body(&"c".repeat(1_024), 0..1_000);
    (0..REQUESTS).for_each(|_| client.request(request::LOCK_BATCH_MQ).finish(&body));
    // It is refused as soon as it is read.
    client.request(9_999).finish(&[]);

    let first = scope(|scope| {
        let stall = disk.stall();
        // The notes queue behind this small write. In a large one, FUSE would hold up the core itself.
        sender.send("t", 0, "", b"small");
        sender.flush()?;
        eventually("the broker waits for the disk", || Ok(stall.has_caught_an_operation()))?;
        let reader = scope.spawn(|| client.reply());
        sleep(Duration::from_secs(2));
        drop(stall);
        reader.join().expect("the reader does not panic")
    })?;
    first.success()?;
    (0..REQUESTS).try_for_each(|_| client.reply().map(drop))
}
