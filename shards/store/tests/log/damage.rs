//! Damage to what was synced is reported and never cut off or served. Derived files are rebuilt.

use kerolox_simulation::record;
use kerolox_store::{Flush, Limits, OpenError, ReadError, TagFilter};

use crate::rig::{ASYNC, QUEUE, Rig, options};

/// A block of one record with 100 bytes of filler.
const BLOCK_BYTES: usize = 64 + 64 + 38 + 100;
const ONE: Limits = Limits { records: 1, bytes: 0 };

fn ten_blocks(flush: Flush) -> Rig {
    let mut rig = Rig::new(1, options(flush));
    rig.fill(10, 1, 100);
    rig
}

fn flip(rig: &Rig, segment: usize, at: usize) {
    rig.machine.disk.tamper(&rig.segments()[segment], |bytes| bytes[at] ^= 0x10);
}

fn damage_offset(rig: &mut Rig) -> u64 {
    let contents = |rig: &Rig| -> Vec<_> {
        rig.segments()
            .iter()
            .map(|path| rig.machine.disk.tamper(path, |bytes| bytes.clone()))
            .collect()
    };
    let before = contents(rig);
    let Err(OpenError::Damaged(damage)) = rig.reopen() else { panic!("no damage was reported") };
    assert!(contents(rig) == before, "a damaged log was changed");
    damage.offset
}

#[test]
fn any_flipped_bit_in_a_block_that_a_later_one_vouches_for_is_damage() {
    for at in 3 * BLOCK_BYTES..4 * BLOCK_BYTES {
        let mut rig = ten_blocks(Flush::Sync);
        flip(&rig, 0, at);
        assert_eq!(damage_offset(&mut rig), 3 * BLOCK_BYTES as u64);
    }
}

#[test]
fn the_last_block_is_a_torn_tail_until_the_log_has_been_idle() {
    for flush in [Flush::Sync, ASYNC] {
        let mut rig = ten_blocks(flush);
        flip(&rig, 0, 10 * BLOCK_BYTES - 1);
        rig.reopen().unwrap();
        assert_eq!(rig.log.span(QUEUE).unwrap().offsets, 0..9);

        let mut rig = ten_blocks(flush);
        rig.wait(500);
        flip(&rig, 0, 10 * BLOCK_BYTES - 1);
        assert_eq!(damage_offset(&mut rig), 9 * BLOCK_BYTES as u64);
    }
}

#[test]
fn whole_blocks_after_a_torn_one_do_not_come_back() {
    // Blocks of whole pages, so that the next write covers none of those after it.
    let mut rig = Rig::new(1, options(ASYNC));
    rig.fill(10, 1, 65_500);
    flip(&rig, 0, 3 * 69_632 + 70);
    rig.reopen().unwrap();
    rig.acknowledged.get_mut(&QUEUE).unwrap().truncate(3);
    rig.fill(1, 1, 65_500);
    rig.reopen().unwrap();
    rig.check();
}

#[test]
fn a_missing_short_or_damaged_segment_is_reported() {
    let faults: [fn(&Rig); 5] = [
        |rig| rig.machine.disk.delete(&rig.segments()[0]),
        |rig| rig.machine.disk.delete(&rig.segments()[1]),
        |rig| rig.machine.disk.tamper(&rig.segments()[1], |bytes| bytes.truncate(8192)),
        |rig| rig.machine.disk.tamper(&rig.segments()[1], |bytes| bytes[500_000..].fill(0)),
        |rig| flip(rig, 0, 1000),
    ];
    for fault in faults {
        let mut rig = Rig::new(1, options(Flush::Sync));
        rig.fill(30, 10, 10_000);
        fault(&rig);
        damage_offset(&mut rig);
    }
}

#[test]
fn a_log_that_is_shorter_than_its_checkpoint_is_reported() {
    let mut rig = ten_blocks(Flush::Sync);
    rig.close();
    rig.machine.disk.tamper(&rig.segments()[0], |bytes| bytes.truncate(5 * BLOCK_BYTES));
    assert_eq!(damage_offset(&mut rig), 10 * BLOCK_BYTES as u64);
    rig.machine.disk.delete(&rig.segments()[0]);
    assert_eq!(damage_offset(&mut rig), 0);
}

#[test]
fn another_format_version_is_refused_and_not_trimmed() {
    let mut rig = ten_blocks(Flush::Sync);
    flip(&rig, 0, 4);
    assert_eq!(damage_offset(&mut rig), 0);
    flip(&rig, 0, 60);
    assert!(matches!(rig.reopen(), Err(OpenError::Version { version: 17, .. })));
}

#[test]
fn a_damaged_run_is_never_served_and_its_neighbours_are() {
    for at in (3 * BLOCK_BYTES + 64..4 * BLOCK_BYTES).step_by(3) {
        let mut rig = ten_blocks(Flush::Sync);
        rig.close();
        flip(&rig, 0, at);
        rig.reopen().unwrap();
        for offset in 0..10 {
            match rig.read(QUEUE, offset, &TagFilter::default(), ONE) {
                Ok(found) => assert!(offset != 3 && record::parse(&found)[0].offset == offset),
                Err(error) => assert!(offset == 3 && matches!(error, ReadError::Damaged(_))),
            }
        }
    }
}

#[test]
fn a_missing_or_damaged_index_or_checkpoint_is_rebuilt_at_start() {
    let faults: [fn(&Rig); 4] = [
        |rig| rig.machine.disk.delete(&rig.path("index")),
        |rig| rig.machine.disk.tamper(&rig.path("index"), |bytes| bytes.truncate(100)),
        |rig| rig.machine.disk.delete(&rig.path("checkpoint")),
        |rig| rig.machine.disk.tamper(&rig.path("checkpoint"), |bytes| bytes[3] ^= 1),
    ];
    for fault in faults {
        let mut rig = Rig::new(1, options(Flush::Sync));
        rig.fill(30, 10, 5_000);
        rig.notes.0 = b"state".into();
        rig.close();
        fault(&rig);
        rig.reopen().unwrap();
        assert_eq!(rig.notes.0, b"state");
        rig.check();
    }
}

#[test]
fn a_damaged_index_entry_is_rebuilt_while_the_log_runs() {
    // Of the two extents, either may be the queue's.
    for at in 60..80 {
        let mut rig = ten_blocks(Flush::Sync);
        rig.close();
        rig.machine
            .disk
            .tamper(&rig.path("index"), |bytes| [at, at + 320].map(|at| bytes[at] ^= 1));
        rig.reopen().unwrap();
        assert!(matches!(
            rig.read(QUEUE, 3, &TagFilter::any_of(["a"]), ONE),
            Err(ReadError::Index)
        ));
        rig.fill(2, 1, 100);
        rig.check();
        assert_eq!(rig.log.look_up(3).unwrap().run().unwrap().unwrap().queue, QUEUE);
    }
}

#[test]
fn damaged_key_tables_are_rebuilt_while_the_log_runs() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    for _ in 0..3 {
        rig.fill(3, 5, 100);
        rig.close();
        rig.reopen().unwrap();
    }
    rig.fill(1, 5, 100);
    rig.machine.disk.tamper(&rig.path("index"), |bytes| bytes.fill(0));
    let error = rig.search(b"a", 100).unwrap_err();
    rig.log.handle_read_error(&error);
    rig.settle();
    assert!(rig.search(b"a", 100).unwrap().into_iter().eq((0..50).rev()));
}

#[test]
fn a_rebuild_that_meets_a_passing_failure_is_soon_tried_again() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.fill(3, 5, 100);
    rig.close();
    rig.reopen().unwrap();
    rig.machine.disk.tamper(&rig.path("index"), |bytes| bytes.fill(0));
    for failure_rate in [1.0, 0.0] {
        rig.machine.disk.faults(|faults| faults.failure_rate = failure_rate);
        rig.log.handle_read_error(&rig.search(b"a", 100).unwrap_err());
        rig.settle();
    }
    rig.pass(500);
    assert_eq!(rig.search(b"a", 100).unwrap().len(), 15);
}
