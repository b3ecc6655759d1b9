//! One replica: what it keeps beside its logs, what its process knows, and how that starts and ends.

use std::collections::{BTreeMap, BTreeSet};

use kerolox_controller::{Fitness, Group, Heartbeat};
use kerolox_store::{Damage, Flush, LogId, LogOptions, OpenError, ReplicaId};

use super::controller::Session;
use super::tenure::{Stage, Tenure};
use crate::InSync;
use crate::core::Core;
use crate::simulator::world::{World, any_options};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Duty {
    Lead {
        epoch: u64,
    },
    #[default]
    Follow,
}

pub(super) struct Replica {
    /// These two are files in its store.
    pub id: ReplicaId,
    pub is_behind: bool,
    pub options: LogOptions,
    /// Its store has had all of its logs.
    pub was_whole: bool,
    pub is_corrupt: bool,
    /// Since it last started.
    pub finished_mends: usize,

    pub heartbeat: Heartbeat,
    /// It may be out of date.
    pub group: Option<Group>,
    pub session: Session,
    pub tenure: Tenure,
    pub is_signalled: bool,
    /// What it has found, and has yet to mend.
    pub damages: BTreeMap<LogId, Damage>,

    pub down_until_ms: u64,
    pub frozen_until_ms: u64,
    pub stalled_until_ms: u64,
}

impl Replica {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        Self {
            id: random.u64(..10_000_000),
            is_behind: false,
            options: any_options(random, Flush::Sync),
            was_whole: false,
            is_corrupt: false,
            finished_mends: 0,
            heartbeat: Heartbeat::default(),
            group: None,
            session: Session::Closed,
            tenure: Tenure::default(),
            is_signalled: false,
            damages: BTreeMap::new(),
            down_until_ms: 0,
            frozen_until_ms: 0,
            stalled_until_ms: 0,
        }
    }

    pub fn is_down(&self) -> bool {
        self.tenure.stage == Stage::Down
    }

    pub fn duty(&self) -> Duty {
        match &self.group {
            Some(group) if self.heartbeat.resigned_epoch == Some(group.epoch) => Duty::Follow,
            Some(group) if group.master == Some(self.id) => Duty::Lead { epoch: group.epoch },
            _ => Duty::Follow,
        }
    }

    /// Once it has been seen to be, it stays so.
    pub fn is_tenure_over(&mut self) -> bool {
        self.tenure.is_ending |= self.duty() != self.tenure.duty;
        self.tenure.is_ending
    }

    /// Whether its store is open, and replication is to go on.
    pub fn is_wanted(&mut self) -> bool {
        matches!(self.tenure.stage, Stage::Serving | Stage::Draining | Stage::Closing)
            && !self.is_tenure_over()
    }

    pub fn leads_in(&mut self, epoch: u64) -> bool {
        self.is_wanted() && self.tenure.duty == Duty::Lead { epoch }
    }

    /// The node that it is to follow, and that one's epoch.
    pub fn master(&self) -> Option<(usize, u64)> {
        let Group { master, epoch, members, .. } = self.group.as_ref()?;
        let address = &members.get(&master.filter(|&master| master != self.id)?)?.address;
        Some((address.parse().unwrap(), *epoch))
    }

    /// The version that it knows, and the others that are in sync.
    pub fn decided(&self) -> Option<(u64, BTreeSet<ReplicaId>)> {
        self.group.as_ref().map(|group| (group.version, &group.in_sync - &[self.id].into()))
    }

    /// Has a master stop in good order, if another replica could take over.
    pub fn hand_over(&mut self) {
        self.tenure.is_handing_over |=
            self.tenure.in_sync.as_ref().is_some_and(InSync::has_successor);
    }

    pub fn resign(&mut self) {
        if let Duty::Lead { epoch } = self.tenure.duty {
            self.heartbeat.resigned_epoch = Some(epoch);
        }
    }

    pub fn handle_caught_up(&mut self, log: LogId) {
        let Tenure { caught_up, message_logs, .. } = &mut self.tenure;
        if caught_up.insert(log) && caught_up.len() > usize::from(*message_logs) {
            (self.heartbeat.fitness, self.is_behind, self.was_whole) =
                (Fitness::Whole, false, true);
        }
    }
}

impl World {
    pub(super) fn replica(&mut self) -> &mut Replica {
        &mut self.cluster.replicas[self.at]
    }

    pub(super) fn tick_replica(&mut self, ms: u64) {
        if self.replica().is_down() {
            return self.start_when_due();
        }
        if let Some(process) = &mut self.nodes[self.at].process {
            process.each_core(self.now, Core::handle_tick);
        }
        self.tick_session();
        self.tick_leader(ms);
        self.tick_follower(ms);
        self.look_for_damage();
        self.tick_tenure();
    }

    pub(super) fn step_cores(&mut self) -> bool {
        let is_stalled = self.now.steady_ms < self.replica().stalled_until_ms;
        let (was_running, has_stepped) = (self.is_running(), self.step(is_stalled));
        if was_running && !self.is_running() {
            self.exit();
        }
        has_stepped
    }

    fn start_when_due(&mut self) {
        let (run, now_ms) = (self.random.u64(..), self.now.steady_ms);
        let replica = self.replica();
        if now_ms >= replica.down_until_ms {
            replica.heartbeat = Heartbeat { node: replica.id, run, ..Heartbeat::default() };
            (replica.group, replica.is_signalled) = (None, false);
            (replica.damages, replica.finished_mends) = Default::default();
            replica.tenure.stage = Stage::Opening;
            self.trace(format_args!("starts with the id {}", self.cluster.replicas[self.at].id));
            // Without its watermark, damage at a log's end would pass for a torn write.
            if !self.replica().is_corrupt {
                self.spoil_derived_files();
            }
        }
    }

    /// The process ends, and is started again in a while.
    pub(super) fn exit(&mut self) {
        self.trace(format_args!("exits"));
        self.kill();
        self.hang_up_everywhere();
        self.end_session();
        let down_until_ms = self.now.steady_ms + self.any_duration_ms();
        let replica = self.replica();
        (replica.tenure, replica.down_until_ms) = (Tenure::default(), down_until_ms);
        replica.frozen_until_ms = 0;
    }

    /// Only a fault of its disk may keep a replica from opening its store.
    pub(super) fn exit_on(&mut self, error: &OpenError) {
        if self.disk().faults(|faults| faults.is_dead()) {
            self.count("kills during recovery");
        } else {
            assert!(self.is_disk_unwell(), "node {} cannot go on: {error}", self.at);
        }
        self.exit();
    }

    pub(super) fn hang_up_everywhere(&mut self) {
        let at = self.at;
        for line in self.cluster.network.find(|line| line.master == at && line.leader.is_some()) {
            self.hang_up_on_slave(line);
        }
        for line in self.cluster.network.find(|line| line.slave == at && line.follower.is_some()) {
            self.hang_up_on_master(line);
        }
    }
}
