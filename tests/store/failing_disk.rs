//! Writes and syncs that fail or stall.

use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::Lasting::{self, Once, UntilHealed};
use kerolox_harness::Operation::{self, Sync, Write};
use kerolox_harness::{FaultyDisk, RawClient, eventually};
use kerolox_wire::code::request;

use crate::queue::{GROUP, Queue, assert_same, assert_unavailable};
use crate::rig::Rig;
use crate::{ASYNC_FLUSH, KIB, ONE_LOG, SMALL_SEGMENTS, SYNC_FLUSH, cases, files};

const UNWRITABLE: &[&str] = &["cannot be written"];

/// Pipelined sends. Their size decides how the broker writes them.
#[derive(Clone, Copy)]
struct Burst {
    count: usize,
    body_bytes: usize,
}

/// On a helper, or into the page cache.
const SMALL: Burst = Burst { count: 1, body_bytes: 200 };
/// Through the ring, several at once, so that a write after the failed one may succeed.
const LARGE: Burst = Burst { count: 8, body_bytes: 300 * KIB };

cases!(a_failure_stops_sends_and_loses_nothing {
    one_small_write_under_sync_flush: SYNC_FLUSH, Write, Once, SMALL;
    one_large_write_under_sync_flush: SYNC_FLUSH, Write, Once, LARGE;
    one_small_sync_under_sync_flush: SYNC_FLUSH, Sync, Once, SMALL;
    one_large_sync_under_sync_flush: SYNC_FLUSH, Sync, Once, LARGE;
    every_write_under_sync_flush: SYNC_FLUSH, Write, UntilHealed, SMALL;
    every_sync_under_sync_flush: SYNC_FLUSH, Sync, UntilHealed, LARGE;
    one_small_write_under_async_flush: ASYNC_FLUSH, Write, Once, SMALL;
    one_large_write_under_async_flush: ASYNC_FLUSH, Write, Once, LARGE;
    one_sync_under_async_flush: ASYNC_FLUSH, Sync, Once, SMALL;
    every_write_under_async_flush: ASYNC_FLUSH, Write, UntilHealed, LARGE;
    every_sync_under_async_flush: ASYNC_FLUSH, Sync, UntilHealed, SMALL;
});

fn a_failure_stops_sends_and_loses_nothing(
    flush: &str,
    operation: Operation,
    lasting: Lasting,
    Burst { count, body_bytes }: Burst,
) -> Result<()> {
    let disk = FaultyDisk::new()?;
    let mut rig = Rig::started_on(disk.path(), &[ONE_LOG, flush])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.commit(3)?;
    queue.send_singly(5, KIB)?;
    queue.send(count, body_bytes)?;

    disk.fail(operation, lasting, files::is_message_segment);
    let mut refused = || {
        let refusals = queue.offer(count, body_bytes)?;
        assert_unavailable(&refusals, UNWRITABLE);
        anyhow::Ok(refusals.len())
    };
    match (flush, operation, lasting) {
        (ASYNC_FLUSH, Sync, _) => eventually("the next sync fails", || Ok(refused()? > 0))?,
        // Of writes that are under way together, it need not be the first that meets the fault.
        (_, _, Once) => assert!(refused()? > 0),
        (_, _, UntilHealed) => assert_eq!(refused()?, count),
    }
    for _ in 0..5 {
        sleep(Duration::from_millis(100));
        assert_eq!(refused()?, count);
    }
    queue.assert_intact()?;
    assert_eq!(rig.terminate()?.code(), Some(1));

    disk.heal();
    rig.start()?;
    queue.reconnect(&rig)?;
    let mut stored = queue.read()?;
    if lasting == UntilHealed {
        // The broker had no sure way to take back what it had written.
        stored.retain(|message| !queue.in_doubt.contains(&message.number));
    }
    assert_same(queue.topic, &stored, &queue.acknowledged);
    assert_eq!(queue.committed()?, 3);
    queue.send(count, body_bytes)?;
    rig.assert_stops_with_a_sound_store()
}

cases!(a_stall_fails_no_send {
    small_under_sync_flush: SYNC_FLUSH, SMALL;
    large_under_sync_flush: SYNC_FLUSH, LARGE;
    small_under_async_flush: ASYNC_FLUSH, SMALL;
    large_under_async_flush: ASYNC_FLUSH, LARGE;
});

fn a_stall_fails_no_send(flush: &str, Burst { count, body_bytes }: Burst) -> Result<()> {
    let disk = FaultyDisk::new()?;
    let mut rig = Rig::started_on(disk.path(), &[flush, SMALL_SEGMENTS])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(1, KIB)?;
    // One on each core. The first heartbeat creates the group, which needs the disk.
    let mut members = [Queue::open(&rig, "t", 0)?, Queue::open(&rig, "t", 0)?];
    heartbeat(&mut queue.client, "first")?;

    scope(|scope| {
        let stall = disk.stall();
        let sender = scope.spawn(|| (0..3).try_for_each(|_| queue.send(count, body_bytes)));
        eventually("the broker waits for the disk", || Ok(stall.has_caught_an_operation()))?;
        for _ in 0..6 {
            sleep(Duration::from_millis(200));
            // Otherwise the core itself may be waiting, in a write to the page cache.
            if flush == SYNC_FLUSH {
                for (member, id) in members.iter_mut().zip(["a", "b"]) {
                    heartbeat(&mut member.client, id)?;
                    assert_eq!(member.offsets()?, 0..1, "a message is visible before it is stored");
                }
            }
        }
        assert!(!sender.is_finished(), "sends were answered without the disk");
        drop(stall);
        sender.join().expect("the sender does not panic")
    })?;
    queue.assert_intact()?;
    rig.stop()
}

fn heartbeat(client: &mut RawClient, id: &str) -> Result<()> {
    let subscription = r#"{"topic":"t","subString":"*","subVersion":1,"expressionType":"TAG"}"#;
    let consumer = format!(r#"{{"groupName":"{GROUP}","subscriptionDataSet":[{subscription}]}}"#);
    let body = format!(r#"{{"clientID":"{id}","consumerDataSet":[{consumer}]}}"#);
    client.call(request::HEART_BEAT, &[], body.as_bytes())?.success().map(drop)
}
