//! When a batch is acknowledged, and what it costs.

use kerolox_store::{Action, Flush, LogOptions, QueueId, Retention};

use crate::rig::{ASYNC, QUEUE, Rig, options};

#[test]
fn nothing_is_acknowledged_or_shown_before_it_is_written() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    let record = rig.record(10, b'a');
    rig.submit(vec![(QUEUE, record)]);
    rig.machine.start_actions(&mut rig.log);
    assert!(rig.log.poll_committed().is_none() && rig.log.poll_readable().is_none());
    assert_eq!(rig.log.span(QUEUE).unwrap().offsets, 0..0);
    rig.settle();
    assert_eq!(rig.log.poll_readable(), Some(QUEUE));
    assert_eq!((rig.acknowledged[&QUEUE].len(), rig.log.span(QUEUE).unwrap().offsets), (1, 0..1));
}

#[test]
fn a_failed_write_is_final_and_reads_go_on() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.fill(3, 1, 100);
    rig.machine.disk.faults(|faults| faults.failure_rate = 1.0);
    rig.fill(1, 2, 100);
    rig.machine.disk.faults(|faults| faults.failure_rate = 0.0);
    rig.fill(1, 2, 100);
    assert_eq!((rig.acknowledged[&QUEUE].len(), rig.refused), (3, 4));
    rig.check();
    rig.close();
}

#[test]
fn a_failed_sync_is_final_too() {
    let mut rig = Rig::new(1, options(ASYNC));
    rig.fill(1, 1, 100);
    rig.machine.disk.faults(|faults| faults.failure_rate = 1.0);
    rig.wait(500);
    rig.machine.disk.faults(|faults| faults.failure_rate = 0.0);
    rig.fill(1, 1, 100);
    assert_eq!((rig.acknowledged[&QUEUE].len(), rig.refused), (1, 1));
}

#[test]
fn small_blocks_are_packed() {
    let mut rig = Rig::new(1, options(ASYNC));
    rig.fill(1_000, 1, 100);
    let length = rig
        .machine
        .disk
        .tamper(&rig.segments()[0], |bytes| bytes.iter().rposition(|&byte| byte != 0));
    assert_eq!(length, Some(1_000 * (64 + 64 + 138) - 1));
}

#[test]
fn a_removed_queue_takes_nothing_but_one_not_yet_heard_of_does() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.log.add_queue(QUEUE, Retention::default());
    rig.log.remove_queue(QUEUE);
    let records = vec![(QUEUE, rig.record(1, b'a')), (QueueId(1), rig.record(1, b'a'))];
    rig.submit(records);
    rig.settle();
    rig.log.add_queue(QueueId(1), Retention::default());
    assert_eq!((rig.refused, rig.log.span(QUEUE)), (1, None));
    assert_eq!(rig.log.span(QueueId(1)).unwrap().offsets, 0..1);
}

#[test]
fn recovery_reads_nothing_before_the_checkpoint() {
    let mut rig =
        Rig::new(1, LogOptions { snapshot_interval_bytes: 500_000, ..options(Flush::Sync) });
    rig.fill(30, 10, 10_000);
    let original = rig.machine.disk.tamper(&rig.segments()[0], |bytes| {
        let original = bytes.clone();
        bytes.fill(0xFF);
        original
    });
    rig.reopen().unwrap();
    rig.machine.disk.tamper(&rig.segments()[0], |bytes| *bytes = original);
    rig.check();
}

#[test]
fn checkpoints_keep_up_with_snapshots_however_seldom_a_log_is_due_a_sync() {
    let mut rig = Rig::new(1, LogOptions { snapshot_interval_bytes: 10_000, ..options(ASYNC) });
    rig.fill(5, 10, 1_000);
    rig.machine.disk.tamper(&rig.segments()[0], |bytes| bytes[..40_000].fill(0xFF));
    rig.reopen().unwrap();
}

/// Or a backlog's reader would give way to the writes of its own offsets.
#[test]
fn only_a_write_of_messages_asks_other_work_to_give_way() {
    let has_messages = |submit: fn(&mut Rig)| {
        let mut rig = Rig::new(1, options(Flush::Sync));
        rig.fill(1, 1, 100);
        submit(&mut rig);
        let Some(Action::Write(write)) = rig.log.poll_action(rig.machine.now) else {
            panic!("nothing was written");
        };
        write.has_messages
    };
    assert!(!has_messages(|rig| rig.submit_note(1)));
    assert!(has_messages(|rig| {
        let record = rig.record(10, b'a');
        rig.submit(vec![(QUEUE, record)]);
    }));
}
