//! Reads from memory, from the index file and from disk give the same answers.

use kerolox_simulation::record;
use kerolox_store::{Flush, KeyQuery, Limits, LogOptions, TagFilter};

use crate::rig::{QUEUE, Rig, number_of, options};

#[test]
fn the_tail_needs_no_disk_and_a_backlog_is_read_ahead() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.fill(100, 10, 1_000);
    let (everything, limits) = (TagFilter::default(), Limits { records: 10, bytes: 1 << 20 });
    assert!(rig.log.read(QUEUE, 990, &everything, limits).unwrap().is_some());

    let (mut offset, mut waits) = (0, 0);
    while offset < 1_000 {
        match rig.log.read(QUEUE, offset, &everything, limits).unwrap() {
            Some(found) => offset = found.next_offset,
            None => waits += 1,
        }
        rig.settle();
    }
    assert_eq!(waits, 1);
}

#[test]
fn a_queue_whose_entries_have_left_memory_reads_whole_and_by_a_rare_tag() {
    let mut rig = Rig::new(1, LogOptions { segment_bytes: 4 << 20, ..options(Flush::Sync) });
    rig.fill(140, 1_000, 0);
    let rare = rig.record(5, b'z');
    rig.submit(vec![(QUEUE, rare)]);
    rig.fill(10, 1_000, 0);
    assert!(rig.machine.disk.tamper(&rig.path("index"), |bytes| bytes.len()) > 100_000 * 20);
    for _ in 0..2 {
        rig.check();
        let found = rig.read_all(QUEUE, &TagFilter::any_of(["z"])).unwrap();
        assert_eq!(found.iter().map(|record| record.offset.get()).collect::<Vec<_>>(), [140_000]);
        rig.reopen().unwrap();
    }
}

#[test]
fn a_record_of_several_messages_is_found_from_any_of_its_offsets() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    let mut sealed = rig.record(10, b'a');
    sealed.messages = 3;
    rig.submit(vec![(QUEUE, sealed)]);
    rig.fill(1, 1, 10);
    for _ in 0..2 {
        for offset in 0..3 {
            let found = rig
                .read(QUEUE, offset, &TagFilter::default(), Limits { records: 1, bytes: 0 })
                .unwrap();
            assert_eq!((record::parse(&found)[0].serial, found.next_offset), (sealed.serial, 3));
        }
        rig.reopen().unwrap();
    }
}

#[test]
fn a_search_finds_the_first_message_at_or_after_a_time() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    let start_ms = rig.machine.now.wall_ms;
    for _ in 0..50 {
        rig.fill(1, 3, 9_000);
        rig.wait(10);
    }
    rig.close();
    rig.reopen().unwrap();
    let search = |time_ms| rig.log.search(QUEUE, time_ms).unwrap().run().unwrap();
    let times = [0, start_ms, start_ms + 1, start_ms + 10, start_ms + 490, start_ms + 491];
    assert_eq!(times.map(search), [0, 0, 3, 3, 147, 150]);
    assert_eq!(rig.log.span(QUEUE).unwrap().first_stored_ms, Some(start_ms));
}

#[test]
fn a_search_holds_no_more_than_eight_mebibytes_and_one_record() {
    let mut rig = Rig::new(1, options(Flush::Sync));
    rig.fill(12, 1, 1 << 20);
    assert_eq!(rig.search(b"a", usize::MAX).unwrap(), [11, 10, 9, 8, 7, 6, 5, 4]);
}

#[test]
fn a_key_on_every_message_gives_the_newest_in_a_time_range_from_memory_and_from_tables() {
    let mut rig =
        Rig::new(1, LogOptions { snapshot_interval_bytes: 2 << 20, ..options(Flush::Sync) });
    let start_ms = rig.machine.now.wall_ms;
    for _ in 0..10 {
        rig.fill(1, 900, 0);
        rig.wait(10);
    }
    for _ in 0..2 {
        assert_eq!(rig.search(b"a", 2).unwrap(), [8_999, 8_998]);
        assert!(rig.search(b"b", 2).unwrap().is_empty());
        let query = KeyQuery::new(b"", b"a", start_ms + 1..=start_ms + 30, 5_000);
        let found = rig.log.search_keys(query).run().unwrap();
        assert!(found.iter().map(number_of).eq((900..3_600).rev()));
        rig.reopen().unwrap();
    }
}
