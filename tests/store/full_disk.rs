//! A file system that really fills up.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use kerolox_harness::SmallDisk;
use kerolox_wire::code::request;

use crate::queue::{Queue, assert_unavailable};
use crate::rig::Rig;
use crate::{ASYNC_FLUSH, KIB, MIB, ONE_LOG, ONE_SECOND, SYNC_FLUSH, cases};

const DISK_BYTES: u64 = 64 * MIB;
/// The default on a disk of this size.
const RESERVE_BYTES: u64 = 8 * MIB;
const BODY_BYTES: usize = 64 * KIB;
const FULL: &[&str] = &["disk is full"];

/// Sends until several bursts in a row are refused whole, since a roll can free a little.
fn send_until_full(queue: &mut Queue, body_bytes: usize) -> Result<()> {
    const BURST: usize = 8;
    let mut refused_bursts = 0;
    while refused_bursts < 5 {
        let refusals = queue.offer(BURST, body_bytes)?;
        assert_unavailable(&refusals, FULL);
        refused_bursts = if refusals.len() == BURST { refused_bursts + 1 } else { 0 };
        ensure!(queue.acknowledged.len() < 10_000, "the disk never fills");
    }
    Ok(())
}

fn assert_consumers_go_on(queue: &mut Queue) -> Result<()> {
    for offset in 1..=queue.acknowledged.len().min(50) as u64 {
        queue.commit(offset)?;
        assert_eq!(queue.committed()?, offset);
    }
    queue.assert_intact()
}

cases!(sends_are_refused_until_there_is_room {
    under_sync_flush: SYNC_FLUSH;
    under_async_flush: ASYNC_FLUSH;
});

fn sends_are_refused_until_there_is_room(flush: &str) -> Result<()> {
    let disk = SmallDisk::new(DISK_BYTES)?;
    disk.fill_leaving(24 * MIB)?;
    let mut rig = Rig::started_on(disk.path(), &[flush])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    send_until_full(&mut queue, BODY_BYTES)?;
    assert!(queue.acknowledged.len() >= 50, "refused with {} bytes free", disk.free_bytes()?);
    assert!(disk.free_bytes()? > 0, "the reserve has been used up");
    // Long enough for expiry to act, if it wrongly would.
    sleep(Duration::from_secs(3));
    assert_consumers_go_on(&mut queue)?;

    rig.kill();
    rig.start()?;
    queue.reconnect(&rig)?;
    assert_eq!(queue.committed()?, 50);
    send_until_full(&mut queue, BODY_BYTES)?;
    assert_consumers_go_on(&mut queue)?;

    disk.remove_filler()?;
    queue.send_when_possible(BODY_BYTES, FULL)?;
    queue.send_singly(50, BODY_BYTES)?;
    queue.assert_intact()?;
    rig.assert_stops_with_a_sound_store()
}

#[test]
fn the_reserve_can_be_set() -> Result<()> {
    let disk = SmallDisk::new(DISK_BYTES)?;
    let reserve = format!("diskReserveBytes={}", 4 * RESERVE_BYTES);
    let rig = Rig::started_on(disk.path(), &[&reserve])?;
    send_until_full(&mut Queue::create(&rig, "t", "")?, BODY_BYTES)?;
    let free_bytes = disk.free_bytes()?;
    assert!((3 * RESERVE_BYTES..5 * RESERVE_BYTES).contains(&free_bytes), "{free_bytes} are free");
    Ok(())
}

fn delete_bulk(rig: &Rig) -> Result<()> {
    let fields = [("topic", "bulk")];
    rig.connect()?.call(request::DELETE_TOPIC_IN_BROKER, &fields, b"")?.success().map(drop)
}

fn expire_bulk(rig: &Rig) -> Result<()> {
    rig.put_topic("bulk", 1, ONE_SECOND)?.success().map(drop)
}

cases!(sends_resume {
    once_a_topic_is_deleted: delete_bulk;
    once_messages_expire: expire_bulk;
});

fn sends_resume(make_room: fn(&Rig) -> Result<()>) -> Result<()> {
    let disk = SmallDisk::new(DISK_BYTES)?;
    let mut rig = Rig::started_on(disk.path(), &[])?;
    let (mut kept, mut bulk) = (Queue::create(&rig, "kept", "")?, Queue::create(&rig, "bulk", "")?);
    kept.send(10, KIB)?;
    send_until_full(&mut bulk, BODY_BYTES)?;
    // It is on another log, which must learn of the room too.
    send_until_full(&mut kept, BODY_BYTES)?;

    make_room(&rig)?;
    (0..200).try_for_each(|_| kept.send_when_possible(BODY_BYTES, FULL))?;
    kept.assert_intact()?;
    rig.assert_stops_with_a_sound_store()
}

cases!(a_filler_that_takes_the_last_byte_is_survived {
    under_sync_flush: SYNC_FLUSH;
    under_async_flush: ASYNC_FLUSH;
});

fn a_filler_that_takes_the_last_byte_is_survived(flush: &str) -> Result<()> {
    let disk = SmallDisk::new(DISK_BYTES)?;
    let mut rig = Rig::started_on(disk.path(), &[flush])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(50, KIB)?;
    queue.commit(1)?;

    disk.fill_leaving(0)?;
    // At once, so that writes may meet the full disk before the broker has looked at it.
    send_until_full(&mut queue, BODY_BYTES)?;
    assert_consumers_go_on(&mut queue)?;

    disk.remove_filler()?;
    queue.send_when_possible(BODY_BYTES, FULL)?;
    rig.kill();
    rig.start()?;
    queue.reconnect(&rig)?;
    assert_eq!(queue.committed()?, 50);
    queue.assert_intact()?;
    rig.assert_stops_with_a_sound_store()
}

/// There is no room for a checkpoint, so either exit code is fair.
fn terminate(rig: &mut Rig) -> Result<()> {
    let status = rig.terminate()?;
    ensure!(matches!(status.code(), Some(0 | 1)), "the broker stopped with {status}");
    Ok(())
}

cases!(the_broker_restarts_without_a_free_byte {
    after_a_kill: Rig::crash;
    after_sigterm: terminate;
});

fn the_broker_restarts_without_a_free_byte(end: fn(&mut Rig) -> Result<()>) -> Result<()> {
    let disk = SmallDisk::new(DISK_BYTES)?;
    let mut rig = Rig::started_on(disk.path(), &[])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(50, KIB)?;
    queue.commit(7)?;
    disk.fill_leaving(0)?;
    send_until_full(&mut queue, BODY_BYTES)?;

    end(&mut rig)?;
    // Whatever filled the disk would also take what the broker gave back.
    disk.fill_leaving(0)?;
    rig.start()?;
    queue.reconnect(&rig)?;
    assert_eq!(queue.committed()?, 7);
    send_until_full(&mut queue, BODY_BYTES)?;
    assert_consumers_go_on(&mut queue)?;

    disk.remove_filler()?;
    queue.send_when_possible(BODY_BYTES, FULL)?;
    queue.assert_intact()?;
    rig.assert_stops_with_a_sound_store()
}

#[test]
fn forcible_cleaning_drops_the_oldest_messages_and_sends_carry_on() -> Result<()> {
    let disk = SmallDisk::new(DISK_BYTES)?;
    let mut rig = Rig::started_on(disk.path(), &[ONE_LOG, "cleanFileForciblyEnable=true"])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    // A sender that outruns the cleaner may be refused for a moment.
    let disk_holds = DISK_BYTES as usize / BODY_BYTES;
    (0..disk_holds * 3 / 2).try_for_each(|_| queue.send_when_possible(BODY_BYTES, FULL))?;

    let kept = queue.assert_newest_intact()?;
    assert!((disk_holds / 4..disk_holds).contains(&kept), "{kept} messages are left");
    rig.assert_stops_with_a_sound_store()
}

#[test]
fn most_of_a_two_gigabyte_volume_holds_messages() -> Result<()> {
    const VOLUME_BYTES: u64 = 2_000_000_000;
    let disk = SmallDisk::new(VOLUME_BYTES)?;
    let rig = Rig::started_on(disk.path(), &[])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    send_until_full(&mut queue, MIB as usize)?;
    let stored = queue.acknowledged.len() as u64;
    assert!(stored * MIB >= VOLUME_BYTES / 100 * 85, "only {stored} MiB were taken");
    assert_eq!(queue.offsets()?, 0..stored);
    Ok(())
}
