//! Random work, cut off by kills and power losses at random moments. A failure names its seed.

use std::collections::BTreeSet;

use kerolox_store::{Flush, Handle, LogOptions, QueueId, TagFilter};

use crate::rig::{ASYNC, Rig, identity, options};

const SEEDS: u64 = 60;
const QUEUES: u64 = 4;

#[test]
fn sync_flush_keeps_everything_acknowledged() {
    (0..SEEDS).for_each(|seed| run(seed, Flush::Sync));
}

#[test]
fn async_flush_loses_nothing_to_a_kill_and_one_interval_to_a_power_loss() {
    (0..SEEDS).for_each(|seed| run(seed, ASYNC));
}

fn run(seed: u64, flush: Flush) {
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let options = LogOptions {
        segment_bytes: 1 << random.u32(12..=21),
        cache_bytes: 1 << random.u32(10..=22),
        snapshot_interval_bytes: 1 << random.u32(12..=22),
        ..options(flush)
    };
    let mut rig = Rig::new(seed, options);
    for _ in 0..4 {
        let submitted_notes = work(&mut rig, &mut random);
        let committed_notes = rig.notes.0.len();
        let power_loss = random.bool();
        if power_loss {
            rig.machine.lose_power();
        }
        rig.reopen().unwrap();
        // Recovery must be safe to interrupt, and must leave what it found durable.
        if random.bool() {
            rig.machine.lose_power();
            rig.reopen().unwrap();
        }
        let may_lose_ms = if power_loss && flush != Flush::Sync { Some(500) } else { None };
        assert!(submitted_notes.starts_with(&rig.notes.0));
        assert!(may_lose_ms.is_some() || rig.notes.0.len() >= committed_notes);
        check(&mut rig, may_lose_ms);
    }
}

/// Returns every note so far, committed or not.
fn work(rig: &mut Rig, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut notes = rig.notes.0.clone();
    let largest = 1 << random.u32(4..=17);
    for _ in 0..random.usize(..60) {
        match random.u32(..10) {
            0..4 => {
                let count = random.usize(1..6);
                let mut record = |_| {
                    let mut record = rig.record(random.u32(..largest), random.u8(b'a'..b'd'));
                    record.messages = if random.u8(..8) == 0 { 3 } else { 1 };
                    (QueueId(random.u64(..QUEUES)), record)
                };
                let records = (0..count).map(&mut record).collect();
                rig.submit(records);
            }
            4 => {
                let note = random.u8(..);
                notes.push(note);
                rig.submit_note(note);
            }
            5 => {
                // A disk that keeps up, and a clock that is sometimes set back.
                rig.settle();
                rig.machine.now.wall_ms -= random.u64(..2) * 1_000;
                (0..random.u32(..30)).for_each(|_| rig.wait(20));
            }
            6 => rig.machine.start_actions(&mut rig.log),
            _ => drop(rig.machine.step(&mut rig.log)),
        }
        rig.collect();
    }
    notes
}

fn check(rig: &mut Rig, may_lose_ms: Option<u64>) {
    let (now_ms, mut handles) = (rig.machine.now.steady_ms, BTreeSet::new());
    for queue in (0..QUEUES).map(QueueId) {
        let stored = rig.read_all(queue, &TagFilter::default()).unwrap();
        let mut next_offset = 0;
        for record in &stored {
            assert_eq!(record.offset.get(), next_offset);
            next_offset += u64::from(record.messages);
            assert!(
                (0..u64::from(record.messages)).all(|n| handles.insert(record.handle.get() + n))
            );
        }
        stored.iter().for_each(|record| rig.check_key(record));
        for record in stored.iter().step_by(5) {
            let found = rig
                .log
                .look_up(Handle(record.handle.get()).number())
                .unwrap()
                .run()
                .unwrap()
                .unwrap();
            assert!(
                found.queue == queue && found.record.bytes().starts_with(&record.serial.to_bytes())
            );
        }
        assert!(stored.is_sorted_by_key(|record| record.serial.get()));
        assert!(stored.is_sorted_by_key(|record| record.stored_ms.get()));

        for (number, (record, at_ms)) in
            rig.acknowledged.remove(&queue).unwrap_or_default().iter().enumerate()
        {
            match stored.get(number) {
                Some(stored) => assert_eq!(identity(stored), identity(record)),
                None => {
                    assert!(may_lose_ms.is_some_and(|ms| now_ms < at_ms + ms), "lost {record:?}")
                }
            }
        }
        let tagged = stored.iter().filter(|record| record.tag != *b"b");
        assert!(rig.read_all(queue, &TagFilter::any_of(["a", "c"])).unwrap().iter().eq(tagged));
        // Whatever recovery kept is now owed, acknowledged or not.
        rig.acknowledged.insert(queue, stored.into_iter().map(|record| (record, 0)).collect());
    }
    rig.wait(500);
}
