//! Producers. They give up waiting whenever they like, as a client does when its request times out.

use std::collections::VecDeque;

use kerolox_simulation::bundle::{self, Member};
use kerolox_store::{Batch, LogId, Mark, Producer, Purpose, Rejection, WriteError};

use super::{Sent, TRANSACTORS, Transaction};
use crate::message::{Command, Message};
use crate::simulator::world::World;
use crate::{Bookmark, Error, GroupId, Intent, Place};

const KEYS: u8 = 6;
const TIMEOUT_MS: u64 = 8_000;

#[derive(Clone)]
pub(super) struct Parcel {
    place: Place,
    mark: Mark,
    members: Vec<Member>,
}

/// Its members' serial numbers.
pub(super) struct Away(Vec<u64>);

/// Idempotent, on one queue.
pub(super) struct Writer {
    producer: Producer,
    place: Place,
    sequence: i32,
    pub unanswered: VecDeque<Parcel>,
}

#[derive(Default)]
pub(super) struct Transactor {
    producer: Option<Producer>,
    /// For each of the simulation's queues.
    sequences: [i32; 4],
    stage: Stage,
    /// Its transaction, and what that sends.
    number: usize,
    parcels: Vec<Parcel>,
    /// The last request, whose answer alone moves it on.
    asked: u32,
    is_waiting: bool,
    /// What it had yet to hear of when it started afresh.
    zombie: Vec<Parcel>,
}

#[derive(Default, Clone, Copy)]
enum Stage {
    #[default]
    Idle,
    Adding,
    Sending,
    Ending {
        commits: bool,
    },
}

impl Writer {
    pub fn new(id: i64, place: Place) -> Self {
        Self {
            producer: Producer { id, epoch: 0 },
            place,
            sequence: 0,
            unanswered: VecDeque::new(),
        }
    }
}

impl World {
    pub(in crate::simulator) fn act_on_streams(&mut self) {
        let (writer, transactor) = (self.random.usize(..4), self.random.usize(..TRANSACTORS));
        match self.random.u8(..10) {
            0..3 => self.write(writer),
            3 => self.send_again(writer),
            _ => self.transact(transactor),
        }
    }

    fn parcel(
        &mut self,
        place: Place,
        (producer, sequence): (Producer, i32),
        transaction: Option<usize>,
    ) -> Parcel {
        let members = Vec::from_iter((0..self.random.u8(1..5)).map(|_| {
            let member = Member::new(
                self.streams().sent.len() as u64,
                self.random.u8(..KEYS),
                self.random.u8(..6) == 0,
            );
            self.streams().sent.push(Sent {
                member,
                place,
                transaction,
                offset: None,
                is_acknowledged: false,
            });
            member
        }));
        let purpose = Purpose::Messages { sequence, is_transactional: transaction.is_some() };
        Parcel { place, mark: Mark { producer, purpose }, members }
    }

    fn is_answered(&mut self, parcel: &Parcel) -> bool {
        parcel
            .members
            .iter()
            .all(|it| self.streams().sent[it.serial.get() as usize].is_acknowledged)
    }

    fn post_parcel(&mut self, Parcel { place, mark, members }: Parcel) {
        let (mut batch, process) = (Batch::default(), self.process());
        bundle::push_to(&mut batch, place.queue, mark, &members);
        let (origin, log, run) =
            (mark.producer.id as usize % process.cores.len(), place.log, process.run);
        if process.send(origin, log, Message::Append { origin, log, batch }).is_ok() {
            let away = Away(members.iter().map(|it| it.serial.get()).collect());
            self.streams().away.entry((run, origin, log)).or_default().push_back(away);
        }
    }

    fn forget_answered(&mut self, writer: usize) {
        while let Some(first) = self.streams().writers[writer].unanswered.front().cloned()
            && self.is_answered(&first)
        {
            self.streams().writers[writer].unanswered.pop_front();
        }
    }

    fn write(&mut self, writer: usize) {
        self.forget_answered(writer);
        let Writer { producer, place, sequence, ref unanswered } = self.streams().writers[writer];
        // A new producer may start anywhere, so nothing may overtake its first bundle.
        let is_new = unanswered
            .front()
            .is_some_and(|it| matches!(it.mark.purpose, Purpose::Messages { sequence: 0, .. }));
        if is_new || unanswered.len() == 5 {
            return self.send_again(writer);
        }
        let parcel = self.parcel(place, (producer, sequence), None);
        let own = &mut self.streams().writers[writer];
        own.sequence += parcel.members.len() as i32;
        own.unanswered.push_back(parcel.clone());
        self.post_parcel(parcel);
    }

    pub(super) fn send_again(&mut self, writer: usize) {
        self.forget_answered(writer);
        self.streams().writers[writer]
            .unanswered
            .clone()
            .into_iter()
            .for_each(|it| self.post_parcel(it));
    }

    pub(in crate::simulator) fn handle_bundle(
        &mut self,
        (core, log): (usize, LogId),
        batch: Batch,
        result: Result<(), WriteError>,
    ) {
        let run = self.process().run;
        let Away(serials) =
            self.streams().away.get_mut(&(run, core, log)).and_then(VecDeque::pop_front).unwrap();
        match batch.outcomes().next().unwrap() {
            _ if result.is_err() => {}
            Ok(placed) => {
                (placed.messages == 0).then(|| self.count("repeats recognised"));
                for (serial, offset) in serials.into_iter().zip(placed.first_offset..) {
                    let sent = &mut self.streams().sent[serial as usize];
                    let known = *sent.offset.get_or_insert(offset);
                    assert_eq!(known, offset, "it has two offsets: {sent:?}");
                    sent.is_acknowledged = true;
                }
            }
            Err(Some(Rejection::OutOfOrder)) => self.count("bundles out of order"),
            Err(Some(_)) => self.count("zombies refused"),
            Err(None) => panic!("no queue is deleted"),
        }
    }

    fn transact(&mut self, index: usize) {
        let (gives_up, restarts) = (self.random.u8(..4) == 0, self.random.u8(..25) == 0);
        let own = &mut self.streams().transactors[index];
        if own.is_waiting && !gives_up {
            return;
        }
        let (Some(producer), stage, number) =
            (own.producer.filter(|_| !restarts), own.stage, own.number)
        else {
            return self.start_afresh(index);
        };
        let places = self.streams().places.clone();
        match stage {
            Stage::Idle => {
                std::mem::take(&mut self.streams().transactors[index].zombie)
                    .into_iter()
                    .for_each(|it| self.post_parcel(it));
                let (number, sequences) = (
                    self.streams().transactions.len(),
                    self.streams().transactors[index].sequences,
                );
                self.streams()
                    .transactions
                    .push(Transaction { transactor: index, ..Transaction::default() });
                let parcels =
                    Vec::from_iter((0..4).map(|at| {
                        self.parcel(places[at], (producer, sequences[at]), Some(number))
                    }));
                let own = &mut self.streams().transactors[index];
                own.sequences =
                    std::array::from_fn(|at| sequences[at] + parcels[at].members.len() as i32);
                (own.number, own.parcels, own.stage) = (number, parcels, Stage::Adding);
                self.transact(index);
            }
            Stage::Adding => self.request(
                index,
                Intent::Add(producer, places, Default::default()),
                |world, index, _| {
                    world.streams().transactors[index].stage = Stage::Sending;
                    world.transact(index);
                },
            ),
            Stage::Sending => {
                let mut parcels = self.streams().transactors[index].parcels.clone();
                parcels.retain(|it| !self.is_answered(it));
                if !parcels.is_empty() {
                    return parcels.into_iter().for_each(|it| self.post_parcel(it));
                }
                let offsets =
                    vec![(places[index], Bookmark { offset: number as u64, remark: None })];
                self.request(
                    index,
                    Intent::AddOffsets(producer, (GroupId(index as u64), None), offsets),
                    |world, index, _| {
                        world.streams().transactors[index].stage =
                            Stage::Ending { commits: world.random.u8(..3) > 0 };
                        world.transact(index);
                    },
                );
            }
            Stage::Ending { commits } => {
                let transaction = &mut self.streams().transactions[number];
                std::mem::replace(&mut transaction.may_commit, commits)
                    .then(|| self.count("ends in doubt"));
                let end = Intent::End { producer, commits, connection: Default::default() };
                self.request(index, end, move |world, index, _| {
                    world.count(if commits { "commits" } else { "aborts" });
                    world.streams().transactions[number].has_committed |= commits;
                    world.streams().transactors[index].stage = Stage::Idle;
                });
            }
        }
    }

    pub(super) fn start_afresh(&mut self, index: usize) {
        let (unused_id, own) = (self.random.i64(100..), &mut self.streams().transactors[index]);
        *own = Transactor {
            zombie: std::mem::take(&mut own.parcels),
            asked: own.asked,
            ..Transactor::default()
        };
        self.request(
            index,
            Intent::Start { timeout_ms: TIMEOUT_MS, unused_id, current: None },
            |world, index, producer| world.streams().transactors[index].producer = Some(producer),
        );
    }

    fn request(
        &mut self,
        index: usize,
        intent: Intent,
        then: impl FnOnce(&mut Self, usize, Producer) + 'static,
    ) {
        let own = &mut self.streams().transactors[index];
        (own.asked, own.is_waiting) = (own.asked + 1, true);
        let (asked, name) = (own.asked, index.to_string().into());
        let request = |reply| Message::Control(Command::Transact(name, Box::new(intent), reply));
        self.ask(LogId::METADATA, request, move |world, answer| {
            let own = &mut world.streams().transactors[index];
            if own.asked == asked {
                own.is_waiting = false;
                match answer {
                    Ok(producer) => then(world, index, producer),
                    Err(Error::Misstep(_)) => own.producer = None,
                    Err(_) => {}
                }
            }
        });
    }
}
