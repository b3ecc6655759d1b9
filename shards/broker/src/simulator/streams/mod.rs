//! A simulation of its own for bundles: producers that send again whatever they have not heard of, transactions that
//! span logs, and compaction. It has the same faults, but for damage and jumps of the clock.

mod actors;
mod checks;

use std::collections::{BTreeMap, VecDeque};

use kerolox_simulation::bundle::Member;
use kerolox_store::{Compaction, Flush, LogId};

use super::seeds::Batch;
use super::world::World;
use crate::message::Edit;
use crate::{GroupSettings, Place, TopicRetention, TopicSettings};
use actors::{Transactor, Writer};

const WHOLE: &str = "whole";
const COMPACTED: &str = "compacted";
const TRANSACTORS: usize = 2;

const MUST_HAPPEN: &[&str] = &[
    "kills",
    "power losses",
    "repeats recognised",
    "bundles out of order",
    "commits",
    "aborts",
    "zombies refused",
    "ends in doubt",
    "superseded messages",
    "tombstones removed",
    "cleaned files",
];

#[derive(Default)]
pub(super) struct Streams {
    /// Two queues of each topic.
    places: Vec<Place>,
    writers: Vec<Writer>,
    transactors: Vec<Transactor>,
    /// By serial number.
    sent: Vec<Sent>,
    transactions: Vec<Transaction>,
    /// What each run of a process has yet to answer, by the core that sent it and its log.
    away: BTreeMap<(u32, usize, LogId), VecDeque<actors::Away>>,
}

#[derive(Debug)]
struct Sent {
    member: Member,
    place: Place,
    transaction: Option<usize>,
    /// Once it has been acknowledged, or read.
    offset: Option<u64>,
    is_acknowledged: bool,
}

#[derive(Debug, Default)]
struct Transaction {
    transactor: usize,
    may_commit: bool,
    /// It has been acknowledged, or some of it has been read.
    has_committed: bool,
}

impl World {
    /// At the master.
    pub(super) fn set_up_streams(&mut self) {
        let compaction =
            Compaction { lag_ms: self.random.u64(..2_000), tombstone_ms: 1_000, new_percent: 0 };
        let topics = [(WHOLE, None), (COMPACTED, Some(compaction))].map(|(name, compaction)| {
            let retention =
                TopicRetention { compaction, never_expires: true, ..TopicRetention::default() };
            Edit::PutTopic {
                name: name.into(),
                settings: TopicSettings { retention, ..TopicSettings::with_queues(2) },
                replace: false,
            }
        });
        let group = |number: usize| Edit::PutGroup {
            name: number.to_string().into(),
            settings: GroupSettings::default(),
            replace: false,
        };
        for edit in topics.into_iter().chain((0..TRANSACTORS).map(group)) {
            self.edit(edit, |_, result| result.unwrap());
        }
        self.settle();
        let catalog = &self.process().cores[0].catalog;
        let places = Vec::from_iter(
            [WHOLE, COMPACTED].iter().flat_map(|name| catalog.topic(name).unwrap().places.clone()),
        );
        let writers = places.iter().zip(0..).map(|(&place, id)| Writer::new(id, place)).collect();
        let transactors = (0..TRANSACTORS).map(|_| Transactor::default()).collect();
        self.streams = Some(Streams { places, writers, transactors, ..Streams::default() });
    }

    fn streams(&mut self) -> &mut Streams {
        self.streams.as_mut().expect("it has been set up")
    }

    fn run_streams(&mut self) {
        // Otherwise a power cut may take what has been acknowledged, and nothing here would hold.
        self.messages.flush = Flush::Sync;
        self.deletes_unexpired = false;
        self.restart();
        self.set_up_streams();
        for _ in 0..self.random.u32(3..8) {
            self.work_under_faults();
            self.check_streams();
        }
        self.finish_streams();
        self.stop();
        self.check_store();
    }
}

#[test]
fn bundles_are_stored_once_and_transactions_are_whole_after_every_fault() {
    let batch = Batch { test: "stored_once", quick: 0..150, must_happen: MUST_HAPPEN };
    batch.run(|seed, is_traced| {
        let mut world = World { is_traced, ..World::new(seed, None) };
        world.run_streams();
        world
    });
}

#[test]
fn bundles_and_transactions_are_the_same_under_any_master() {
    let batch = Batch {
        test: "any_master",
        quick: 0..25,
        must_happen: &["failovers", "repeats recognised", "commits", "ends in doubt"],
    };
    batch.run(|seed, is_traced| {
        let mut world =
            World { is_traced, deletes_unexpired: false, ..World::with_replicas(seed, None) };
        world.run_streams_with_replicas();
        world
    });
}
