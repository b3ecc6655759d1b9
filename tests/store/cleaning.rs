//! Giving back the space of expired messages, and what must outlive it.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use kerolox_harness::eventually;
use kerolox_wire::code::request;
use kerolox_wire::record::sys_flag;

use crate::message::{body, handle_in};
use crate::queue::{GROUP, Queue};
use crate::rig::Rig;
use crate::{KIB, ONE_LOG, ONE_SECOND, SMALL_SEGMENTS, files};

const BODY_BYTES: usize = 16 * KIB;

/// Waits until the segment that the test's first messages went to is gone, and so is at least half of
/// what `bulk` took.
fn wait_until_cleaned(rig: &Rig, bulk: &mut Queue) -> Result<()> {
    bulk.wait_until_all_expired()?;
    let first_segment = rig.store().join(format!("log-1/{:020}.segment", 0));
    let bulk_bytes = (bulk.acknowledged.len() * BODY_BYTES) as u64;
    eventually("the store shrinks", || {
        Ok(!first_segment.exists() && files::used_bytes(&rig.store())? < bulk_bytes / 2)
    })
}

fn stop_and_delete_derived_files(rig: &mut Rig) -> Result<()> {
    rig.stop()?;
    let is_derived = |path: &PathBuf| path.ends_with("index") || path.ends_with("checkpoint");
    let derived = Vec::from_iter(files::under(&rig.store())?.into_iter().filter(is_derived));
    assert!(!derived.is_empty());
    Ok(derived.iter().try_for_each(fs::remove_file)?)
}

/// Each leaves recovery less to go on.
const ENDINGS: [fn(&mut Rig) -> Result<()>; 3] =
    [Rig::crash, Rig::stop, stop_and_delete_derived_files];

#[test]
fn group_offsets_and_queue_ends_outlive_their_messages() -> Result<()> {
    let mut rig = Rig::started(&[ONE_LOG, SMALL_SEGMENTS, "fileReservedTime=1s"])?;
    // All that was ever written about this queue is in the first segment.
    let mut quiet = Queue::create(&rig, "quiet", "")?;
    quiet.send(10, KIB)?;
    quiet.commit(7)?;
    let mut bulk = Queue::create(&rig, "bulk", "")?;
    bulk.send_singly(600, BODY_BYTES)?;
    wait_until_cleaned(&rig, &mut bulk)?;

    for end in ENDINGS {
        end(&mut rig)?;
        rig.start()?;
        quiet.reconnect(&rig)?;
        bulk.reconnect(&rig)?;
        assert_eq!((quiet.offsets()?, quiet.committed()?), (10..10, 7));
        assert_eq!(bulk.offsets()?.end, 600);
        bulk.wait_until_all_expired()?;
    }
    quiet.send(1, KIB)?;
    assert_eq!(quiet.acknowledged[10].offset, 10);
    assert!(quiet.acknowledged[10].handle > bulk.acknowledged[599].handle, "an id was used again");
    rig.assert_stops_with_a_sound_store()
}

#[test]
fn what_is_alive_among_dead_messages_survives_while_the_store_shrinks() -> Result<()> {
    let mut rig = Rig::started(&[ONE_LOG, SMALL_SEGMENTS])?;
    let (mut long, mut bulk) =
        (Queue::create(&rig, "long", "")?, Queue::create(&rig, "bulk", ONE_SECOND)?);
    let mut timed = Queue::create(&rig, "timed", "")?;
    // About twice as long as cleaning takes.
    hold(&mut timed, "TIMER_DELAY_SEC\x0130")?;
    // It is not in its queue yet, so the topic's limit is not its own.
    let mut transactional = Queue::create(&rig, "transactional", ONE_SECOND)?;
    let half = hold(&mut transactional, &format!("TRAN_MSG\x01true\x02PGROUP\x01{GROUP}"))?;
    // No segment is wholly dead.
    for _ in 0..150 {
        long.send(1, 200)?;
        bulk.send_singly(4, BODY_BYTES)?;
    }

    wait_until_cleaned(&rig, &mut bulk)?;
    long.assert_found_every_way()?;
    for end in ENDINGS {
        end(&mut rig)?;
        rig.start()?;
        long.reconnect(&rig)?;
        long.assert_found_every_way()?;
    }

    rig.put_topic(transactional.topic, 1, "-retention.ms")?.success()?;
    let commit = [
        ("producerGroup", GROUP),
        ("commitLogOffset", &half.to_string()),
        ("commitOrRollback", &sys_flag::TRANSACTION_COMMITTED.to_string()),
    ];
    rig.connect()?.call(request::END_TRANSACTION, &commit, b"")?.success()?;
    for queue in [&mut transactional, &mut timed] {
        queue.reconnect(&rig)?;
        eventually(&format!("{} gets its message", queue.topic), || Ok(queue.offsets()?.end > 0))?;
        assert_eq!(queue.read()?.len(), 1);
    }
    rig.assert_stops_with_a_sound_store()
}

/// Sends a message that `properties` keep out of its queue, and returns its handle.
fn hold(queue: &mut Queue, properties: &str) -> Result<u64> {
    queue.client.send(queue.topic, 0, properties, &body(queue.topic, 0, KIB));
    let reply = queue.client.reply()?.success()?;
    assert_eq!(queue.offsets()?, 0..0);
    handle_in(&reply)
}
