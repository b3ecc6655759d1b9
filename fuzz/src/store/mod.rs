//! What the store's targets share: a real log to tamper with, and what must then hold of it.

mod sample;
mod trial;

use std::path::{Path, PathBuf};

use kerolox_simulation::Machine;
use kerolox_store::{Flush, Log, LogOptions, QueueId, Replay};

pub use sample::Sample;
pub use trial::{check, open_and_read, repair};

const QUEUES: [QueueId; 2] = [QueueId(0), QueueId(1)];
const OPTIONS: LogOptions = LogOptions {
    role: kerolox_store::Role::Master,
    flush: Flush::Sync,
    segment_bytes: 8 << 10,
    cache_bytes: 1 << 10,
    snapshot_interval_bytes: 1 << 30,
    margin_bytes: 1 << 10,
};
const MAX_STEPS: usize = 10_000;

pub fn path(name: &str) -> PathBuf {
    Path::new(Machine::DIRECTORY).join(name)
}

/// An owner to whom anything makes sense that does not start with 0xFF.
struct Owner;

impl Replay for Owner {
    fn restore(&mut self, snapshot: &[u8]) -> Option<()> {
        self.apply(snapshot)
    }

    fn apply(&mut self, note: &[u8]) -> Option<()> {
        (note.first() != Some(&0xFF)).then_some(())
    }

    fn hold(&mut self, _: u64, _: u64, _: u64) -> Option<()> {
        Some(())
    }
}

fn settle(machine: &mut Machine, log: &mut Log<()>) {
    for _ in 0..MAX_STEPS {
        while log.poll_committed().is_some() || log.poll_readable().is_some() {}
        log.offer_holds(machine.now, Default::default);
        log.offer_snapshot(machine.now, || b"state".into());
        if !machine.step(log) {
            return;
        }
    }
    panic!("the log never comes to rest");
}
