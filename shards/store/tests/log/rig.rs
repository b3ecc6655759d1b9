//! A log, the machine that it runs on, and a model of what it has acknowledged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kerolox_simulation::Machine;
use kerolox_simulation::record::{self, Record};
use kerolox_store::{
    Batch, Flush, Found, Handle, KeyQuery, Limits, Log, LogOptions, OpenError, QueueId, ReadError,
    Replay, TagFilter,
};

pub const QUEUE: QueueId = QueueId(0);
pub const ASYNC: Flush = Flush::Async { interval_ms: 500 };

pub fn options(flush: Flush) -> LogOptions {
    LogOptions {
        role: kerolox_store::Role::Master,
        flush,
        segment_bytes: 1 << 20,
        cache_bytes: 64 << 10,
        snapshot_interval_bytes: 1 << 30,
        margin_bytes: 16 << 10,
    }
}

/// An owner's state that shows a note being lost, repeated or reordered.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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

    fn hold(&mut self, value: u64, _: u64, _: u64) -> Option<()> {
        self.apply(&[value as u8])
    }
}

pub enum Contents {
    Records(Vec<(QueueId, Record)>),
    Note(u8),
}

pub struct Rig {
    pub machine: Machine,
    pub options: LogOptions,
    pub log: Log<Contents>,
    /// As the committed batches leave them.
    pub notes: Notes,
    /// With their offsets and handles filled in, and the time of the acknowledgement.
    pub acknowledged: BTreeMap<QueueId, Vec<(Record, u64)>>,
    pub refused: usize,
    /// The numbers of the records that are held.
    pub held: Vec<u64>,
    serial: u64,
}

impl Rig {
    pub fn new(seed: u64, options: LogOptions) -> Self {
        let (mut machine, mut notes) = (Machine::new(seed), Notes::default());
        let log = machine.open(options, &mut notes).unwrap();
        Self {
            machine,
            options,
            log,
            notes,
            acknowledged: BTreeMap::new(),
            refused: 0,
            held: Vec::new(),
            serial: 0,
        }
    }

    pub fn reopen(&mut self) -> Result<(), OpenError> {
        self.notes = Notes::default();
        self.log = self.machine.open(self.options, &mut self.notes)?;
        Ok(())
    }

    pub fn close(&mut self) {
        self.log.close();
        self.settle();
        assert!(self.log.is_closed());
    }

    pub fn record(&mut self, length: u32, tag: u8) -> Record {
        self.serial += 1;
        Record::new(self.serial, length, tag)
    }

    pub fn submit(&mut self, records: Vec<(QueueId, Record)>) {
        let mut batch = Batch::default();
        records.iter().for_each(|(queue, record)| record.push_to(&mut batch, *queue, None));
        self.log.submit(batch, Contents::Records(records));
    }

    pub fn submit_note(&mut self, note: u8) {
        self.log.submit(Batch::note(vec![note]), Contents::Note(note));
    }

    /// Stores `blocks` blocks of `records` records each in [`QUEUE`].
    pub fn fill(&mut self, blocks: usize, records: usize, length: u32) {
        self.fill_queue(QUEUE, blocks, records, length);
    }

    pub fn fill_queue(&mut self, queue: QueueId, blocks: usize, records: usize, length: u32) {
        for _ in 0..blocks {
            let records = (0..records).map(|_| (queue, self.record(length, b'a'))).collect();
            self.submit(records);
            self.settle();
        }
    }

    pub fn settle(&mut self) {
        self.collect();
        while self.machine.step(&mut self.log) {
            self.collect();
        }
        self.collect();
    }

    pub fn wait(&mut self, ms: u64) {
        self.machine.now = self.machine.now.after(ms);
        self.log.handle_tick(self.machine.now);
        self.settle();
    }

    /// A tick at a time, as on a core.
    pub fn pass(&mut self, ms: u64) {
        (0..ms / 20).for_each(|_| self.wait(20));
    }

    /// What the log's files take, derived ones included.
    pub fn disk_bytes(&self) -> usize {
        self.machine.disk.paths().iter().map(|path| self.machine.disk.read(path).len()).sum()
    }

    pub fn collect(&mut self) {
        while let Some(committed) = self.log.poll_committed() {
            let records = match committed.token {
                Contents::Records(records) => records,
                Contents::Note(note) => {
                    self.notes.0.push(note);
                    continue;
                }
            };
            for ((queue, mut record), placed) in records.into_iter().zip(committed.batch.places()) {
                let Some(placed) = placed.filter(|_| committed.result.is_ok()) else {
                    self.refused += 1;
                    continue;
                };
                record.offset.set(placed.first_offset);
                record.handle.set(placed.first_handle.0);
                self.acknowledged
                    .entry(queue)
                    .or_default()
                    .push((record, self.machine.now.steady_ms));
            }
        }
        self.log.offer_holds(self.machine.now, || self.held.iter().copied().collect());
        self.log.offer_snapshot(self.machine.now, || self.notes.0.clone());
    }

    pub fn read(
        &mut self,
        queue: QueueId,
        offset: u64,
        filter: &TagFilter,
        limits: Limits,
    ) -> Result<Found, ReadError> {
        loop {
            match self.log.read(queue, offset, filter, limits)? {
                Some(found) => return Ok(found),
                None => assert!(self.machine.step(&mut self.log), "a read waits for nothing"),
            }
        }
    }

    /// In reads of random sizes.
    pub fn read_all(
        &mut self,
        queue: QueueId,
        filter: &TagFilter,
    ) -> Result<Vec<Record>, ReadError> {
        let (mut offset, mut records) = (self.log.span(queue).unwrap().offsets.start, Vec::new());
        while offset < self.log.span(queue).unwrap().offsets.end {
            let random = &mut self.machine.random;
            let limits = Limits { records: random.u32(1..200), bytes: random.usize(1..300_000) };
            let found = self.read(queue, offset, filter, limits)?;
            let read = record::parse(&found);
            assert!(
                read.len() <= 1
                    || read.len() <= limits.records as usize && found.length_bytes <= limits.bytes
            );
            assert!(found.next_offset > offset);
            offset = found.next_offset;
            records.extend(read);
        }
        Ok(records)
    }

    /// Checks that [`QUEUE`] holds what was acknowledged, and no more.
    pub fn check(&mut self) {
        let stored = self.read_all(QUEUE, &TagFilter::default()).unwrap();
        stored.iter().step_by(stored.len() / 100 + 1).for_each(|record| self.check_key(record));
        assert!(
            stored
                .iter()
                .map(identity)
                .eq(self.acknowledged[&QUEUE].iter().map(|(r, _)| identity(r)))
        );
    }

    /// The numbers of the newest messages with the key.
    pub fn search(&self, key: &[u8], limit: usize) -> Result<Vec<u64>, ReadError> {
        let found = self.log.search_keys(KeyQuery::new(b"", key, 0..=u64::MAX, limit)).run()?;
        Ok(found.iter().map(number_of).collect())
    }

    pub fn check_key(&self, record: &Record) {
        assert_eq!(
            self.search(&record.serial.to_bytes(), 9).unwrap(),
            [Handle(record.handle.get()).number()]
        );
    }

    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(Machine::DIRECTORY).join(name)
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        let is_segment =
            |path: &PathBuf| path.extension().is_some_and(|suffix| suffix == "segment");
        self.machine.disk.paths().into_iter().filter(is_segment).collect()
    }
}

pub fn identity(record: &Record) -> (u64, u64, u64) {
    (record.serial.get(), record.offset.get(), record.handle.get())
}

pub fn number_of(stored: &kerolox_store::Stored) -> u64 {
    Handle(Record::of(stored.record.bytes()).handle.get()).number()
}
