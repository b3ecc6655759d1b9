//! A small log with every kind of file, as the store wrote it. It is the same in every run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kerolox_simulation::Machine;
use kerolox_simulation::record::Record;
use kerolox_store::{Batch, Log, QueueId, Retention};

use super::{OPTIONS, Owner, QUEUES, settle};

pub struct Sample {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// The serial number of the record at each queue and offset.
    pub(super) written: BTreeMap<(QueueId, u64), u64>,
}

impl Sample {
    /// It ends with a snapshot if it `is_closed`, and otherwise with blocks that follow one.
    pub fn write(is_closed: bool) -> Self {
        // The log draws its lineage from this.
        fastrand::seed(1);
        let mut machine = Machine::new(1);
        let log = machine.open(OPTIONS, &mut Owner).unwrap();
        let mut writer = Writer { machine, log, written: BTreeMap::new() };
        let [kept, expiring] = QUEUES;
        writer.log.add_queue(kept, Retention::default());
        writer.log.add_queue(expiring, Retention { age_ms: Some(1), ..Retention::default() });
        (0..8).for_each(|_| writer.store(&[(kept, 10), (expiring, 700)]));
        (0..60).for_each(|_| writer.wait_a_second());
        (0..12).for_each(|_| writer.store(&[(kept, 500), (kept, 0), (expiring, 20)]));
        writer.log.close();
        settle(&mut writer.machine, &mut writer.log);
        if !is_closed {
            writer.log = writer.machine.open(OPTIONS, &mut Owner).unwrap();
            (0..3).for_each(|_| writer.store(&[(kept, 30), (expiring, 5)]));
        }
        let disk = &writer.machine.disk;
        let files = disk.paths().into_iter().map(|path| (path.clone(), disk.read(&path)));
        let sample = Self { files: files.collect(), written: writer.written };
        assert!(sample.paths("cleaned").count() > 0 && sample.paths("segment").count() > 1);
        sample
    }

    pub fn paths(&self, ending: &str) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().filter(move |path| path.to_string_lossy().ends_with(ending))
    }

    /// A machine with a copy of the files.
    pub fn machine(&self) -> Machine {
        let machine = Machine::new(1);
        for (path, bytes) in &self.files {
            machine.disk.tamper(path, |file| file.clone_from(bytes));
        }
        machine
    }
}

struct Writer {
    machine: Machine,
    log: Log<()>,
    written: BTreeMap<(QueueId, u64), u64>,
}

impl Writer {
    /// One record of each length in its queue, and a note.
    fn store(&mut self, records: &[(QueueId, u32)]) {
        let mut batch = Batch::default();
        for &(queue, length) in records {
            let serial = self.written.len() as u64;
            let offset = self.written.keys().filter(|(other, _)| *other == queue).count() as u64;
            self.written.insert((queue, offset), serial);
            Record::new(serial, length, b'a').push_to(&mut batch, queue, None);
        }
        batch.push_note(b"note");
        self.log.submit(batch, ());
        settle(&mut self.machine, &mut self.log);
    }

    fn wait_a_second(&mut self) {
        self.machine.now = self.machine.now.after(1_000);
        self.log.handle_tick(self.machine.now);
        settle(&mut self.machine, &mut self.log);
    }
}
