//! Does for one log what its core would: carries out its actions, in whatever order the seed says.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_runtime::disk::{Disk, PAGE_BYTES, Route};
use kerolox_store::{Action, Flush, Log, LogId, LogOptions, OpenError, Replay, Write};

use crate::MemoryDisk;
use crate::record::FORMATS;

pub struct Machine {
    pub disk: Arc<MemoryDisk>,
    pub random: fastrand::Rng,
    pub now: Now,
    /// While it is set, every write and sync of a segment fails.
    pub failing: bool,
    started: Vec<Action>,
    last_written: PathBuf,
}

impl Machine {
    pub const DIRECTORY: &str = "log";

    pub fn new(seed: u64) -> Self {
        Self {
            disk: Arc::default(),
            random: fastrand::Rng::with_seed(seed),
            now: Now { wall_ms: 1_700_000_000_000, steady_ms: 0 },
            failing: false,
            started: Vec::new(),
            last_written: PathBuf::new(),
        }
    }

    /// Kills any log that is running, and opens it again.
    pub fn open<T>(
        &mut self,
        options: LogOptions,
        state: &mut dyn Replay,
    ) -> Result<Log<T>, OpenError> {
        self.kill();
        Log::open(self.disk.clone(), Path::new(Self::DIRECTORY), LogId(1), FORMATS, options, state)
    }

    pub fn lose_power(&mut self) {
        self.kill();
        self.disk.lose_power(&mut self.random);
    }

    /// Each write that is under way may or may not reach the disk's cache.
    fn kill(&mut self) {
        for action in std::mem::take(&mut self.started) {
            if let Action::Write(write) = action
                && self.random.bool()
            {
                self.write(&write, false);
            }
        }
    }

    /// Finishes one of the log's actions. Returns false if it has none.
    pub fn step<T>(&mut self, log: &mut Log<T>) -> bool {
        self.start_actions(log);
        if self.started.is_empty() {
            return false;
        }
        let failure = || Err(io::Error::other("a simulated failure"));
        match self.started.swap_remove(self.random.usize(..self.started.len())) {
            Action::Write(write) if self.failing => {
                log.handle_written(write.end_position, failure(), self.now)
            }
            Action::Write(write) => {
                self.write(&write, log.flush() == Flush::Sync);
                log.handle_written(write.end_position, Ok(()), self.now);
            }
            Action::Sync if self.failing => log.handle_synced(failure()),
            Action::Sync => log.handle_synced(self.disk.open(&self.last_written).unwrap().sync()),
            Action::Job(job) => log.handle_finished(job.run(), self.now),
        }
        true
    }

    /// Runs the log until it has nothing left to do at the current time.
    pub fn settle<T>(&mut self, log: &mut Log<T>) {
        while self.step(log) {}
    }

    /// Starts what the log asks for, and checks that its writes may run together.
    pub fn start_actions<T>(&mut self, log: &mut Log<T>) {
        while let Some(action) = log.poll_action(self.now) {
            if let Action::Write(new) = &action {
                assert_eq!((new.offset % PAGE_BYTES, new.length as u64 % PAGE_BYTES), (0, 0));
                for earlier in &self.started {
                    let Action::Write(earlier) = earlier else { continue };
                    assert!(earlier.offset + earlier.length as u64 <= new.offset, "writes overlap");
                    assert!(earlier.route == Route::Ring && new.route == Route::Ring);
                }
                self.last_written = new.path().to_owned();
            }
            self.started.push(action);
        }
    }

    fn write(&self, write: &Write, durable: bool) {
        let file = self.disk.open(write.path()).unwrap();
        if let Some(space) = &write.allocate {
            file.set_length(space.end.max(file.length().unwrap())).unwrap();
        }
        let mut pages = vec![0xBB; write.length];
        write.fill(&mut pages);
        if durable {
            self.disk.write_durably(write.path(), &pages, write.offset);
        } else {
            file.write_at(&pages, write.offset).unwrap();
        }
    }
}
