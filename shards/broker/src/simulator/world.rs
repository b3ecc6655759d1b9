//! One simulation: its settings, its clock, and the broker's starts and ends.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kerolox_runtime::{Now, TICK_MS};
use kerolox_simulation::record::FORMATS;
use kerolox_simulation::{Lie, MemoryDisk};
use kerolox_store::{Directory, DiskPolicy, Flush, Formats, LogOptions, OpenError, Volume};

use super::clients::Clients;
use super::cluster::Cluster;
use super::damage::Backup;
use super::mail::Mail;
use super::model::{Kind, Model};
use super::process::Process;
use super::seeds::Coverage;
use super::streams::Streams;
use crate::core::Core;
use crate::open::Opening;
use crate::post::LetterFormat;
use crate::{CheckPolicy, Policies, RetentionPolicy, Role};

pub(super) const ROOT: &str = "store";
pub(super) const RESERVE_BYTES: u64 = 48 << 10;
const WITH_LETTERS: Formats = Formats(&[FORMATS.0[0], FORMATS.0[1], &LetterFormat]);
const FLUSH_INTERVAL_MS: u64 = 500;

/// What the quick batch must come to, or it would be proving less than it seems to.
pub(super) const MUST_HAPPEN: &[&str] = &[
    "kills",
    "kills within a disk operation",
    "kills during recovery",
    "power losses",
    "clean stops",
    "failed logs",
    "sends refused for room",
    "cleaned files",
    "deleted stretches",
    "expired messages",
    "timers delivered",
    "transactions delivered",
    "recalls",
    "retries",
    "dead letters",
    "messages lent again",
    "refused starts",
    "refused reads",
    "repairs",
    "interrupted repairs",
    "index rebuilds",
    "logs behind",
    "clock jumps",
    "stalls",
];

pub(super) struct Node {
    pub disk: MemoryDisk,
    /// While its store is open.
    pub process: Option<Process>,
}

impl Node {
    pub fn new(random: &mut fastrand::Rng, lie: Option<Lie>) -> Self {
        let disk = MemoryDisk::default();
        disk.faults(|faults| {
            (faults.lie, faults.capacity_bytes, faults.random) = (lie, 64 << 20, random.fork())
        });
        Self { disk, process: None }
    }
}

pub(super) struct World {
    pub random: fastrand::Rng,
    pub nodes: Vec<Node>,
    /// The node that clients, faults and checks are at.
    pub at: usize,
    /// It has no replicas if there is only one node.
    pub cluster: Cluster,
    /// Its steady time is the true time, and goes on while the broker is down.
    pub now: Now,
    pub messages: LogOptions,
    pub policies: Policies,
    pub deletes_unexpired: bool,
    /// How many times a store has been opened.
    pub runs: u32,
    /// Whether what was not synced may be gone at the next start.
    pub has_lost_cache: bool,
    pub model: Model,
    pub clients: Clients,
    /// With either of these, it has no other clients.
    pub streams: Option<Streams>,
    pub mail: Option<Mail>,
    pub backup: Option<Backup>,
    pub coverage: Coverage,
    pub is_traced: bool,
}

pub(super) fn any_options(random: &mut fastrand::Rng, flush: Flush) -> LogOptions {
    LogOptions {
        role: Role::Master,
        flush,
        segment_bytes: 1 << random.u32(12..=17),
        cache_bytes: 1 << random.u32(8..=18),
        snapshot_interval_bytes: 1 << random.u32(13..=20),
        margin_bytes: 4 << 10,
    }
}

impl World {
    pub fn new(seed: u64, lie: Option<Lie>) -> Self {
        // The store draws each log's lineage from this.
        fastrand::seed(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let nodes = vec![Node::new(&mut random, lie)];
        let flush = if random.bool() {
            Flush::Sync
        } else {
            Flush::Async { interval_ms: FLUSH_INTERVAL_MS }
        };
        let messages = any_options(&mut random, flush);
        let retention =
            RetentionPolicy { age_ms: random.u64(1_000..8_000), dead_letter_age_ms: 30_000 };
        Self {
            deletes_unexpired: random.u8(..12) == 0,
            random,
            nodes,
            at: 0,
            cluster: Cluster::default(),
            now: Now { wall_ms: 1_700_000_000_000, steady_ms: 0 },
            messages,
            policies: Policies {
                checks: CheckPolicy { interval_ms: 2_000, max_answers: u32::MAX },
                retention,
            },
            runs: 0,
            has_lost_cache: false,
            model: Model::default(),
            clients: Clients::default(),
            streams: None,
            mail: None,
            backup: None,
            coverage: BTreeMap::new(),
            is_traced: false,
        }
    }

    pub fn run(&mut self) {
        self.restart();
        self.set_up();
        for _ in 0..self.random.u32(2..6) {
            self.work_under_faults();
            if self.random.u8(..4) == 0 && !self.damage() {
                return;
            }
            self.verify();
            if self.backup.is_none() && self.random.u8(..3) == 0 {
                self.rest(500);
                self.kill();
                self.back_up();
                self.start().unwrap();
            }
        }
        self.finish();
        self.stop();
        self.check_store();
    }

    /// Says what happens, when one seed is being replayed.
    pub fn trace(&self, what: std::fmt::Arguments) {
        if self.is_traced {
            eprintln!("{:>7} ms  node {}  {what}", self.now.steady_ms, self.at);
        }
    }

    pub fn count(&mut self, what: &'static str) {
        self.trace(format_args!("{what}"));
        *self.coverage.entry(what).or_default() += 1;
    }

    /// Does something at one node, and comes back.
    pub fn at<R>(&mut self, node: usize, action: impl FnOnce(&mut Self) -> R) -> R {
        let before = std::mem::replace(&mut self.at, node);
        let result = action(self);
        self.at = before;
        result
    }

    pub fn disk(&self) -> MemoryDisk {
        self.nodes[self.at].disk.clone()
    }

    pub fn is_running(&self) -> bool {
        self.nodes[self.at].process.is_some()
    }

    pub fn directory(&self) -> Directory {
        Directory::on(Arc::new(self.disk()), Path::new(ROOT), WITH_LETTERS)
    }

    pub fn process(&mut self) -> &mut Process {
        self.nodes[self.at].process.as_mut().expect("the broker is running")
    }

    /// With any number of cores.
    pub fn open(&mut self, messages: LogOptions) -> Result<(), OpenError> {
        let metadata = LogOptions {
            flush: Flush::Sync,
            segment_bytes: 4 << 10,
            cache_bytes: 0,
            snapshot_interval_bytes: 256,
            ..messages
        };
        let policy = DiskPolicy {
            reserve_bytes: Some(RESERVE_BYTES),
            deletes_unexpired: self.deletes_unexpired,
            ..DiskPolicy::default()
        };
        let (directory, volume) = (&self.directory(), Volume::new(policy));
        let opening = Opening {
            directory,
            messages,
            metadata,
            volume,
            policies: self.policies,
            post_format: &super::mail::Format,
            now: self.now,
        };
        let cores = opening.run(self.random.usize(1..=3), 1)?;
        self.runs += 1;
        self.nodes[self.at].process = Some(Process::new(cores, messages.role, self.runs));
        Ok(())
    }

    /// As a broker that has no replicas.
    pub fn start(&mut self) -> Result<(), OpenError> {
        self.open(self.messages)?;
        // A failed sync drops what it was saving, just as a power loss would.
        if std::mem::take(&mut self.has_lost_cache)
            | self.disk().faults(|faults| std::mem::take(&mut faults.failed_syncs) > 0)
            && self.messages.flush != Flush::Sync
        {
            self.model.forget_after(self.model.durable, |_| true);
        }
        self.model.durable = self.model.moment;
        self.clients.borrowed.clear();
        self.trace(format_args!(
            "started with {:?} on {:?}",
            self.messages.flush,
            self.disk().paths()
        ));
        Ok(())
    }

    pub fn close(&mut self) {
        let Node { disk, process } = &mut self.nodes[self.at];
        if let Some(process) = process.take() {
            process.kill(disk, &mut self.random);
        }
    }

    pub fn kill(&mut self) {
        self.close();
        self.disk().faults(|faults| faults.fuse = None);
    }

    pub fn lose_power(&mut self) {
        self.kill();
        self.disk().lose_power(&mut self.random);
        self.has_lost_cache = true;
        self.count("power losses");
    }

    /// As on SIGTERM. It must end, whatever state the disk is in.
    pub fn stop(&mut self) {
        let now = self.now;
        self.process().each_core(now, Core::begin_stopping);
        for closes in [false, true] {
            if closes && let Some(process) = &mut self.nodes[self.at].process {
                process.each_core(self.now, |core, now, _| core.close(now));
            }
            self.settle();
            self.tick(TICK_MS);
            self.settle();
            assert!(
                !self.is_running() || self.process().connections.is_idle(),
                "a request was never answered"
            );
        }
        if let Some(process) = &self.nodes[self.at].process {
            assert!(process.is_closed(), "a log never closed");
            if !process.has_failed() {
                self.model.durable = self.model.moment;
                self.count("clean stops");
            }
        }
        self.kill();
    }

    /// Returns false if the broker has nothing to do, or is dead.
    pub fn step(&mut self, stalled: bool) -> bool {
        let Node { disk, process: Some(process) } = &mut self.nodes[self.at] else { return false };
        let stepped = process.step(disk, &mut self.random, self.now, stalled);
        if disk.faults(|faults| faults.is_dead()) {
            self.count("kills within a disk operation");
            self.kill();
        }
        while self.is_running()
            && let Some((core, message)) = self.process().arrived.pop_front()
        {
            self.receive(core, message);
        }
        stepped
    }

    pub fn settle(&mut self) {
        for _ in 0..100_000 {
            if !(if self.nodes.len() > 1 { self.step_cluster() } else { self.step(false) }) {
                return;
            }
        }
        panic!("the broker never comes to rest");
    }

    pub fn tick(&mut self, ms: u64) {
        self.set_clock(self.now.after(ms));
        if self.nodes.len() > 1 {
            self.tick_cluster(ms);
        } else if let Some(process) = &mut self.nodes[self.at].process {
            process.each_core(self.now, Core::handle_tick);
        }
    }

    pub fn set_clock(&mut self, now: Now) {
        self.now = now;
        for sent in &mut self.model.sent {
            sent.is_released |=
                matches!(sent.kind, Kind::Timer { due_ms } if due_ms <= now.wall_ms);
        }
    }

    /// Lets time pass with a disk that keeps up.
    pub fn rest(&mut self, ms: u64) {
        self.settle();
        let moment = self.model.moment;
        for _ in 0..ms.div_ceil(FLUSH_INTERVAL_MS) {
            self.tick(FLUSH_INTERVAL_MS);
            self.settle();
            if self.is_running() && !self.process().has_failed() {
                self.model.durable = self.model.durable.max(moment);
            }
        }
    }
}
