//! What clients have asked for and been told, and what must follow from that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kerolox_simulation::record::Record;
use kerolox_store::{Handle, LogId, QueueId, Retention};

use crate::{Outcome, Place};

/// Counts what clients have been told, so that a crash can take back everything after some point.
pub(super) type Moment = u64;

/// Serial numbers start here, which makes a record easy to find in a file.
pub(super) const FIRST_SERIAL: u64 = 0x5E71_A15E_0000_0000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    Timer { due_ms: u64 },
    Half(Outcome),
}

#[derive(Debug)]
pub(super) struct Sent {
    pub place: Place,
    pub kind: Kind,
    pub bytes: u64,
    /// The run of the broker and the core that took it, and the true time.
    pub origin: (u32, usize),
    pub at_ms: u64,
    pub is_refused: bool,
    pub acknowledged: Option<(Handle, Moment)>,
    /// Its timer has been due, or its producer has said to commit it.
    pub is_released: bool,
    pub may_be_recalled: bool,
    pub recalled: Option<Moment>,
    /// A replica has said that it is no longer held.
    pub has_ended: bool,
    /// Its offset.
    pub seen: Option<(u64, Moment)>,
    /// The bytes of its run have been damaged.
    pub may_be_lost: bool,
    /// A repair may have lost the note that ended its hold.
    pub may_repeat: bool,
    /// By the group that shares its queue: when its latest lease was asked for and answered, and
    /// whether it has been acknowledged.
    pub lent: Option<((u64, u64), Moment)>,
    pub may_be_finished: bool,
    pub finished: Option<Moment>,
}

impl Sent {
    pub fn new(place: Place, kind: Kind, bytes: u64, origin: (u32, usize), at_ms: u64) -> Self {
        Self {
            place,
            kind,
            bytes,
            origin,
            at_ms,
            is_refused: false,
            acknowledged: None,
            is_released: kind == Kind::Plain,
            may_be_recalled: false,
            recalled: None,
            has_ended: false,
            seen: None,
            may_be_lost: false,
            may_repeat: false,
            lent: None,
            may_be_finished: false,
            finished: None,
        }
    }
}

pub(super) struct Queue {
    pub place: Place,
    pub retention: Retention,
    pub may_be_deleted: bool,
    /// The serial number at each offset, and the message's handle.
    pub seen: BTreeMap<u64, (u64, u64, Moment)>,
    /// The offsets that a group has been told are committed, and the last that it asked for. They ascend.
    pub commits: Vec<(u64, Moment)>,
    pub last_commit: u64,
}

#[derive(Default)]
pub(super) struct Model {
    pub sent: Vec<Sent>,
    pub queues: BTreeMap<QueueId, Queue>,
    handles: BTreeMap<u64, (u64, Moment)>,
    pub moment: Moment,
    /// What clients were told up to here must outlast a power loss.
    pub durable: Moment,
    /// The disk has been short of room, with leave to delete what has not expired.
    pub may_be_forced: bool,
}

impl Model {
    pub fn next_moment(&mut self) -> Moment {
        self.moment += 1;
        self.moment
    }

    pub fn message(&mut self, serial: u64) -> &mut Sent {
        let index =
            serial.checked_sub(FIRST_SERIAL).filter(|&index| index < self.sent.len() as u64);
        &mut self.sent[index.expect("a message that nobody sent was delivered") as usize]
    }

    pub fn serials(&self) -> Range<u64> {
        FIRST_SERIAL..FIRST_SERIAL + self.sent.len() as u64
    }

    pub fn handle_acknowledged(&mut self, serial: u64, offset: u64, handle: Handle) {
        let moment = self.next_moment();
        let sent = self.message(serial);
        sent.acknowledged = Some((handle, moment));
        if sent.kind == Kind::Plain {
            self.place(serial, offset, handle.0)
        } else {
            self.name(serial, handle.0)
        }
    }

    /// A consumer has been given the record.
    pub fn handle_delivered(&mut self, place: Place, record: &Record) {
        let sent = self.message(record.serial.get());
        assert_eq!(sent.place, place, "a message is in the wrong queue");
        assert!(!sent.is_refused, "a refused message was stored: {sent:?}");
        assert!(
            sent.is_released,
            "a message was delivered early, or against its producer's word: {sent:?}"
        );
        assert!(sent.recalled.is_none(), "a recalled message was delivered: {sent:?}");
        self.place(record.serial.get(), record.offset.get(), record.handle.get());
    }

    fn place(&mut self, serial: u64, offset: u64, handle: u64) {
        self.name(serial, handle);
        let moment = self.next_moment();
        let sent = self.message(serial);
        let (first, _) = *sent.seen.get_or_insert((offset, moment));
        assert!(
            first == offset || sent.may_repeat,
            "a message is at two offsets: {offset} and {sent:?}"
        );
        let queue = sent.place.queue;
        let seen = self
            .queues
            .get_mut(&queue)
            .unwrap()
            .seen
            .entry(offset)
            .or_insert((serial, handle, moment));
        assert_eq!(
            (seen.0, seen.1),
            (serial, handle),
            "offset {offset} of {queue:?} was used again"
        );
    }

    fn name(&mut self, serial: u64, handle: u64) {
        let moment = self.next_moment();
        assert_eq!(
            self.handles.entry(handle).or_insert((serial, moment)).0,
            serial,
            "a handle was used again"
        );
    }

    /// Checks a whole queue, as it has just been read. `unreadable` has the offsets that gave an error.
    pub fn check_queue(
        &mut self,
        place: Place,
        offsets: Range<u64>,
        records: &[Record],
        unreadable: &BTreeSet<u64>,
        now_ms: u64,
    ) {
        records.iter().for_each(|record| self.handle_delivered(place, record));
        let read: BTreeSet<_> = records.iter().map(|record| record.offset.get()).collect();
        let queue = &self.queues[&place.queue];
        for (&offset, &(serial, ..)) in &queue.seen {
            let sent = &self.sent[(serial - FIRST_SERIAL) as usize];
            assert!(
                offset < offsets.end,
                "{place:?} has gone back before offset {offset}: {sent:?}"
            );
            let may_be_gone =
                sent.may_be_lost || offset < offsets.start && self.may_expire(queue, sent, now_ms);
            assert!(
                read.contains(&offset) || unreadable.contains(&offset) || may_be_gone,
                "offset {offset} of {offsets:?} is lost: {sent:?}"
            );
        }
        let mut last = BTreeMap::new();
        for record in records {
            let sent = self.message(record.serial.get());
            if sent.kind == Kind::Plain {
                let in_order = last.keys().all(|&(run, _)| run <= sent.origin.0);
                assert!(
                    in_order
                        && last.insert(sent.origin, record.serial.get())
                            < Some(record.serial.get()),
                    "out of order: {sent:?}"
                );
            }
        }
    }

    pub fn may_expire(&self, queue: &Queue, sent: &Sent, now_ms: u64) -> bool {
        let all_bytes = || {
            self.sent
                .iter()
                .filter(|other| other.place == sent.place && !other.is_refused)
                .map(|other| other.bytes)
        };
        // A run expires as one, so what counts is all that was ever in the queue with the message.
        let is_over = |most| {
            let earlier = self.sent.iter().filter(|other| {
                other.place == sent.place
                    && other.seen.zip(sent.seen).is_some_and(|(other, own)| other.0 + 16 < own.0)
            });
            all_bytes().sum::<u64>() - earlier.map(|other| other.bytes).sum::<u64>() > most
        };
        self.may_be_forced
            || queue.retention.age_ms.is_some_and(|age_ms| now_ms >= sent.at_ms + age_ms)
            || queue.retention.bytes.is_some_and(is_over)
    }

    /// Whatever clients were told of the chosen logs after `moment` may no longer be so.
    pub fn forget_after(&mut self, moment: Moment, chosen: impl Fn(LogId) -> bool) {
        let is_late = |told: Moment| told > moment;
        self.handles
            .retain(|&handle, &mut (_, told)| !is_late(told) || !chosen(Handle(handle).log()));
        for queue in self.queues.values_mut().filter(|queue| chosen(queue.place.log)) {
            queue.seen.retain(|_, &mut (.., told)| !is_late(told));
            queue.commits.retain(|&(_, told)| !is_late(told));
        }
        for sent in self.sent.iter_mut().filter(|sent| chosen(sent.place.log)) {
            sent.acknowledged.take_if(|&mut (_, told)| is_late(told));
            sent.seen.take_if(|&mut (_, told)| is_late(told));
            sent.lent.take_if(|&mut (_, told)| is_late(told));
            sent.recalled.take_if(|&mut told| is_late(told));
            sent.finished.take_if(|&mut told| is_late(told));
        }
    }

    /// A repair has given up some notes. Messages may come again, but none may be passed over.
    pub fn forget_notes(&mut self) {
        self.queues.values_mut().for_each(|queue| queue.commits.clear());
        for sent in &mut self.sent {
            (sent.lent, sent.finished, sent.recalled, sent.may_repeat) =
                (None, None, None, sent.kind != Kind::Plain);
        }
    }
}

#[test]
fn what_was_promised_of_other_logs_is_not_forgotten() {
    let mut model = Model::default();
    for number in 0..2 {
        let place = Place { log: LogId(number as u16 + 1), queue: QueueId(number) };
        let (retention, seen, commits) = Default::default();
        let queue =
            Queue { place, retention, may_be_deleted: false, seen, commits, last_commit: 0 };
        model.queues.insert(place.queue, queue);
        model.sent.push(Sent::new(place, Kind::Plain, 1, (0, 0), 0));
        model.handle_acknowledged(FIRST_SERIAL + number, 0, Handle::new(place.log, 0));
    }
    model.forget_after(0, |log| log == LogId(1));
    assert!(model.sent.iter().map(|sent| sent.acknowledged.is_some()).eq([false, true]));
    assert!(model.queues.values().map(|queue| queue.seen.len()).eq([0, 1]));
    assert!(model.handles.keys().eq([&Handle::new(LogId(2), 0).0]));
}
