//! Clients at work, while nodes, links and the controller fail. Each fault ends by itself.

use kerolox_controller::Judge;
use kerolox_runtime::TICK_MS;

use super::controller::Session;
use super::network::{CONTROLLER, ToMaster, ToSlave};
use super::replica::{Duty, Replica};
use super::tenure::Stage;
use super::{Bug, REPLICAS};
use crate::simulator::world::{Node, World};

type Fault = fn(&mut World);

/// These leave the other nodes together.
pub(super) const LOCAL_FAULTS: &[Fault] = &[
    World::kill_node,
    World::signal_node,
    World::cut_power_at_node,
    World::freeze_node,
    World::light_fuse,
    |world| world.replica().hand_over(),
];

const OTHER_FAULTS: &[Fault] = &[
    World::cut_power_everywhere,
    World::wipe_node,
    World::isolate_node,
    World::block_link,
    World::delay_line,
    World::reset_line,
    World::end_session,
    World::upset_controller,
    World::stall_disk,
    World::fail_disk,
    World::fill_disk,
    World::damage_index,
    World::jump_clock,
];

impl World {
    pub(super) fn work_through_failovers(&mut self) {
        self.work_through(&[LOCAL_FAULTS, OTHER_FAULTS].concat(), None);
    }

    /// Those after which no operator has to give up any message.
    pub(super) fn work_through_harmless_failovers(&mut self) {
        let others = [
            Self::cut_power_everywhere,
            Self::isolate_node,
            Self::block_link,
            Self::reset_line,
            Self::stall_disk,
        ];
        self.work_through(&[LOCAL_FAULTS, &others].concat(), None);
    }

    /// With a `victim`, the faults are at no other node.
    pub(super) fn work_through(&mut self, faults: &[Fault], victim: Option<usize>) {
        // Each stretch has only some kinds of fault, or the drastic ones would crowd out the rest.
        let faults = Vec::from_iter(faults.iter().filter(|_| self.random.u8(..4) == 0));
        let (fault_rate, change_rate) = (self.random.u8(1..6), self.random.u8(..60));
        for _ in 0..self.random.u32(50..600) {
            let before = self.stages();
            match self.random.u8(..100) {
                0..35 => self.act_somewhere(),
                35..65 => (0..self.random.u8(1..40)).for_each(|_| _ = self.step_cluster()),
                65..75 => self.settle(),
                75..94 => {
                    let ms = self.random.u64(1..10) * TICK_MS;
                    self.tick(ms);
                }
                94 if self.random.bool() => {
                    let ms = self.any_duration_ms();
                    self.rest(ms);
                }
                roll if 100 - roll <= fault_rate => {
                    let node = victim.unwrap_or(self.any_node());
                    self.inflict_any(&faults, node);
                }
                _ => {}
            }
            // Changes of role are brief, so chance alone would seldom put a fault in one.
            let after = self.stages();
            if let Some(changed) = (0..REPLICAS).find(|&node| before[node] != after[node])
                && self.random.u8(..100) < change_rate
            {
                let node = if self.random.bool() { changed } else { self.any_node() };
                self.inflict_any(&faults, victim.unwrap_or(node));
            }
        }
    }

    fn stages(&self) -> [(Stage, Duty); REPLICAS] {
        let replicas = &self.cluster.replicas;
        std::array::from_fn(|node| (replicas[node].tenure.stage, replicas[node].duty()))
    }

    fn inflict_any(&mut self, faults: &[&Fault], node: usize) {
        self.random.choice(faults).into_iter().for_each(|fault| self.at(node, fault));
    }

    /// From less than any timeout to more than all.
    pub(super) fn any_duration_ms(&mut self) -> u64 {
        let longest_ms = self.random.choice([300, 2_000, 6_000]).unwrap();
        self.random.u64(..longest_ms)
    }

    fn any_deadline_ms(&mut self) -> u64 {
        self.now.steady_ms + self.any_duration_ms()
    }

    /// Half of the time, one that takes itself for the master.
    pub(super) fn any_node(&mut self) -> usize {
        let leads = |&node: &usize| self.cluster.replicas[node].tenure.duty != Duty::Follow;
        let master = self.random.choice(Vec::from_iter((0..REPLICAS).filter(leads)));
        master.filter(|_| self.random.bool()).unwrap_or(self.random.usize(..REPLICAS))
    }

    fn act_somewhere(&mut self) {
        let (node, epoch) = (self.any_node(), self.cluster.controller.group.epoch);
        self.at(node, |world| {
            if world.is_running() {
                let is_stale = world.replica().tenure.duty != Duty::Lead { epoch };
                let before = world.model.sent.len();
                world.act();
                if is_stale && world.model.sent.len() > before {
                    world.count("sends to a stale master");
                }
            }
        });
    }

    fn kill_node(&mut self) {
        self.count("kills");
        self.exit();
    }

    fn signal_node(&mut self) {
        self.replica().is_signalled = true;
    }

    /// Nobody is told: what it had yet to send is lost, and its connections stay open at their other ends.
    fn cut_power_at_node(&mut self) {
        self.exit();
        self.lose_power();
        let (at, cluster) = (self.at, &mut self.cluster);
        cluster.controller.endings.retain(|&(node, _)| node != at);
        for line in &mut cluster.network.lines {
            if line.master == at {
                line.down.packets.clear();
            } else if line.slave == at {
                line.up.packets.clear();
            }
        }
    }

    fn cut_power_everywhere(&mut self) {
        self.count("power losses everywhere");
        (0..REPLICAS).for_each(|node| self.at(node, Self::cut_power_at_node));
        self.replace_judge();
    }

    fn freeze_node(&mut self) {
        self.count("freezes");
        self.replica().frozen_until_ms = self.any_deadline_ms();
    }

    fn stall_disk(&mut self) {
        self.count("stalls");
        self.replica().stalled_until_ms = self.any_deadline_ms();
    }

    /// Whether another replica has all that has been acknowledged.
    fn is_dispensable(&mut self) -> bool {
        self.find_keepers();
        let id = self.replica().id;
        self.cluster.controller.keepers.iter().any(|&keeper| keeper != id)
    }

    fn wipe_node(&mut self) {
        if self.is_dispensable() {
            self.count("wipes");
            self.cut_power_at_node();
            self.replace_store();
        }
    }

    /// With an empty one, while the node is down.
    fn replace_store(&mut self) {
        let (old, new) = (self.replica().id, Replica::new(&mut self.random));
        let id = if self.cluster.bug == Some(Bug::TrustsAWipedNode) { old } else { new.id };
        *self.replica() = Replica { id, down_until_ms: self.replica().down_until_ms, ..new };
        let lie = self.disk().faults(|faults| faults.lie);
        self.nodes[self.at] = Node::new(&mut self.random, lie);
        self.cluster.controller.keepers.remove(&old);
    }

    /// Nothing reaches it, or nothing leaves it, or both.
    fn isolate_node(&mut self) {
        let (at, until_ms, ways) = (self.at, self.any_deadline_ms(), self.random.u8(1..4));
        self.count(if ways == 3 { "partitions" } else { "one-way partitions" });
        let blocked = &mut self.cluster.network.blocked_until_ms;
        if ways & 1 != 0 {
            blocked[at].fill(until_ms);
        }
        if ways & 2 != 0 {
            blocked.iter_mut().for_each(|from| from[at] = until_ms);
        }
    }

    /// One way, between the node and another or the controller.
    fn block_link(&mut self) {
        let mut ends = [self.at, (self.at + self.random.usize(1..=CONTROLLER)) % (CONTROLLER + 1)];
        self.random.shuffle(&mut ends);
        self.count("one-way links");
        self.cluster.network.blocked_until_ms[ends[0]][ends[1]] = self.any_deadline_ms();
    }

    /// One log falls behind the others.
    fn delay_line(&mut self) {
        let until_ms = self.any_deadline_ms();
        let Some(line) = self.random.choice(&mut self.cluster.network.lines) else { return };
        match self.random.bool() {
            true => line.up.held_until_ms = until_ms,
            false => line.down.held_until_ms = until_ms,
        }
        self.count("delayed connections");
    }

    /// What is on its way is lost, and one end or both are told.
    fn reset_line(&mut self) {
        let Some(line) = self.random.choice(&mut self.cluster.network.lines) else { return };
        match self.random.u8(..3) {
            0 => line.up.packets = [ToMaster::HangUp].into(),
            1 => line.down.packets = [ToSlave::HangUp].into(),
            _ => {
                (line.up.packets, line.down.packets) =
                    ([ToMaster::HangUp].into(), [ToSlave::HangUp].into())
            }
        }
        self.count("reset connections");
    }

    fn upset_controller(&mut self) {
        self.count("controller outages");
        self.cluster.controller.stuck_until_ms = self.any_deadline_ms();
        if self.random.bool() {
            self.replace_judge();
        }
    }

    fn replace_judge(&mut self) {
        self.cluster.controller.judge = Judge::default();
        self.cluster.replicas.iter_mut().for_each(|replica| replica.session = Session::Closed);
    }
}
