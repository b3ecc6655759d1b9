//! A host on a simulated disk, with a clock that jumps.

mod arrivals;
mod holds;
mod leases;
mod locks;

use kerolox_simulation::Machine;
use kerolox_simulation::record::{self, Record};
use kerolox_store::{Flush, LogOptions, QueueId};

use super::*;
use crate::message::QueueRequest;
use crate::{GroupId, Limits, Place, Pull, Pulled, TagFilter, Topic, TopicSettings};

const QUEUE: QueueId = QueueId(0);
const GROUP: GroupId = GroupId(7);
const OPTIONS: LogOptions = LogOptions {
    role: kerolox_store::Role::Master,
    flush: Flush::Sync,
    segment_bytes: 1 << 20,
    cache_bytes: 1 << 20,
    snapshot_interval_bytes: 2 << 10,
    margin_bytes: 4 << 10,
};

const POLICIES: Policies = Policies {
    checks: CheckPolicy { interval_ms: 30_000, max_answers: 2 },
    retention: RetentionPolicy { age_ms: 3_600_000, dead_letter_age_ms: 0 },
};
const PEER: PeerId = PeerId { core: 0, serial: 1 };

struct Rig {
    machine: Machine,
    host: Host,
    out: Outbox,
}

impl Rig {
    fn open(mut machine: Machine) -> Self {
        let mut ledger = Ledger::default();
        let log = machine.open(OPTIONS, &mut ledger).unwrap();
        ledger.schedule_timers(&log).unwrap();
        Self {
            machine,
            host: Host::new((LogId(1), 1), log, ledger, POLICIES),
            out: Outbox::default(),
        }
    }

    fn new() -> Self {
        Self::open(Machine::new(1))
    }

    fn after_power_loss(mut self) -> Self {
        self.machine.lose_power();
        Self::open(self.machine)
    }

    fn wait(&mut self, ms: u64) {
        self.machine.now = self.machine.now.after(ms);
        self.host.handle_tick(self.machine.now, &mut self.out);
        while self.step() {}
    }

    /// Finishes one thing that the host is waiting for.
    fn step(&mut self) -> bool {
        self.host.advance(self.machine.now, &mut self.out);
        let Some(errand) = self.host.errands.pop_front() else {
            return self.machine.step(&mut self.host.log);
        };
        errand(&self.host.log)()(&mut self.host, &mut self.out);
        true
    }

    fn send(&mut self, tag: u8) {
        let mut batch = Batch::default();
        Record::new(1, 10, tag).push_to(&mut batch, QUEUE, None);
        self.host.handle_append(0, batch, self.machine.now);
        self.wait(0);
    }

    fn ask(&mut self, request: QueueRequest) {
        self.host.handle_request(QUEUE, request, self.machine.now, &mut self.out);
        self.host.advance(self.machine.now, &mut self.out);
    }

    fn answer<T: 'static>(&mut self) -> Option<Result<T, Error>> {
        self.out.0.drain(..).find_map(|(_, message)| match message {
            Message::Answer { answer, .. } => Some(*answer.downcast().unwrap()),
            _ => None,
        })
    }

    fn pull(&mut self, offset: u64, tag: &str, wait_ms: u64) {
        let (filter, limits) = (TagFilter::any_of([tag]), Limits { records: 32, bytes: 1 << 20 });
        self.ask(QueueRequest::Pull(
            Pull { peer: PEER, group: GROUP, offset: offset as i64, filter, limits, wait_ms },
            Reply::new(0, 0),
        ));
    }

    /// The offsets that a pull returned, and where it says to go on.
    fn pulled(&mut self) -> Option<(Vec<u64>, u64)> {
        let found = self.answer::<Pulled>()?.unwrap().found.unwrap();
        Some((
            record::parse(&found).iter().map(|record| record.offset.get()).collect(),
            found.next_offset,
        ))
    }

    fn group_offset(&mut self) -> Option<u64> {
        self.ask(QueueRequest::GroupOffset {
            group: Some(GROUP),
            zero_if_young: true,
            reply: Reply::new(0, 0),
        });
        self.answer().unwrap().unwrap()
    }

    fn commit(&mut self, offset: u64, reply: Option<Reply<()>>) {
        self.ask(QueueRequest::Commit { group: GROUP, offset, reply });
    }
}

#[test]
fn a_new_group_is_told_zero_until_the_first_message_is_ten_minutes_old() {
    let mut rig = Rig::new();
    rig.wait(3_600_000);
    assert_eq!(rig.group_offset(), Some(0));
    rig.send(b'a');
    rig.wait(599_999);
    rig.send(b'a');
    let mut rig = rig.after_power_loss();
    assert_eq!(rig.group_offset(), Some(0));
    rig.wait(1);
    assert_eq!(rig.group_offset(), None);
}

#[test]
fn a_commit_is_answered_once_it_is_written() {
    let mut rig = Rig::new();
    rig.commit(5, None);
    rig.commit(5, Some(Reply::new(0, 0)));
    assert!(rig.answer::<()>().is_none());
    rig.wait(0);
    rig.answer::<()>().unwrap().unwrap();
    assert_eq!(rig.after_power_loss().group_offset(), Some(5));
}

#[test]
fn a_commit_that_nobody_waits_for_is_written_within_half_a_second() {
    let mut rig = Rig::new();
    for offset in 1..=20 {
        rig.commit(offset, None);
        assert_eq!(rig.group_offset(), Some(offset));
        rig.wait(25);
    }
    assert!(rig.after_power_loss().group_offset() >= Some(1));
}

#[test]
fn a_log_at_its_limit_of_offsets_moves_those_it_has_and_takes_no_more_until_some_are_deleted() {
    let mut rig = Rig::new();
    let fill = |rig: &mut Rig, queues: std::ops::Range<u64>| {
        let offsets = &mut rig.host.ledger.offsets;
        for queue in queues {
            (0..1_000).for_each(|group| offsets.set(QueueId(queue), GroupId(group), 0, 0));
            offsets.poll_unwritten(true, 0);
        }
    };
    let refusals = |rig: &mut Rig, group| {
        rig.ask(QueueRequest::Commit { group, offset: 5, reply: Some(Reply::new(0, 0)) });
        let commit = rig.answer::<()>();
        rig.ask(QueueRequest::Reset { group, offset: 5, reply: Reply::new(0, 0) });
        [commit, rig.answer()].map(|answer| matches!(answer, Some(Err(Error::TooMany { .. }))))
    };
    fill(&mut rig, 0..offsets::MAX_OFFSETS as u64 / 1_000);
    assert_eq!(refusals(&mut rig, GROUP), [false; 2]);
    assert_eq!(rig.group_offset(), Some(5));
    assert_eq!(refusals(&mut rig, GroupId(1_000)), [true; 2]);

    rig.host.ledger.offsets.forget_queue(QueueId(1));
    assert!(rig.host.ledger.offsets.admit(QUEUE, GroupId(1_000)).is_ok());
    fill(&mut rig, 1..2);
    assert_eq!(refusals(&mut rig, GroupId(1_000)), [true; 2]);
    rig.host.handle_change(&Change::DeleteGroup("g".into(), GROUP), rig.machine.now, &mut rig.out);
    assert_eq!(refusals(&mut rig, GroupId(1_000)), [false; 2]);
}

#[test]
fn a_long_poll_is_woken_only_by_a_match() {
    let mut rig = Rig::new();
    rig.pull(0, "b", 15_000);
    rig.send(b'a');
    assert_eq!(rig.pulled(), None);
    rig.send(b'b');
    assert_eq!(rig.pulled(), Some((vec![1], 2)));
}

#[test]
fn each_long_poll_ends_at_its_own_time_and_never_early() {
    let mut rig = Rig::new();
    rig.pull(0, "b", 2_000);
    rig.pull(0, "b", 1_000);
    rig.send(b'a');
    for _ in 0..2 {
        rig.wait(999);
        assert_eq!(rig.pulled(), None);
        rig.wait(2);
        assert_eq!(rig.pulled(), Some((vec![], 1)));
        rig.machine.now.steady_ms -= 1;
    }
}

#[test]
fn a_short_poll_waits_for_the_disk_but_not_for_a_message() {
    let mut rig = Rig::new();
    rig.send(b'a');
    let mut rig = rig.after_power_loss();
    rig.pull(1, "a", 0);
    assert_eq!(rig.pulled(), Some((vec![], 1)));
    rig.pull(0, "a", 0);
    assert_eq!(rig.pulled(), None);
    rig.wait(0);
    assert_eq!(rig.pulled(), Some((vec![0], 1)));
}

#[test]
fn deleting_a_topic_ends_its_waits() {
    let mut rig = Rig::new();
    let places = vec![Place { log: LogId(1), queue: QUEUE }];
    let topic = std::sync::Arc::new(Topic {
        name: "t".into(),
        settings: TopicSettings::with_queues(1),
        places,
        labels: Default::default(),
    });
    rig.host.handle_change(&Change::PutTopic(topic.clone()), rig.machine.now, &mut rig.out);
    rig.pull(0, "a", 15_000);
    rig.host.handle_change(&Change::DeleteTopic(topic), rig.machine.now, &mut rig.out);
    assert!(matches!(rig.answer::<Pulled>(), Some(Err(Error::Deleted))));
}

#[test]
fn a_long_poll_that_skips_a_backlog_is_answered_at_once() {
    let mut rig = Rig::new();
    rig.send(b'a');
    rig.pull(0, "b", 15_000);
    assert_eq!(rig.pulled(), Some((vec![], 1)));
}

#[test]
fn a_peers_long_polls_can_be_ended() {
    let mut rig = Rig::new();
    rig.pull(0, "a", 15_000);
    rig.host.end_waits_of(PeerId { serial: 2, ..PEER }, rig.machine.now, &mut rig.out);
    assert_eq!(rig.pulled(), None);
    rig.host.end_waits_of(PEER, rig.machine.now, &mut rig.out);
    assert_eq!(rig.pulled(), Some((vec![], 0)));
}

#[test]
fn a_reset_overrules_the_consumers_commits_until_a_pull_has_been_told_of_it() {
    let mut rig = Rig::new();
    (0..3).for_each(|_| rig.send(b'a'));
    rig.pull(3, "a", 15_000);
    rig.ask(QueueRequest::Reset { group: GROUP, offset: 1, reply: Reply::new(0, 0) });
    assert_eq!(rig.pulled(), Some((vec![], 3)));
    rig.wait(0);
    let mut rig = rig.after_power_loss();
    rig.commit(3, None);
    rig.pull(3, "a", 0);
    assert_eq!(rig.answer::<Pulled>().unwrap().unwrap().found.err(), Some(1));
    assert_eq!(rig.group_offset(), Some(1));
    rig.commit(2, None);
    assert_eq!(rig.group_offset(), Some(2));
}

#[test]
fn a_members_commit_that_was_begun_before_a_reset_does_not_undo_it() {
    let mut rig = Rig::new();
    let begun_ms = rig.machine.now.steady_ms;
    rig.ask(QueueRequest::Reset { group: GROUP, offset: 1, reply: Reply::new(0, 0) });
    rig.wait(0);
    assert!(matches!(rig.answer::<()>(), Some(Ok(()))));
    let mut commit = |offset, begun_ms| {
        let (bookmark, reply) = (Some(Bookmark { offset, remark: None }), Reply::new(0, 0));
        rig.ask(QueueRequest::SetBookmark { group: GROUP, bookmark, begun_ms, reply });
        rig.wait(0);
        (rig.answer::<()>().unwrap().is_ok(), rig.group_offset())
    };
    assert_eq!(commit(3, Some(begun_ms)), (false, Some(1)));
    assert_eq!(commit(4, Some(begun_ms + 1)), (true, Some(4)));
    assert_eq!(commit(3, Some(begun_ms)), (false, Some(4)));
    assert_eq!(commit(5, None), (true, Some(5)));
}
