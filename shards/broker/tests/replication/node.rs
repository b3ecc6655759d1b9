//! One replica of one log, on a simulated disk.

use std::collections::{BTreeMap, BTreeSet};

use kerolox_broker::InSync;
use kerolox_simulation::Machine;
use kerolox_simulation::record::{self, Record};
use kerolox_store::{
    Flush, Limits, Log, LogOptions, QueueId, Replay, ReplicaId, Replicated, Retention, Role,
    TagFilter,
};

pub const KEPT: QueueId = QueueId(0);
/// Its messages soon expire, so that segments are cleaned and slaves are overtaken.
pub const BRIEF: QueueId = QueueId(1);

/// What the controller has decided.
#[derive(Debug, Clone, Default)]
pub struct Decision {
    pub version: u64,
    pub epoch: u64,
    pub master: ReplicaId,
    pub in_sync: BTreeSet<ReplicaId>,
}

pub enum Sent {
    Kept(Record),
    Brief,
    Note(u64),
}

/// Every note, in order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Notes(pub Vec<u8>);

impl Replay for Notes {
    fn restore(&mut self, snapshot: &[u8]) -> Option<()> {
        self.0.clear();
        self.apply(snapshot)
    }

    fn apply(&mut self, note: &[u8]) -> Option<()> {
        self.0.extend(note);
        Some(())
    }

    fn hold(&mut self, _: u64, _: u64, _: u64) -> Option<()> {
        None
    }
}

/// What clients have been told, by any node.
#[derive(Default)]
pub struct Told {
    pub serials: BTreeMap<u64, u64>,
    pub notes: Vec<u64>,
}

impl Told {
    fn add(&mut self, offset: u64, serial: u64) {
        assert_eq!(
            *self.serials.entry(offset).or_insert(serial),
            serial,
            "offset {offset} has been used twice"
        );
    }
}

pub struct Node {
    pub id: ReplicaId,
    pub machine: Machine,
    pub log: Log<Sent>,
    pub notes: Notes,
    /// It may be out of date.
    pub known: Decision,
    pub in_sync: InSync,
    /// Its reader's next offset.
    pub read_to: u64,
    options: LogOptions,
}

impl Node {
    pub fn new(id: ReplicaId, random: &mut fastrand::Rng) -> Self {
        let options = LogOptions {
            role: Role::Slave,
            flush: Flush::Sync,
            segment_bytes: 1 << random.u32(13..=17),
            cache_bytes: 1 << random.u32(8..=18),
            snapshot_interval_bytes: 1 << random.u32(13..=19),
            margin_bytes: 4 << 10,
        };
        let (mut machine, mut notes) = (Machine::new(random.u64(..)), Notes::default());
        let (log, in_sync) =
            (machine.open(options, &mut notes).unwrap(), InSync::new(1, 2, machine.now));
        Self { id, machine, log, notes, known: Decision::default(), in_sync, read_to: 0, options }
    }

    pub fn is_master(&self) -> bool {
        self.known.master == self.id
    }

    /// Kills the log, and opens it in the role that the node knows of.
    pub fn reopen(&mut self) {
        let role = if self.is_master() { Role::SyncMaster } else { Role::Slave };
        (self.notes, self.read_to) = (Notes::default(), 0);
        self.log = self.machine.open(LogOptions { role, ..self.options }, &mut self.notes).unwrap();
        self.log.add_queue(KEPT, Retention::default());
        self.log.add_queue(BRIEF, Retention { age_ms: Some(1_000), ..Retention::default() });
        self.in_sync = InSync::new(1, 2, self.machine.now);
    }

    /// Returns a master's proposal for the in-sync set.
    pub fn tick(&mut self, ms: u64) -> Option<(u64, BTreeSet<ReplicaId>)> {
        self.machine.now = self.machine.now.after(ms);
        self.log.handle_tick(self.machine.now);
        self.is_master().then_some(())?;
        self.in_sync.handle_decided(self.known.version, &self.known.in_sync - &[self.id].into());
        self.in_sync.review(self.machine.home().log, &mut self.log, self.machine.now);
        self.in_sync.poll_proposal(self.machine.now)
    }

    /// Takes its disk a step further, and does what a log's owner does.
    pub fn step(&mut self, told: &mut Told) {
        self.machine.step(&mut self.log);
        while self.log.poll_readable().is_some() {}
        self.log.replay_copied(&mut self.notes);
        while let Some(committed) = self.log.poll_committed() {
            committed.result.unwrap();
            match committed.token {
                Sent::Kept(record) => told.add(
                    committed.batch.places().flatten().next().unwrap().first_offset,
                    record.serial.get(),
                ),
                Sent::Note(serial) => {
                    self.notes.apply(&serial.to_le_bytes());
                    told.notes.push(serial);
                }
                Sent::Brief => {}
            }
        }
        self.log.offer_holds(self.machine.now, Default::default);
        self.log.offer_snapshot(self.machine.now, || self.notes.0.clone());
        assert!(!self.log.has_failed());
    }

    pub fn read(&mut self, told: &mut Told) {
        let limits = Limits { records: 32, bytes: 1 << 20 };
        if self.log.is_confirmed()
            && let Some(found) =
                self.log.read(KEPT, self.read_to, &TagFilter::default(), limits).unwrap()
        {
            for record in record::parse(&found) {
                assert_eq!(record.offset.get(), self.read_to);
                told.add(self.read_to, record.serial.get());
                self.read_to += 1;
            }
        }
    }
}
