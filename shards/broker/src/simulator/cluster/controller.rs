//! The real judge, with each replica's session to it. In place of Raft, a change takes effect in its own
//! time, and the judge may be replaced by one that has heard nothing.

use std::collections::BTreeSet;

use kerolox_controller::{Group, Heartbeat, Judge, NodeId, TICK_MS};

use super::Bug;
use super::network::CONTROLLER;
use crate::simulator::world::World;

#[derive(Default)]
pub(super) struct Controller {
    pub judge: Judge,
    pub group: Group,
    /// The replicas that are known to have all that has been acknowledged. The faults spare one of them.
    pub keepers: BTreeSet<NodeId>,
    proposed: Option<Group>,
    /// There is no majority until then.
    pub stuck_until_ms: u64,
    has_news: bool,
    /// The nodes and sessions whose ends are on their way.
    pub endings: Vec<(usize, u64)>,
}

pub(super) enum Session {
    Closed,
    Asking(Heartbeat),
    /// For a version after this one, or else for the next tick.
    Waiting(u64),
    Answering(Group),
}

impl World {
    pub(super) fn tick_controller(&mut self, ms: u64) {
        let (controller, now_ms) = (&mut self.cluster.controller, self.now.steady_ms);
        ((now_ms - ms) / TICK_MS..now_ms / TICK_MS).for_each(|_| controller.judge.handle_tick());
        controller.has_news = true;
    }

    pub(super) fn step_controller(&mut self) -> bool {
        let (cluster, now_ms) = (&mut self.cluster, self.now.steady_ms);
        let (controller, network) = (&mut cluster.controller, &cluster.network);
        let arrives = |&mut (node, _): &mut _| network.passes(node, CONTROLLER, now_ms);
        let ending = controller.endings.extract_if(.., arrives).next();
        if let Some((_, session)) = ending {
            controller.judge.handle_end(session);
            controller.has_news = true;
        } else if let Some(next) =
            controller.proposed.take_if(|_| now_ms >= controller.stuck_until_ms)
        {
            self.apply(next);
        } else if controller.proposed.is_none() && std::mem::take(&mut controller.has_news) {
            controller.proposed = controller.judge.decide(&controller.group);
            if cluster.bug == Some(Bug::ElectsOutsideTheSet) {
                let in_sync = controller.group.members.keys().copied().collect();
                let lax = controller.judge.decide(&Group { in_sync, ..controller.group.clone() });
                let election = lax.filter(|next| next.epoch > controller.group.epoch.max(1));
                controller.proposed = election.or(controller.proposed.take());
            }
        } else {
            return false;
        }
        true
    }

    fn apply(&mut self, next: Group) {
        let Group { version, epoch, master, in_sync, .. } = &next;
        self.trace(format_args!("version {version}, epoch {epoch}: {master:?} with {in_sync:?}"));
        let last = &self.cluster.controller.group;
        if next.epoch > last.epoch && last.master.is_some_and(|last| Some(last) != next.master) {
            self.count("failovers");
        } else if next.epoch == last.epoch && !next.in_sync.is_superset(&last.in_sync) {
            self.count("shrunk sets");
        }
        (self.cluster.controller.group, self.cluster.controller.has_news) = (next, true);
        self.find_keepers();
    }

    pub(super) fn find_keepers(&mut self) {
        let (controller, replicas) = (&mut self.cluster.controller, &self.cluster.replicas);
        let whole = replicas.iter().filter(|replica| !replica.is_behind).map(|replica| replica.id);
        let keepers = &whole.collect() & &controller.group.in_sync;
        if !keepers.is_empty() {
            controller.keepers = keepers;
        }
    }

    pub(super) fn tick_session(&mut self) {
        match self.replica().session {
            Session::Closed => self.send_heartbeat(),
            Session::Waiting(_) => self.answer_heartbeat(),
            _ => {}
        }
    }

    pub(super) fn step_session(&mut self) -> bool {
        let (cluster, at, now_ms) = (&mut self.cluster, self.at, self.now.steady_ms);
        let (controller, replica) = (&mut cluster.controller, &mut cluster.replicas[at]);
        match &replica.session {
            Session::Asking(heartbeat) if cluster.network.passes(at, CONTROLLER, now_ms) => {
                let known = match heartbeat.version {
                    0 => controller.group.version,
                    version => version,
                };
                let heard = controller.judge.handle_heartbeat(
                    heartbeat.run,
                    heartbeat.clone(),
                    at.to_string(),
                );
                replica.session = heard.map_or(Session::Closed, |()| Session::Waiting(known));
                controller.has_news = true;
            }
            &Session::Waiting(known) if controller.group.version > known => self.answer_heartbeat(),
            Session::Answering(told) if cluster.network.passes(CONTROLLER, at, now_ms) => {
                let run = told.members.get(&replica.id).map(|member| member.run);
                let has_joined = run == Some(replica.heartbeat.run);
                if replica.group.as_ref().map_or(has_joined, |known| told.version > known.version) {
                    replica.group = Some(told.clone());
                }
                self.send_heartbeat();
            }
            _ => return false,
        }
        true
    }

    pub(super) fn end_session(&mut self) {
        let (at, replica) = (self.at, self.replica());
        let run = replica.heartbeat.run;
        replica.session = Session::Closed;
        self.cluster.controller.endings.push((at, run));
    }

    fn send_heartbeat(&mut self) {
        let replica = self.replica();
        let (mut own, known) =
            (replica.heartbeat.clone(), replica.group.as_ref().map_or(0, |group| group.version));
        // A proposal is for the version that it was made at.
        own.proposal.take_if(|_| own.version != known);
        replica.session = Session::Asking(Heartbeat { version: known, ..own });
    }

    fn answer_heartbeat(&mut self) {
        self.replica().session = Session::Answering(self.cluster.controller.group.clone());
    }
}
