//! Puts a log that has been tampered with through a check, a start and a repair.

use std::path::Path;

use kerolox_simulation::Machine;
use kerolox_simulation::record::{self, Record};
use kerolox_store::{Found, KeyQuery, Limits, Log, OpenError, QueueId, Salvage, Survey, TagFilter};

use super::{MAX_STEPS, OPTIONS, Owner, QUEUES, Sample, settle};

const LIMITS: Limits = Limits { records: 8, bytes: 4 << 10 };
/// More than the sample needs. A forged snapshot can claim any number of messages.
const MAX_READS: usize = 40;

/// Whether the log is found to have no damage.
pub fn check(machine: &Machine) -> bool {
    salvage(machine, false).is_ok_and(|salvage| salvage.damage().next().is_none())
}

/// Whatever is served must have been written. An error is the log's refusal to open.
pub fn open_and_read(sample: &Sample, machine: &mut Machine) -> Result<(), OpenError> {
    let mut log = machine.open(OPTIONS, &mut Owner)?;
    for queue in QUEUES {
        let mut offsets = log.span(queue).unwrap_or_default().offsets;
        for _ in 0..MAX_READS {
            if offsets.is_empty() {
                break;
            }
            let Some(found) = read(machine, &mut log, queue, offsets.start) else {
                offsets.start += 1;
                continue;
            };
            assert!(found.next_offset > offsets.start, "a read gets nowhere");
            for record in record::parse(&found) {
                assert!((offsets.start..found.next_offset).contains(&record.offset.get()));
                assert_written(sample, queue, &record);
            }
            offsets.start = found.next_offset;
        }
    }
    let by_key = log.search_keys(KeyQuery::new(b"", b"a", 0..=u64::MAX, 64)).run();
    for stored in by_key.into_iter().flatten() {
        assert_written(sample, stored.queue, &Record::of(stored.record.bytes()));
    }
    log.close();
    settle(machine, &mut log);
    Ok(())
}

pub fn repair(machine: &Machine) -> Result<(), OpenError> {
    salvage(machine, true)?.repair(Vec::new(), QUEUES.into_iter(), Path::new("aside"), &|_| {})
}

fn salvage(machine: &Machine, everything: bool) -> Result<Salvage, OpenError> {
    Survey::take(machine.home(), &|_| {})?.salvage(&mut Owner, everything, &|_| {})
}

fn read(machine: &mut Machine, log: &mut Log<()>, queue: QueueId, offset: u64) -> Option<Found> {
    for _ in 0..MAX_STEPS {
        match log.read(queue, offset, &TagFilter::default(), LIMITS).ok()? {
            Some(found) => return Some(found),
            None => assert!(machine.step(log), "a read waits for nothing"),
        }
    }
    panic!("a read never ends");
}

fn assert_written(sample: &Sample, queue: QueueId, record: &Record) {
    assert_eq!(sample.written.get(&(queue, record.offset.get())), Some(&record.serial.get()));
}
