//! A disk that is full.

use kerolox_store::{Flush, LogOptions, OpenError, QueueId, Retention};

use crate::rig::{QUEUE, Rig, options};

fn leave_free(rig: &Rig, free_bytes: u64) {
    let used_bytes = rig.disk_bytes() as u64;
    rig.machine
        .disk
        .faults(|faults| faults.taken_bytes = faults.capacity_bytes - used_bytes - free_bytes);
}

#[test]
fn sends_stop_at_the_reserve_and_resume_when_there_is_room() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.machine.policy.reserve_bytes = Some(1 << 20);
    leave_free(&rig, 4 << 20);
    rig.reopen().unwrap();
    rig.fill(400, 1, 10_000);
    assert!((280..=320).contains(&rig.acknowledged[&QUEUE].len()), "{} were refused", rig.refused);
    rig.reopen().unwrap();
    rig.check();

    let refused = rig.refused;
    leave_free(&rig, 2 << 20);
    rig.pass(200);
    rig.fill(1, 1, 10_000);
    assert_eq!(rig.refused, refused);
}

#[test]
fn without_a_free_byte_notes_use_the_margin_and_then_wait_and_none_is_dropped() {
    let mut rig = Rig::new(1, LogOptions { margin_bytes: 16 << 10, ..options(Flush::Sync) });
    rig.fill(1, 1, 100);
    leave_free(&rig, 0);
    rig.pass(2_000);
    for note in (0..=255).cycle().take(512) {
        rig.submit_note(note);
        rig.fill(1, 1, 100);
    }
    assert!((100..512).contains(&rig.notes.0.len()) && rig.log.blockage().is_some());
    assert_eq!(rig.refused, 512);

    leave_free(&rig, 1 << 32);
    rig.pass(200);
    rig.reopen().unwrap();
    assert!(rig.notes.0.iter().copied().eq((0..=255).cycle().take(512)));
    rig.check();
}

#[test]
fn a_reserve_of_one_segment_is_enough_to_clean_a_full_disk() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.machine.policy.reserve_bytes = Some(rig.options.segment_bytes);
    leave_free(&rig, 8 << 20);
    rig.reopen().unwrap();
    let doomed = QueueId(1);
    [QUEUE, doomed].into_iter().for_each(|queue| rig.log.add_queue(queue, Retention::default()));
    while rig.refused == 0 {
        [QUEUE, doomed].into_iter().for_each(|queue| rig.fill_queue(queue, 1, 1, 10_000));
    }
    rig.log.remove_queue(doomed);
    rig.pass(20_000);
    let refused = rig.refused;
    rig.fill(200, 1, 10_000);
    assert_eq!(rig.refused, refused);
    rig.check();
}

#[test]
fn a_lost_log_is_noticed_though_the_disk_filled_up_before_its_first_watermark() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    leave_free(&rig, 0);
    rig.submit_note(1);
    (0..3).for_each(|_| rig.pass(1_000));
    let segment = rig.path("00000000000000000000.segment");
    rig.machine.disk.tamper(&segment, |bytes| bytes.fill(0));
    assert!(matches!(rig.reopen(), Err(OpenError::Damaged(_))));
}
