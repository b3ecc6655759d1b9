//! Compares a broker whose disk is well with the model.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use kerolox_runtime::Now;
use kerolox_simulation::record::{self, Record};
use kerolox_store::{Handle, KeyQuery, LogId, ReadError};

use super::clients::{BRIEF, KEPT, LEASE_MS, PASSING, PULLER, TOPICS};
use super::model::{FIRST_SERIAL, Kind};
use super::world::World;
use crate::message::{Message, MessageRequest, QueueRequest, Reply};
use crate::{Audit, Error, GroupId, Outcome, Place, Pulled};

impl World {
    /// Nothing is lost or wrong, and service has resumed.
    pub fn verify(&mut self) {
        self.rest(500);
        assert!(self.process().connections.is_idle(), "a request was never answered");
        let first = self.model.sent.len();
        TOPICS.into_iter().for_each(|topic| self.send(topic, Kind::Plain));
        self.settle();
        let sent = &self.model.sent[first..];
        assert!(
            sent.len() >= TOPICS.len() && sent.iter().all(|sent| sent.acknowledged.is_some()),
            "sends have not resumed: {sent:?}"
        );
        self.check_contents();
    }

    /// All that a slave can be asked about too.
    pub fn check_contents(&mut self) {
        let passing = self.places(PASSING);
        let has_passing = !passing.is_empty();
        assert!(
            self.clients.has_passing.is_none_or(|told| told == has_passing),
            "a change to a topic was lost"
        );
        // A deletion that was in doubt and has not happened must have cost no message.
        for place in passing {
            self.model.queues.get_mut(&place.queue).unwrap().may_be_deleted = false;
        }
        self.read_everything(false);
        self.check_offsets();
    }

    /// Every hold ends as it should, every shared message is lent, and what has expired is let go of.
    pub fn finish(&mut self) {
        let due = self.model.sent.iter().filter_map(|sent| {
            if let Kind::Timer { due_ms } = sent.kind { Some(due_ms) } else { None }
        });
        self.set_clock(Now { wall_ms: due.fold(self.now.wall_ms, u64::max), ..self.now });
        // Long enough for a rebuild of the index, and for a held message that was unreadable to be tried again.
        self.rest(7_000);
        self.read_everything(false);
        self.rest(self.policies.retention.age_ms + 3_000);
        self.read_everything(false);
        self.drain_shared();
        let (shared, model) = (self.places(KEPT)[0], &self.model);
        for sent in
            model.sent.iter().filter(|sent| sent.acknowledged.is_some() && !sent.may_be_lost)
        {
            let queue = &model.queues[&sent.place.queue];
            let is_owed = sent.kind != Kind::Half(Outcome::Rollback)
                && !sent.may_be_recalled
                && !model.may_expire(queue, sent, self.now.steady_ms);
            assert!(
                !is_owed || sent.seen.is_some(),
                "a held message was never delivered: {sent:?}"
            );
            assert!(
                !is_owed || sent.place != shared || sent.may_be_finished,
                "a message was never lent: {sent:?}"
            );
        }
        for place in self.places(BRIEF) {
            let offsets = self
                .call(place.log, |reply| Message::Queue(place, QueueRequest::Offsets(reply)))
                .unwrap();
            assert!(offsets.is_empty(), "{offsets:?} have not expired");
        }
        self.tally();
    }

    /// Once the broker has stopped.
    pub fn check_store(&mut self) {
        let damage = Audit::check(&self.directory(), &|_| {}).unwrap();
        assert!(damage.is_empty(), "a check finds damage where there is none: {damage:?}");
    }

    /// Returns whether some read was refused, which only `is_damaged` allows.
    pub fn read_everything(&mut self, is_damaged: bool) -> bool {
        let (mut was_refused, catalog) = (false, &self.process().cores[0].catalog);
        let existing: BTreeSet<_> =
            catalog.topics().flat_map(|topic| &topic.places).map(|place| place.queue).collect();
        let queues = self.model.queues.values().filter(|queue| !queue.may_be_deleted);
        // A repair finds a topic only for a queue that has messages.
        for (place, is_known) in
            Vec::from_iter(queues.map(|queue| (queue.place, existing.contains(&queue.place.queue))))
        {
            let (mut offsets, mut records, mut unreadable) =
                (u64::MAX..u64::MAX, Vec::new(), BTreeSet::new());
            let mut offset = 0;
            while is_known && offset < offsets.end {
                let records_at_once = self.random.u32(1..40);
                let pull = |reply| {
                    Message::Queue(
                        place,
                        QueueRequest::Pull(Self::pull_request(offset, records_at_once), reply),
                    )
                };
                match self.call(place.log, pull) {
                    Ok(Pulled { offsets: now, found, .. }) => {
                        records.extend(found.iter().flat_map(record::parse));
                        (offsets, offset) =
                            (now, found.map_or_else(|moved| moved, |found| found.next_offset));
                    }
                    Err(Error::Read(_)) if is_damaged => {
                        unreadable.insert(offset);
                        offsets = self
                            .call(place.log, |reply| {
                                Message::Queue(place, QueueRequest::Offsets(reply))
                            })
                            .unwrap();
                        offset += 1;
                    }
                    Err(error) => panic!("cannot read {place:?} at {offset}: {error}"),
                }
            }
            self.model.check_queue(place, offsets, &records, &unreadable, self.now.steady_ms);
            if !unreadable.is_empty() {
                self.count("refused reads");
                was_refused = true;
            }
            if let Some(record) = self.random.choice(&records).filter(|_| !is_damaged) {
                self.check_finding(place, record);
            }
        }
        was_refused
    }

    /// By its handle, its id and its offset.
    fn check_finding(&mut self, place: Place, record: &Record) {
        let (handle, offset) = (Handle(record.handle.get()), record.offset.get());
        let found = self
            .call(place.log, |reply| Message::Stored(handle, MessageRequest::Find(reply)))
            .unwrap();
        let query = KeyQuery::new(b"", &record.serial.to_bytes(), 0..=u64::MAX, 4);
        let by_id =
            self.call(place.log, |reply| Message::Search(place.log, query.clone(), reply)).unwrap();
        let by_offset = self
            .call(place.log, |reply| Message::Queue(place, QueueRequest::MessageAt(offset, reply)))
            .unwrap();
        // A pass of expiry may have been under way.
        if self
            .call(place.log, |reply| Message::Queue(place, QueueRequest::Offsets(reply)))
            .unwrap()
            .contains(&offset)
        {
            assert_eq!(
                found.map(|found| Record::of(found.record.bytes())),
                Some(*record),
                "a handle finds nothing"
            );
            assert!(
                by_id.iter().any(|found| Record::of(found.record.bytes()) == *record),
                "an id finds nothing: {record:?}"
            );
            assert_eq!(by_offset.map(|found| found.stored_ms), Some(record.stored_ms.get()));
        }
    }

    pub fn group_offset(&mut self, place: Place, group: GroupId) -> Option<u64> {
        let (group, zero_if_young) = (Some(group), false);
        let request = |reply| QueueRequest::GroupOffset { group, zero_if_young, reply };
        self.call(place.log, |reply| Message::Queue(place, request(reply))).unwrap()
    }

    fn check_offsets(&mut self) {
        for place in TOPICS.into_iter().flat_map(|topic| self.places(topic)).collect::<Vec<_>>() {
            let offset = self.group_offset(place, PULLER).unwrap_or(0);
            let queue = &self.model.queues[&place.queue];
            let told = queue.commits.iter().map(|&(offset, _)| offset).max().unwrap_or(0);
            assert!(
                (told..=queue.last_commit).contains(&offset),
                "a group's offset is {offset}, and it was told {told}"
            );
        }
    }

    fn drain_shared(&mut self) {
        self.acknowledge();
        self.rest(LEASE_MS);
        let mut idle_rounds = 0;
        // A round may only start a read from the disk, or pass over what a repair removed.
        while idle_rounds < 4 {
            let before = self.model.moment;
            self.borrow(KEPT);
            self.settle();
            idle_rounds = if self.model.moment > before + 1 { 0 } else { idle_rounds + 1 };
            self.acknowledge();
            self.settle();
        }
    }

    fn tally(&mut self) {
        for path in self.disk().paths() {
            match path.to_string_lossy() {
                name if name.ends_with("-0.cleaned") => self.count("deleted stretches"),
                name if name.ends_with(".cleaned") => self.count("cleaned files"),
                _ => {}
            }
        }
        let brief = self.places(BRIEF);
        for serial in FIRST_SERIAL..self.model.serials().end {
            match self.model.message(serial) {
                sent if sent.seen.is_none() => {}
                sent if brief.contains(&sent.place) => self.count("expired messages"),
                sent if matches!(sent.kind, Kind::Timer { .. }) => self.count("timers delivered"),
                sent if matches!(sent.kind, Kind::Half(_)) => self.count("transactions delivered"),
                _ => {}
            }
        }
    }

    /// Waits for the answer. As a client would, it asks again while the index is being rebuilt.
    pub fn call<T: 'static>(
        &mut self,
        log: LogId,
        request: impl Fn(Reply<T>) -> Message,
    ) -> Result<T, Error> {
        let mut tries = 0;
        loop {
            let answer = Rc::new(RefCell::new(None));
            let slot = answer.clone();
            self.ask(log, &request, move |_, answer| _ = slot.replace(Some(answer)));
            self.settle();
            match answer.take().expect("a request was never answered") {
                Err(Error::Read(ReadError::Index)) if tries < 2 => self.count("index rebuilds"),
                answer => return answer,
            }
            tries += 1;
        }
    }
}
