//! One log's disk, clock and driver.

use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{
    DiskPolicy, Home, Log, LogId, LogOptions, OpenError, Recovery, Replay, Volume,
};

use crate::record::FORMATS;
use crate::{Driver, MemoryDisk};

pub struct Machine {
    pub disk: MemoryDisk,
    pub random: fastrand::Rng,
    pub now: Now,
    /// For the next start.
    pub policy: DiskPolicy,
    driver: Driver,
}

impl Machine {
    pub const DIRECTORY: &str = "log";

    pub fn new(seed: u64) -> Self {
        Self {
            disk: MemoryDisk::default(),
            random: fastrand::Rng::with_seed(seed),
            now: Now { wall_ms: 1_700_000_000_000, steady_ms: 0 },
            policy: DiskPolicy::default(),
            driver: Driver::default(),
        }
    }

    pub fn home(&self) -> Home {
        Home {
            log: LogId(1),
            disk: Arc::new(self.disk.clone()),
            directory: Self::DIRECTORY.into(),
            formats: FORMATS,
        }
    }

    /// Kills any log that is running, and opens it again.
    pub fn open<T>(
        &mut self,
        options: LogOptions,
        state: &mut dyn Replay,
    ) -> Result<Log<T>, OpenError> {
        self.driver.kill(&self.disk, &mut self.random);
        Recovery::run(self.home(), options, Volume::new(self.policy.clone()), state, self.now)?
            .start()
    }

    pub fn lose_power(&mut self) {
        self.driver.kill(&self.disk, &mut self.random);
        self.disk.lose_power(&mut self.random);
    }

    /// Takes one of the log's actions a step further. Returns false if it has nothing to do or to say.
    pub fn step<T>(&mut self, log: &mut Log<T>) -> bool {
        let had_output = log.has_output();
        self.start_actions(log);
        self.driver.step(log, &self.disk, &mut self.random, self.now)
            || log.has_output() && !had_output
    }

    pub fn start_actions<T>(&mut self, log: &mut Log<T>) {
        self.driver.start_actions(log, self.now);
    }
}
