//! One scenario on one broker: the steps that all measurements share.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_loadgen::{Limit, Load, Pace, Report, Target};

use crate::brokers::{Broker, Product};
use crate::interruption::Interruption;
use crate::machine::Cpus;
use crate::toolkit::Toolkit;
use crate::usage;

/// A broker is quiet once it uses less than this share of a CPU over one such interval.
const QUIET: (f64, Duration) = (0.15, Duration::from_millis(200));
const LONGEST_SETTLING: Duration = Duration::from_secs(5);

/// How long and how large the runs are.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The best of them counts.
    pub runs: usize,
    pub run: Duration,
    /// Ends a run early. Kerolox can fill a small disk within a scenario.
    pub run_bytes: u64,
    /// Of pipelined sends, before anything is measured on a new JVM.
    pub first_jvm_warm_up: Duration,
    /// On each kind of load.
    pub jvm_warm_up: Duration,
    /// On each messaging feature.
    pub jvm_feature_warm_up: Duration,
    pub native_warm_up: Duration,
    pub backlog_messages: u64,
    /// In one round of a client library, or of a number of executors.
    pub client_messages: u64,
    /// In one round of a messaging feature.
    pub round_messages: u64,
    /// In the backlog that is filtered or searched.
    pub searched_messages: u64,
    pub pending_timers: u64,
    /// In the AMQP queue whose memory is measured.
    pub queued_messages: u64,
    pub topics: usize,
    pub connections: usize,
    /// In the store whose broker is killed.
    pub stored_bytes: u64,
    /// That are replayed, deleted or cleaned beside a steady sender. They fill several segments.
    pub disturbing_messages: u64,
    pub soak: Duration,
    /// Of the soak's busy topic.
    pub soak_age_limit: Duration,
    /// Where Kerolox is to differ from its defaults.
    pub kerolox_settings: &'static [&'static str],
}

impl Effort {
    pub const FULL: Self = Self {
        runs: 3,
        run: Duration::from_secs(4),
        run_bytes: 4_000_000_000,
        first_jvm_warm_up: Duration::from_secs(40),
        jvm_warm_up: Duration::from_secs(12),
        jvm_feature_warm_up: Duration::from_secs(8),
        native_warm_up: Duration::from_millis(500),
        backlog_messages: 1_000_000,
        client_messages: 500_000,
        round_messages: 50_000,
        searched_messages: 300_000,
        pending_timers: 10_000_000,
        queued_messages: 10_000_000,
        topics: 100_000,
        connections: 10_000,
        stored_bytes: 20_000_000_000,
        disturbing_messages: 3_000_000,
        soak: Duration::from_secs(20 * 60),
        soak_age_limit: Duration::from_secs(60),
        kerolox_settings: &[],
    };

    pub const QUICK: Self = Self {
        runs: 1,
        run: Duration::from_secs(1),
        run_bytes: 500_000_000,
        first_jvm_warm_up: Duration::from_secs(2),
        jvm_warm_up: Duration::from_millis(500),
        jvm_feature_warm_up: Duration::from_millis(500),
        native_warm_up: Duration::from_millis(100),
        backlog_messages: 50_000,
        client_messages: 20_000,
        round_messages: 5_000,
        searched_messages: 20_000,
        pending_timers: 200_000,
        queued_messages: 200_000,
        topics: 3_000,
        connections: 1_000,
        stored_bytes: 300_000_000,
        disturbing_messages: 200_000,
        soak: Duration::from_secs(60),
        soak_age_limit: Duration::from_secs(10),
        kerolox_settings: &["mappedFileSizeCommitLog=67108864"],
    };
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Figure {
    pub value: f64,
    pub cpu_us_per_message: Option<f64>,
    /// Messages a second by the clock, where the value is per second of CPU.
    pub wall_rate: Option<f64>,
    /// Requests that the broker refused during the run that gave the value.
    pub refused: u64,
}

impl Figure {
    pub fn plain(value: f64) -> Self {
        Self { value, cpu_us_per_message: None, wall_rate: None, refused: 0 }
    }
}

/// One measured run.
pub struct Run {
    pub report: Report,
    cpu_seconds: f64,
}

impl Run {
    pub fn figure(&self, value: f64) -> Figure {
        let cpu_us_per_message = Some(self.cpu_seconds * 1e6 / self.report.messages as f64);
        Figure { value, cpu_us_per_message, wall_rate: None, refused: self.report.refused() }
    }

    pub fn rate(&self) -> Figure {
        self.figure(self.report.messages_per_second)
    }
}

pub struct Trial<'a> {
    pub name: &'static str,
    pub product: Product,
    pub broker: &'a dyn Broker,
    pub toolkit: &'a Toolkit,
    pub cpus: &'a Cpus,
    pub effort: Effort,
    pub interruption: &'a Interruption,
}

impl Trial<'_> {
    /// Creates a topic of this trial's own.
    pub fn topic(&self, purpose: &str) -> Result<Target> {
        self.topic_like(purpose, |usual| usual)
    }

    /// The same, with another number of queues, connections or groups.
    pub fn topic_like(&self, purpose: &str, vary: impl FnOnce(Target) -> Target) -> Result<Target> {
        let address = self.broker.address().parse()?;
        self.broker.guard().admit(vary(Target::new(address, &format!("{}-{purpose}", self.name))))
    }

    /// So that no round has to work on what the last one left.
    pub fn empty_the_store(&self) -> Result<()> {
        let store = self.broker.store();
        self.broker.restart_after(&|| Ok(std::fs::remove_dir_all(&store)?)).map(drop)
    }

    /// A load that stops after `duration`, or before it has written too much.
    pub fn load(&self, body_bytes: usize, pace: Pace, duration: Duration) -> Load {
        /// About what headers, properties and indexes add to a stored message.
        const OVERHEAD_BYTES: u64 = 250;
        let sends = self.effort.run_bytes / (body_bytes as u64 + OVERHEAD_BYTES);
        Load { body_bytes, pace, limit: Limit { sends, duration } }
    }

    pub fn warm_up_time(&self) -> Duration {
        self.warm_up_given(self.effort.jvm_warm_up)
    }

    pub fn feature_warm_up_time(&self) -> Duration {
        self.warm_up_given(self.effort.jvm_feature_warm_up)
    }

    fn warm_up_given(&self, on_jvm: Duration) -> Duration {
        if self.product.runs_on_vm() { on_jvm } else { self.effort.native_warm_up }
    }

    /// Warms the broker up on a load that lasts as long as it is told, then measures that load.
    pub fn warm_runs(&self, load: impl Fn(Duration) -> Result<Report>) -> Result<Vec<Run>> {
        load(self.warm_up_time())?;
        self.runs(|| load(self.effort.run))
    }

    /// Repeats a load of a fixed size for as long as a warm-up takes.
    pub fn warm_by(&self, load: impl Fn() -> Result<Report>) -> Result<()> {
        let deadline = Instant::now() + self.warm_up_time();
        while Instant::now() < deadline {
            load()?;
        }
        Ok(())
    }

    pub fn runs(&self, load: impl Fn() -> Result<Report>) -> Result<Vec<Run>> {
        self.runs_after(|| Ok(()), load)
    }

    /// Like [`Trial::runs`], with something to do before each that is not measured.
    pub fn runs_after(
        &self,
        prepare: impl Fn() -> Result<()>,
        load: impl Fn() -> Result<Report>,
    ) -> Result<Vec<Run>> {
        let run = |_| {
            self.settle()?;
            prepare()?;
            let before = self.cpu_seconds()?;
            let report = load()?;
            ensure!(report.messages > 0, "every request was refused: {:?}", report.refusals);
            Ok(Run { report, cpu_seconds: self.cpu_seconds()? - before })
        };
        (0..self.effort.runs).map(run).collect()
    }

    /// Lets the broker and the disk finish what earlier load left them to do.
    pub fn settle(&self) -> Result<()> {
        let (quiet_share, interval) = QUIET;
        let deadline = Instant::now() + LONGEST_SETTLING;
        while self.cpu_share(interval)? >= quiet_share && Instant::now() < deadline {}
        self.interruption.check()?;
        usage::sync_stores()
    }

    /// Kerolox would otherwise serve again what it has just read and checked, without doing either.
    pub fn outlast_verification(&self) {
        if self.product == Product::Kerolox {
            sleep(Duration::from_millis(5_200));
        }
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        self.broker.cpu_seconds()
    }

    /// Waits, and returns the share of one CPU that the broker used meanwhile.
    pub fn cpu_share(&self, interval: Duration) -> Result<f64> {
        let before = self.cpu_seconds()?;
        sleep(interval);
        Ok((self.cpu_seconds()? - before) / interval.as_secs_f64())
    }
}
