//! The time for which a replica's store is open in one role, and the way from one to the next.

use std::collections::{BTreeMap, BTreeSet};

use kerolox_controller::Fitness;
use kerolox_store::{LogId, LogOptions, OpenError};

use super::remedy::Remedy;
use super::replica::Duty;
use crate::core::Core;
use crate::host::Host;
use crate::simulator::world::World;
use crate::{InSync, Role};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// There is no process.
    #[default]
    Down,
    Opening,
    Serving,
    Draining,
    Closing,
    Mending,
    /// A log is being replaced.
    Copying,
}

#[derive(Default)]
pub(super) struct Tenure {
    pub stage: Stage,
    pub duty: Duty,
    pub message_logs: u16,
    pub in_sync: Option<InSync>,
    /// The logs that have all that the master had when they connected.
    pub caught_up: BTreeSet<LogId>,
    pub is_ending: bool,
    pub is_handing_over: bool,
    pub remedies: BTreeMap<LogId, Remedy>,
}

impl World {
    pub(super) fn step_tenure(&mut self) -> bool {
        let (at, is_stalled) = (self.at, self.now.steady_ms < self.replica().stalled_until_ms);
        let stage = self.replica().tenure.stage;
        match stage {
            _ if is_stalled => return false,
            Stage::Opening => self.begin_tenure(),
            Stage::Closing if self.process().is_closed() => self.end_tenure(),
            Stage::Mending => self.mend(),
            Stage::Copying => {
                let lines = &self.cluster.network.lines;
                if lines.iter().any(|line| line.slave == at && line.follower.is_some()) {
                    return false;
                }
                self.count("interrupted copies");
                self.give_up_mending();
            }
            _ => return false,
        }
        true
    }

    pub(super) fn tick_tenure(&mut self) {
        let (replica, now) = (&mut self.cluster.replicas[self.at], self.now);
        let Some(process) = &mut self.nodes[self.at].process else { return };
        if replica.tenure.stage == Stage::Serving
            && (replica.is_tenure_over() || replica.is_signalled || replica.tenure.is_handing_over)
        {
            if replica.is_tenure_over() {
                process.each_core(now, |core, _, _| core.step_down());
            }
            process.each_core(now, Core::begin_stopping);
            (process.is_draining, replica.tenure.stage) = (true, Stage::Draining);
        }
        if replica.tenure.stage == Stage::Draining
            && process.connections.is_idle()
            && process.is_quiet()
            && process.cores.iter().flat_map(|core| core.hosts.values()).all(Host::has_delivered)
        {
            process.each_core(now, |core, now, _| core.close(now));
            replica.tenure.stage = Stage::Closing;
        }
    }

    fn begin_tenure(&mut self) {
        if self.replica().is_behind
            && let Duty::Lead { epoch } = self.replica().duty()
        {
            self.count("elections declined");
            self.replica().heartbeat.resigned_epoch = Some(epoch);
        }
        let (duty, options) = (self.replica().duty(), self.replica().options);
        let role = if duty == Duty::Follow { Role::Slave } else { Role::SyncMaster };
        match self.open(LogOptions { role, ..options }) {
            Ok(()) => {}
            Err(OpenError::Damaged(damage)) if self.replica().is_corrupt => {
                return self.mend_before_opening(duty, damage);
            }
            Err(error) => return self.exit_on(&error),
        }
        let (logs, least) = (self.process().logs().len(), self.cluster.least_in_sync);
        let has_blocks = self.process().cores.iter().all(|core| {
            core.hosts.values().all(|host| host.log.has_blocks())
                && core.control.iter().all(|control| control.log.has_blocks())
        });
        let in_sync = (role == Role::SyncMaster).then(|| InSync::new(logs, least, self.now));
        let (stage, message_logs, replica) = (Stage::Serving, logs as u16 - 1, self.replica());
        replica.tenure = Tenure { stage, duty, message_logs, in_sync, ..Tenure::default() };
        let is_whole = role != Role::Slave || logs > 1 && has_blocks && !replica.is_behind;
        if let Duty::Lead { epoch } = duty {
            replica.heartbeat.led_epoch = epoch;
        }
        replica.heartbeat.fitness = if is_whole { Fitness::Whole } else { Fitness::Empty };
        self.trace(format_args!("opens {logs} logs to {duty:?}, and is whole: {is_whole}"));
    }

    fn end_tenure(&mut self) {
        if self.process().has_failed() {
            self.count("failed logs");
            self.exit();
        } else if self.replica().is_signalled {
            self.count("clean stops");
            self.exit();
        } else {
            if self.replica().tenure.is_handing_over {
                self.count("handovers");
            }
            self.replica().resign();
            self.hang_up_everywhere();
            self.close();
            self.replica().tenure.stage = Stage::Mending;
        }
    }
}
