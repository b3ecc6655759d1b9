//! Producers and consumers. They use the broker as a front end does, and tell the model what they hear.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};

use kerolox_simulation::record::{self, Record};
use kerolox_store::{Batch, Handle, Limits, LogId, TagFilter, WriteError};

use super::model::{FIRST_SERIAL, Kind, Queue, Sent};
use super::world::World;
use crate::message::{Command, Edit, Message, MessageRequest, QueueRequest, Reply};
use crate::{
    Borrow, Error, GroupId, GroupSettings, Hold, Lent, Outcome, PeerId, Place, Pull, Pulled,
    StoredMessage, TopicRetention, TopicSettings,
};

pub(super) const KEPT: &str = "kept";
pub(super) const BRIEF: &str = "brief";
const SIZED: &str = "sized";
const DEAD: &str = "dead";
/// It is made and deleted all along.
pub(super) const PASSING: &str = "passing";
pub(super) const TOPICS: [&str; 4] = [KEPT, BRIEF, SIZED, DEAD];
/// The first commits offsets, and the second shares queues.
pub(super) const PULLER: GroupId = GroupId(0);
pub(super) const SHARER: GroupId = GroupId(1);
pub(super) const LEASE_MS: u64 = 3_000;

type Handler = Box<dyn FnOnce(&mut World, Box<dyn Any + Send + Sync>)>;

#[derive(Default)]
pub(super) struct Clients {
    /// Serial numbers and offsets that have been lent.
    pub borrowed: Vec<(u64, u64)>,
    /// Whether the passing topic exists, unless a change to it has not been answered.
    pub has_passing: Option<bool>,
}

/// The requests that one process has yet to answer.
#[derive(Default)]
pub(super) struct Connections {
    calls: BTreeMap<usize, Handler>,
    calls_made: usize,
    /// The serial numbers in each batch that a core has sent to a log.
    away: BTreeMap<(usize, LogId), VecDeque<Vec<u64>>>,
    is_editing: bool,
}

impl Connections {
    pub fn is_idle(&self) -> bool {
        self.calls.is_empty() && self.away.values().all(VecDeque::is_empty)
    }
}

impl World {
    pub fn set_up(&mut self) {
        for name in TOPICS {
            let (settings, replace) = (self.settings_of(name), false);
            self.edit(Edit::PutTopic { name: name.into(), settings, replace }, |_, result| {
                result.unwrap()
            });
        }
        for name in ["puller", "sharer"] {
            self.edit(
                Edit::PutGroup {
                    name: name.into(),
                    settings: GroupSettings::default(),
                    replace: false,
                },
                |_, result| result.unwrap(),
            );
        }
        self.settle();
    }

    /// One thing that an application might do.
    pub fn act(&mut self) {
        if self.streams.is_some() {
            return self.act_on_streams();
        } else if self.mail.is_some() {
            return self.act_on_mail();
        }
        let wall_ms = self.now.wall_ms;
        match self.random.u8(..40) {
            0..14 => self.send(BRIEF, Kind::Plain),
            14..18 => self.send(KEPT, Kind::Plain),
            18..21 => self.send(SIZED, Kind::Plain),
            21..23 => self.send(PASSING, Kind::Plain),
            23..26 => {
                let (topic, horizon_ms) =
                    self.random.choice([(KEPT, 1_000), (KEPT, 100_000), (BRIEF, 10_000)]).unwrap();
                let due_ms = wall_ms + self.random.u64(1..horizon_ms);
                self.send(topic, Kind::Timer { due_ms });
            }
            26..28 => {
                let outcome = if self.random.bool() { Outcome::Commit } else { Outcome::Rollback };
                self.send(KEPT, Kind::Half(outcome));
            }
            28..30 => self.end_hold(),
            30..32 => self.commit(),
            32..34 => self.pull(),
            34..36 => {
                let topic = if self.random.bool() { KEPT } else { BRIEF };
                self.borrow(topic);
            }
            36..38 => self.acknowledge(),
            38 => self.send_back(),
            _ => self.change_passing(),
        }
    }

    pub fn receive(&mut self, core: usize, message: Message) {
        match message {
            Message::Answer { call, answer } => {
                self.process().connections.calls.remove(&call).unwrap()(self, answer)
            }
            Message::Appended { log, batch, result } if self.streams.is_some() => {
                self.handle_bundle((core, log), batch, result)
            }
            Message::Appended { log, batch, result } if self.mail.is_some() => {
                self.handle_copy(log, batch, result)
            }
            Message::Tell { notice: crate::Notice::Letters(consumer, letters), .. } => {
                self.handle_letters(consumer as usize, letters)
            }
            Message::Appended { log, batch, result } => {
                let away = self.process().connections.away.get_mut(&(core, log));
                let serials = away.and_then(VecDeque::pop_front).unwrap();
                for (serial, placed) in serials.into_iter().zip(batch.places()) {
                    match (&result, placed) {
                        (Ok(()), Some(placed)) => self.model.handle_acknowledged(
                            serial,
                            placed.first_offset,
                            placed.first_handle,
                        ),
                        (Err(WriteError::InDoubt(_) | WriteError::Unconfirmed), _) => {}
                        _ => self.model.message(serial).is_refused = true,
                    }
                }
                if let Err(WriteError::Full) = result {
                    self.count("sends refused for room");
                }
            }
            Message::Undecided(handle) => self.find(handle, move |world, found| {
                if let Ok(Some(half)) = found {
                    world.decide(Record::of(half.record.bytes()).serial.get(), handle);
                }
            }),
            _ => {}
        }
    }

    /// Sends a request from the first core, and later hands `then` its answer.
    pub fn ask<T: 'static>(
        &mut self,
        log: LogId,
        request: impl FnOnce(Reply<T>) -> Message,
        then: impl FnOnce(&mut Self, Result<T, Error>) + 'static,
    ) {
        let process = self.process();
        process.connections.calls_made += 1;
        let call = process.connections.calls_made;
        if let Err(refusal) = process.send(0, log, request(Reply::new(0, call))) {
            return then(self, Err(refusal));
        }
        let handler: Handler = Box::new(|world, answer| then(world, *answer.downcast().unwrap()));
        process.connections.calls.insert(call, handler);
    }

    /// Sends a request that has no answer, not even a refusal.
    fn post(&mut self, log: LogId, request: Message) {
        _ = self.process().send(0, log, request);
    }

    /// The queues of a topic, which the model has from then on.
    pub fn places(&mut self, name: &str) -> Vec<Place> {
        let Some(topic) = self.process().cores[0].catalog.topic(name).cloned() else {
            return Vec::new();
        };
        // A replica may have recovered a topic that nobody was told of, whose ids are yet to be used.
        if name == PASSING && !self.process().log(LogId::METADATA).is_confirmed() {
            return Vec::new();
        }
        let retention = self.policies.retention.apply(&topic.settings);
        for &place in &topic.places {
            let may_be_deleted = name == PASSING && self.clients.has_passing.is_none();
            let queue = Queue {
                place,
                retention,
                may_be_deleted,
                seen: BTreeMap::new(),
                commits: Vec::new(),
                last_commit: 0,
            };
            self.model.queues.entry(place.queue).or_insert(queue);
        }
        topic.places.clone()
    }

    /// A few messages to one queue, from any core.
    pub fn send(&mut self, topic: &str, kind: Kind) {
        let Some(place) = self.any_place(topic) else { return };
        let (cores, run) = (self.process().cores.len(), self.process().run);
        let (origin, mut batch, mut serials) =
            (self.random.usize(..cores), Batch::default(), Vec::new());
        if !self.process().is_writable(origin) {
            return;
        }
        let hold = match kind {
            Kind::Plain => None,
            Kind::Timer { due_ms } => Some(Hold::Timer { due_ms }),
            Kind::Half(_) => Some(Hold::Transaction { wait_ms: 1_000 }),
        };
        // Rarely, enough to be written beside another block.
        let longest = if self.random.u16(..600) == 0 && topic == BRIEF {
            200_000
        } else {
            1 << self.random.u32(2..12)
        };
        for _ in 0..self.random.u8(1..4) {
            let serial = self.model.serials().end;
            let record =
                Record::new(serial, self.random.u32(..longest), self.random.u8(b'a'..b'd'));
            record.push_to(&mut batch, place.queue, hold.map(Hold::encode));
            serials.push(serial);
            self.model.sent.push(Sent::new(
                place,
                kind,
                record.stored_bytes() as u64,
                (run, origin),
                self.now.steady_ms,
            ));
        }
        let (process, log) = (self.process(), place.log);
        process.connections.away.entry((origin, log)).or_default().push_back(serials);
        process.send(origin, log, Message::Append { origin, log, batch }).unwrap();
    }

    pub fn pull_request(offset: u64, records: u32) -> Pull {
        let (peer, limits) = (PeerId { core: 0, serial: 1 }, Limits { records, bytes: 64 << 10 });
        Pull {
            peer,
            group: PULLER,
            offset: offset as i64,
            filter: TagFilter::default(),
            limits,
            wait_ms: 0,
        }
    }

    pub fn borrow(&mut self, topic: &str) {
        let Some(&place) = self.places(topic).first() else { return };
        let (asked, asked_ms) = (self.model.next_moment(), self.now.steady_ms);
        let (filter, limits) = (TagFilter::default(), Limits { records: 8, bytes: 64 << 10 });
        let terms = Borrow {
            group: SHARER,
            filter,
            limits,
            token: asked,
            declined_token: u64::MAX,
            duration_ms: LEASE_MS,
            ordered: false,
            start: crate::Start::First,
        };
        self.ask(
            place.log,
            |reply| Message::Queue(place, QueueRequest::Borrow(terms, reply)),
            move |world, lent: Result<Lent, _>| {
                let Ok(Lent { parts, messages }) = lent else { return };
                world.trace(format_args!("lends {messages:?} of {place:?}, asked at {asked_ms}"));
                let records: Vec<_> =
                    parts.iter().flat_map(|part| record::parse_bytes(part.bytes())).collect();
                assert!(
                    records
                        .iter()
                        .map(|record| record.offset.get())
                        .eq(messages.iter().map(|&(offset, _)| offset))
                );
                for (record, (offset, deliveries)) in records.iter().zip(messages) {
                    world.model.handle_delivered(place, record);
                    let (moment, now_ms) = (world.model.next_moment(), world.now.steady_ms);
                    let sent = world.model.message(record.serial.get());
                    assert!(
                        sent.may_repeat || sent.finished.is_none_or(|finished| finished > asked),
                        "lent after its acknowledgement: {sent:?}"
                    );
                    // A master that was frozen may answer after its successor has lent them again.
                    let could_be_apart = |&((then_asked_ms, then_told_ms), _): &((u64, u64), _)| {
                        then_asked_ms + LEASE_MS <= now_ms || asked_ms + LEASE_MS <= then_told_ms
                    };
                    assert!(
                        sent.may_repeat || sent.lent.as_ref().is_none_or(could_be_apart),
                        "lent to two at once: {sent:?}"
                    );
                    sent.lent = sent.lent.max(Some(((asked_ms, now_ms), moment)));
                    world.clients.borrowed.push((record.serial.get(), offset));
                    if deliveries > 1 {
                        world.count("messages lent again");
                    }
                }
            },
        );
    }

    pub fn acknowledge(&mut self) {
        if !self.process().is_writable(0) {
            return;
        }
        for (serial, offset) in std::mem::take(&mut self.clients.borrowed) {
            let sent = self.model.message(serial);
            let place = sent.place;
            sent.may_be_finished = true;
            self.ask(
                place.log,
                |reply| {
                    Message::Queue(
                        place,
                        QueueRequest::Acknowledge {
                            group: SHARER,
                            offsets: vec![offset],
                            in_order: false,
                            reply,
                        },
                    )
                },
                move |world, ended| {
                    if ended.is_ok_and(|ended| ended) {
                        world.model.message(serial).finished = Some(world.model.next_moment());
                    }
                },
            );
        }
    }

    fn any_place(&mut self, topic: &str) -> Option<Place> {
        let places = self.places(topic);
        self.random.choice(places)
    }

    fn any_acknowledged(&mut self, wanted: impl Fn(&Sent) -> bool) -> Option<(u64, Handle)> {
        let sent = (FIRST_SERIAL..).zip(&self.model.sent).filter(|(_, sent)| wanted(sent));
        self.random.choice(Vec::from_iter(
            sent.filter_map(|(serial, sent)| Some((serial, sent.acknowledged?.0))),
        ))
    }

    fn find(
        &mut self,
        handle: Handle,
        then: impl FnOnce(&mut Self, Result<Option<StoredMessage>, Error>) + 'static,
    ) {
        self.ask(handle.log(), |reply| Message::Stored(handle, MessageRequest::Find(reply)), then);
    }

    fn end_hold(&mut self) {
        let Some((serial, handle)) = self.any_acknowledged(|sent| sent.kind != Kind::Plain) else {
            return;
        };
        let is_writable = self.process().is_writable(0);
        let sent = self.model.message(serial);
        if let Kind::Half(_) = sent.kind {
            return self.decide(serial, handle);
        }
        sent.may_be_recalled |= is_writable;
        self.ask(
            handle.log(),
            |reply| Message::Stored(handle, MessageRequest::Recall(reply)),
            move |world, recalled| {
                if recalled.is_ok_and(|recalled| recalled) {
                    let moment = world.model.next_moment();
                    let sent = world.model.message(serial);
                    assert!(
                        sent.seen.is_none() || sent.may_repeat,
                        "a delivered message was recalled: {sent:?}"
                    );
                    sent.recalled = (!sent.may_repeat).then_some(moment);
                    world.count("recalls");
                }
            },
        );
    }

    /// A producer always gives the same outcome first. The opposite one follows, and must not count.
    fn decide(&mut self, serial: u64, handle: Handle) {
        let sent = self.model.message(serial);
        let Kind::Half(outcome) = sent.kind else { panic!("a check is about {sent:?}") };
        sent.is_released |= outcome == Outcome::Commit;
        for outcome in
            [outcome, if outcome == Outcome::Commit { Outcome::Rollback } else { Outcome::Commit }]
        {
            self.post(handle.log(), Message::Stored(handle, MessageRequest::Settle(outcome)));
        }
    }

    fn commit(&mut self) {
        let topic = self.random.choice(TOPICS).unwrap();
        let Some(place) = self.any_place(topic) else { return };
        let queue = self.model.queues.get_mut(&place.queue).unwrap();
        queue.last_commit += 1;
        let (offset, group) = (queue.last_commit, PULLER);
        if self.random.bool() {
            return self.post(
                place.log,
                Message::Queue(place, QueueRequest::Commit { group, offset, reply: None }),
            );
        }
        self.ask(
            place.log,
            |reply| {
                Message::Queue(place, QueueRequest::Commit { group, offset, reply: Some(reply) })
            },
            move |world, written| {
                let moment = world.model.next_moment();
                world
                    .model
                    .queues
                    .get_mut(&place.queue)
                    .unwrap()
                    .commits
                    .extend(written.map(|()| (offset, moment)));
            },
        );
    }

    fn pull(&mut self) {
        let topic = self.random.choice(TOPICS).unwrap();
        let Some(place) = self.any_place(topic) else { return };
        let end = self.model.queues[&place.queue].seen.keys().last().map_or(0, |last| last + 1);
        let pull = Self::pull_request(self.random.u64(..=end), self.random.u32(1..20));
        self.ask(
            place.log,
            |reply| Message::Queue(place, QueueRequest::Pull(pull, reply)),
            move |world, pulled| {
                if let Ok(Pulled { found: Ok(found), .. }) = pulled {
                    record::parse(&found)
                        .iter()
                        .for_each(|record| world.model.handle_delivered(place, record));
                }
            },
        );
    }

    /// A consumer fails a message: it is found by its handle, and a copy goes to another queue.
    fn send_back(&mut self) {
        let Some((serial, handle)) = self.any_acknowledged(|sent| sent.kind == Kind::Plain) else {
            return;
        };
        self.find(handle, move |world, found| {
            let Ok(Some(found)) = found else { return };
            assert_eq!(
                Record::of(found.record.bytes()).serial.get(),
                serial,
                "a handle found the wrong message"
            );
            let (what, topic, kind) = match world.random.bool() {
                true => ("retries", KEPT, Kind::Timer { due_ms: world.now.wall_ms + 2_000 }),
                false => ("dead letters", DEAD, Kind::Plain),
            };
            world.send(topic, kind);
            world.count(what);
        });
    }

    fn change_passing(&mut self) {
        let mut processes = self.nodes.iter().flat_map(|node| &node.process);
        if processes.any(|process| process.connections.is_editing) || !self.process().is_writable(0)
        {
            return;
        }
        self.process().connections.is_editing = true;
        let places = self.places(PASSING);
        places.iter().for_each(|place| {
            self.model.queues.get_mut(&place.queue).unwrap().may_be_deleted = true
        });
        let edit = match places.is_empty() {
            true => Edit::PutTopic {
                name: PASSING.into(),
                settings: self.settings_of(PASSING),
                replace: false,
            },
            false => Edit::DeleteTopic(PASSING.into()),
        };
        self.clients.has_passing = None;
        self.edit(edit, move |world, result| {
            world.clients.has_passing = result.is_ok().then_some(places.is_empty());
            world.process().connections.is_editing = false;
        });
    }

    pub fn edit(&mut self, edit: Edit, then: impl FnOnce(&mut Self, Result<(), Error>) + 'static) {
        self.ask(LogId::METADATA, |reply| Message::Control(Command::Edit(edit, reply)), then);
    }

    fn settings_of(&self, name: &str) -> TopicSettings {
        let retention = TopicRetention {
            age_ms: [KEPT, SIZED, PASSING].contains(&name).then_some(TopicRetention::FOR_EVER_MS),
            bytes: (name == SIZED).then_some(3_000),
            has_dead_letters: name == DEAD,
            ..TopicRetention::default()
        };
        TopicSettings { retention, ..TopicSettings::with_queues(if name == DEAD { 1 } else { 2 }) }
    }
}
