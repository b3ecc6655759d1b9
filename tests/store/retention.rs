//! Which messages expire, and when.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_harness::{SmallDisk, eventually, run};
use kerolox_wire::code::{request, response};

use crate::queue::{GROUP, Queue};
use crate::rig::Rig;
use crate::{KIB, MIB, ONE_LOG, ONE_SECOND, SMALL_SEGMENTS};

const FOR_EVER: &str = "+retention.ms=-1";

/// Returns once expiry has acted on messages that are newer than all before this call.
fn let_expiry_pass(rig: &Rig, attributes: &str) -> Result<()> {
    let mut witness = Queue::create(rig, "witness", attributes)?;
    witness.send(1, KIB)?;
    witness.wait_until_all_expired()
}

/// Gives up on the first message of `source`, and returns the queue that it lands in.
fn dead_letter(rig: &Rig, source: &mut Queue) -> Result<Queue> {
    let handle = source.acknowledged[0].handle.to_string();
    let fields = [("group", GROUP), ("offset", &handle), ("delayLevel", "-1")];
    source.client.call(request::CONSUMER_SEND_MSG_BACK, &fields, b"")?.success()?;
    Queue::open(rig, "%DLQ%raw", 0)
}

/// Local hours, that many from now.
fn delete_when(hours_ahead: [u32; 2]) -> Result<String> {
    let now: u32 = run(Command::new("date").arg("+%H"))?.trim().parse()?;
    let [first, second] = hours_ahead.map(|ahead| (now + ahead) % 24);
    Ok(format!("deleteWhen={first:02};{second:02}"))
}

#[test]
fn messages_past_the_default_age_are_found_no_more() -> Result<()> {
    let rig = Rig::started(&["fileReservedTime=2s"])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(20, KIB)?;
    queue.wait_until_all_expired()?;

    for message in queue.acknowledged.clone() {
        let reply = queue.pull(message.offset)?;
        assert_eq!(reply.head.code, response::PULL_OFFSET_MOVED);
        assert_eq!((reply.number("nextBeginOffset")?, reply.number("minOffset")?), (20, 20));
        assert_eq!((queue.find_by_key(message)?, queue.find_by_id(message)?), (None, None));
    }
    assert_eq!(queue.pull(20)?.head.code, response::PULL_NOT_FOUND);
    Ok(())
}

#[test]
fn dead_letters_and_topics_with_longer_limits_outlive_the_default() -> Result<()> {
    let rig = Rig::started(&[ONE_LOG, "fileReservedTime=1s"])?;
    let mut for_ever = Queue::create(&rig, "for-ever", FOR_EVER)?;
    let mut an_hour = Queue::create(&rig, "an-hour", "+retention.ms=3600000")?;
    for_ever.send(5, KIB)?;
    an_hour.send(5, KIB)?;
    let mut dead_letters = dead_letter(&rig, &mut for_ever)?;

    let_expiry_pass(&rig, "")?;
    assert_eq!(dead_letters.pull(0)?.success()?.records()?.len(), 1);
    for_ever.assert_found_every_way()?;
    an_hour.assert_found_every_way()
}

#[test]
fn dead_letters_have_an_age_of_their_own() -> Result<()> {
    let rig = Rig::started(&[ONE_LOG, "deadLetterReservedTime=1s"])?;
    let mut source = Queue::create(&rig, "t", "")?;
    source.send(1, KIB)?;
    let mut dead_letters = dead_letter(&rig, &mut source)?;
    eventually("the dead letter expires", || Ok(dead_letters.offsets()? == (1..1)))?;
    source.assert_intact()
}

#[test]
fn a_topics_age_survives_a_restart_and_counts_only_while_the_broker_runs() -> Result<()> {
    const AGE: Duration = Duration::from_secs(5);
    const LEEWAY: Duration = Duration::from_secs(1);
    let mut rig = Rig::started(&[])?;
    let mut queue = Queue::create(&rig, "t", &format!("+retention.ms={}", AGE.as_millis()))?;
    let sent = Instant::now();
    queue.send(5, KIB)?;
    rig.stop()?;
    sleep(AGE);

    rig.start()?;
    queue.reconnect(&rig)?;
    queue.wait_until_all_expired()?;
    // A slow machine only makes this longer.
    let running = sent.elapsed() - AGE;
    assert!(running >= AGE - LEEWAY, "expired after {running:?} of running");
    Ok(())
}

#[test]
fn a_limit_can_be_added_and_removed_and_outlasts_other_changes() -> Result<()> {
    let rig = Rig::started(&[ONE_LOG])?;
    let mut removed = Queue::create(&rig, "removed", "+retention.ms=1000,+retention.bytes=65536")?;
    rig.put_topic("removed", 1, "-retention.ms,-retention.bytes")?.success()?;
    removed.send_singly(20, 64 * KIB)?;
    let mut added = Queue::create(&rig, "added", "")?;
    added.send(5, KIB)?;
    rig.put_topic("added", 1, ONE_SECOND)?.success()?;
    rig.put_topic("added", 2, "")?.success()?;

    added.wait_until_all_expired()?;
    removed.assert_intact()
}

#[test]
fn a_size_limit_keeps_the_newest_messages_of_each_queue() -> Result<()> {
    const BODY_BYTES: usize = 16 * KIB;
    const FIT: usize = MIB as usize / BODY_BYTES;
    let rig = Rig::started(&[ONE_LOG, SMALL_SEGMENTS])?;
    rig.put_topic("t", 2, &format!("+retention.bytes={MIB}"))?.success()?;
    let (mut within, mut over) = (Queue::open(&rig, "t", 0)?, Queue::open(&rig, "t", 1)?);
    within.send_singly(FIT / 2, BODY_BYTES)?;
    over.send_singly(FIT * 5, BODY_BYTES)?;

    eventually("the queue is cut to size", || Ok(over.offsets()?.count() <= FIT * 5 / 4))?;
    let_expiry_pass(&rig, ONE_SECOND)?;
    let kept = over.assert_newest_intact()?;
    assert!(kept >= FIT * 3 / 4, "only {kept} messages are left");
    within.assert_intact()
}

#[test]
fn delete_when_holds_back_the_default_age_until_the_disk_is_nearly_full() -> Result<()> {
    let disk = SmallDisk::new(128 * MIB)?;
    let settings = [ONE_LOG, "fileReservedTime=1s", &delete_when([6, 12])?];
    let rig = Rig::started_on(disk.path(), &settings)?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(5, KIB)?;
    let_expiry_pass(&rig, ONE_SECOND)?;
    queue.assert_intact()?;

    // Over the default ratio, but with the reserve to spare.
    disk.fill_leaving(16 * MIB)?;
    queue.wait_until_all_expired()
}

#[test]
fn delete_when_lets_the_default_age_act_in_its_hours() -> Result<()> {
    // Nearly empty, so that only the hour can allow it. That may change while the test runs.
    let disk = SmallDisk::new(128 * MIB)?;
    let rig = Rig::started_on(disk.path(), &["fileReservedTime=1s", &delete_when([1, 0])?])?;
    let_expiry_pass(&rig, "")
}

#[test]
fn bad_limits_are_refused_and_change_nothing() -> Result<()> {
    let rig = Rig::started(&[ONE_LOG])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(5, KIB)?;
    for bad in [
        "+retention.ms=999",
        "+retention.ms=0",
        "+retention.ms=-2",
        "+retention.ms=",
        "+retention.ms=soon",
        "+retention.ms=99999999999999999999",
        "+retention.bytes=-2",
        "+retention.bytes=",
        "+retention.bytes=99999999999999999999",
        "+retention.ms=1000,+retention.bytes=lots",
    ] {
        for topic in ["t", "new"] {
            let reply = rig.put_topic(topic, 1, bad)?;
            assert_eq!(reply.head.code, response::INVALID_PARAMETER, "{bad} for {topic}");
        }
    }
    let config = queue.client.call(request::GET_TOPIC_CONFIG, &[("topic", "new")], b"")?;
    assert_eq!(config.head.code, response::TOPIC_NOT_EXIST);
    let_expiry_pass(&rig, ONE_SECOND)?;
    queue.assert_intact()
}
