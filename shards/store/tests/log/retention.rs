//! What expires, and how its disk comes back.

use kerolox_simulation::record::Record;
use kerolox_store::{Batch, Flush, LogOptions, QueueId, Retention};

use crate::rig::{Contents, QUEUE, Rig, options};

const BRIEF: QueueId = QueueId(1);
const AGE_MS: u64 = 5_000;
const YEAR_MS: u64 = 365 * 86_400_000;

fn rig_with(retention: Retention) -> Rig {
    let options = LogOptions {
        segment_bytes: 256 << 10,
        snapshot_interval_bytes: 4 << 20,
        ..options(Flush::Sync)
    };
    let mut rig = Rig::new(1, options);
    rig.log.add_queue(QUEUE, Retention::default());
    rig.log.add_queue(BRIEF, retention);
    rig
}

fn by_age() -> Retention {
    Retention { age_ms: Some(AGE_MS), ..Retention::default() }
}

fn start(rig: &Rig) -> u64 {
    rig.log.span(BRIEF).unwrap().offsets.start
}

#[test]
fn age_counts_the_time_that_the_log_is_open_whatever_the_date_does() {
    let mut rig = rig_with(by_age());
    rig.fill_queue(BRIEF, 1, 3, 100);
    rig.pass(2_000);
    rig.machine.now.wall_ms += 10 * YEAR_MS;
    rig.pass(1_000);
    rig.close();
    rig.machine.now = rig.machine.now.after(YEAR_MS);
    rig.reopen().unwrap();
    rig.log.add_queue(BRIEF, by_age());
    rig.pass(1_900);
    assert_eq!(start(&rig), 0);
    rig.machine.now.wall_ms = 0;
    rig.pass(700);
    assert_eq!(start(&rig), 3);
}

#[test]
fn a_clock_that_was_once_far_ahead_does_not_date_later_messages() {
    let mut rig = rig_with(by_age());
    let wall_ms = rig.machine.now.wall_ms;
    for now_ms in [wall_ms + YEAR_MS, wall_ms, wall_ms - 1_000] {
        rig.machine.now.wall_ms = now_ms;
        rig.fill(1, 1, 0);
    }
    let stored_ms =
        [0, 1, 2].map(|number| rig.log.look_up(number).unwrap().run().unwrap().unwrap().stored_ms);
    assert_eq!(stored_ms, [wall_ms + YEAR_MS, wall_ms, wall_ms]);
}

#[test]
fn a_size_limit_keeps_the_newest_runs_that_fit() {
    let mut rig = rig_with(Retention { bytes: Some(10 * 1_038), ..Retention::default() });
    rig.fill_queue(BRIEF, 50, 2, 1_000);
    rig.pass(1_000);
    assert_eq!(start(&rig), 90);
}

#[test]
fn disk_use_and_the_number_of_files_stay_flat_beside_a_queue_that_is_kept() {
    let mut rig = rig_with(by_age());
    let mut peaks = Vec::new();
    for _ in 0..6 {
        let mut peak = (0, 0);
        for _ in 0..120 {
            rig.fill_queue(BRIEF, 1, 1_000, 20);
            rig.fill(1, 1, 20);
            rig.pass(500);
            peak = (rig.disk_bytes().max(peak.0), rig.machine.disk.paths().len().max(peak.1));
        }
        peaks.push(peak);
    }
    // 42 MB of messages and 75 MB of index have been through it.
    assert!(
        peaks[5].0 < 16 << 20
            && peaks[5].0 <= peaks[2].0 + (2 << 20)
            && peaks[5].1 <= peaks[2].1 + 3,
        "{peaks:?}"
    );
    for _ in 0..2 {
        rig.check();
        rig.machine.disk.delete(&rig.path("checkpoint"));
        rig.reopen().unwrap();
    }
}

#[test]
fn a_held_record_keeps_only_itself_and_only_while_it_is_held() {
    let mut rig = rig_with(by_age());
    let (held, mut batch) = (rig.record(100, b'h'), Batch::default());
    held.push_to(&mut batch, BRIEF, Some(7));
    rig.log.submit(batch, Contents::Records(Vec::new()));
    rig.held = vec![0];
    rig.fill_queue(BRIEF, 20, 10, 5_000);
    rig.pass(30_000);
    assert!(rig.disk_bytes() < 64 << 10, "{:?}", rig.machine.disk.paths());
    rig.reopen().unwrap();
    let found = rig.log.look_up(0).unwrap().run().unwrap().unwrap();
    assert_eq!((found.hold, Record::of(found.record.bytes()).serial), (Some(7), held.serial));
    drop(found);

    rig.held.clear();
    rig.pass(10_000);
    assert!(rig.log.look_up(0).unwrap().run().unwrap().is_none());
    assert_eq!(rig.log.span(BRIEF).unwrap().offsets, 200..200);
}

#[test]
fn a_segment_is_not_deleted_under_a_reader() {
    let mut rig = rig_with(by_age());
    rig.fill_queue(BRIEF, 20, 10, 5_000);
    let (first, lookup) = (rig.segments()[0].clone(), rig.log.look_up(0).unwrap());
    rig.pass(20_000);
    let found = lookup.run().unwrap().unwrap();
    rig.pass(20_000);
    assert!(rig.segments().contains(&first) && !rig.log.keeps(&found));
    drop(found);
    rig.pass(100);
    assert!(!rig.segments().contains(&first));
}

#[test]
fn the_cleaner_leaves_a_segment_whose_live_messages_are_damaged() {
    for (damaged_at, is_cleaned) in [(200, false), (2_000, true)] {
        let mut rig = rig_with(by_age());
        rig.fill(1, 1, 100);
        rig.fill_queue(BRIEF, 4, 10, 5_000);
        rig.fill(1, 1, 100);
        let first = rig.segments()[0].clone();
        rig.machine.disk.tamper(&first, |bytes| bytes[damaged_at] ^= 1);
        rig.pass(30_000);
        assert_eq!(!rig.segments().contains(&first), is_cleaned);
        assert_eq!(rig.log.span(QUEUE).unwrap().offsets, 0..2);
    }
}

#[test]
fn an_idle_log_writes_nothing_more_once_it_has_let_go() {
    let mut rig = rig_with(by_age());
    rig.fill_queue(BRIEF, 20, 10, 5_000);
    rig.pass(60_000);
    let contents = |rig: &Rig| {
        Vec::from_iter(rig.segments().into_iter().map(|path| (rig.machine.disk.read(&path), path)))
    };
    let before = contents(&rig);
    rig.pass(600_000);
    assert!(before.len() == 1 && contents(&rig) == before);
}
