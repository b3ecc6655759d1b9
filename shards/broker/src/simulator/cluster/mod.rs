//! Three replicas of one broker. The cores, the in-sync rules and the controller's judge are the real ones.
//! These modules stand in for the sockets and tasks of `shards/cluster`, and for Raft.

mod controller;
mod damage;
mod faults;
mod follower;
mod leader;
mod network;
mod remedy;
mod replica;
mod tenure;
mod tests;
mod verify;

use kerolox_simulation::Lie;
use kerolox_store::Flush;

use super::world::{Node, World};
use controller::Controller;
use network::Network;
use replica::Replica;

const REPLICAS: usize = 3;

/// A mistake that the simulator must catch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Bug {
    /// The master takes what it has sent for stored.
    AcknowledgesAlone,
    /// The master stops waiting for a slave before the controller has agreed.
    ShrinksAlone,
    ElectsOutsideTheSet,
    /// A node that has been wiped keeps its id, and is counted on as soon as it has a block in each log.
    TrustsAWipedNode,
    SkipsSyncs,
}

#[derive(Default)]
pub(super) struct Cluster {
    /// By node.
    replicas: Vec<Replica>,
    network: Network,
    controller: Controller,
    /// Counting the master.
    least_in_sync: usize,
    bug: Option<Bug>,
}

/// Something that may have a step to take.
#[derive(Clone, Copy)]
enum Actor {
    Cores(usize),
    Tenure(usize),
    Session(usize),
    Controller,
    Leader(usize),
    Follower(usize),
}

impl World {
    pub(super) fn with_replicas(seed: u64, bug: Option<Bug>) -> Self {
        let mut world = Self::new(seed, None);
        let (random, lie) =
            (&mut world.random, (bug == Some(Bug::SkipsSyncs)).then_some(Lie::DurableWrite));
        world.messages.flush = Flush::Sync;
        world.nodes = (0..REPLICAS).map(|_| Node::new(random, lie)).collect();
        world.cluster = Cluster {
            replicas: (0..REPLICAS).map(|_| Replica::new(random)).collect(),
            least_in_sync: random.usize(1..=2),
            bug,
            ..Cluster::default()
        };
        world
    }

    fn run_cluster(&mut self) {
        if self.random.u8(..4) == 0 {
            // The first election and the first copies have their own rules.
            self.work_through_failovers();
        }
        self.heal_cluster();
        self.set_up();
        for _ in 0..self.random.u32(2..5) {
            self.work_through_failovers();
            self.heal_cluster();
            self.verify_replicas();
            if self.random.u8(..4) == 0 {
                self.work_with_a_corrupt_node();
                self.verify_replicas();
            }
        }
        self.finish_cluster();
    }

    pub(super) fn run_streams_with_replicas(&mut self) {
        self.heal_cluster();
        self.set_up_streams();
        for _ in 0..self.random.u32(2..5) {
            self.work_through_harmless_failovers();
            self.heal_cluster();
            (0..REPLICAS).for_each(|node| _ = self.at(node, Self::check_streams));
        }
        self.finish_streams();
        for node in 0..REPLICAS {
            let read = self.at(node, Self::check_streams);
            self.check_compacted(&read);
        }
    }

    pub(super) fn run_mail_with_replicas(&mut self) {
        self.heal_cluster();
        self.set_up_mail();
        for _ in 0..self.random.u32(2..5) {
            self.work_through_harmless_failovers();
            self.heal_cluster();
        }
        self.finish_mail();
        (0..REPLICAS).for_each(|node| self.at(node, Self::check_mail_is_gone));
    }

    /// Does one thing that is waiting to be done anywhere, or returns false.
    pub(super) fn step_cluster(&mut self) -> bool {
        self.cluster.network.lines.retain(|line| !line.is_over());
        let nodes = (0..REPLICAS)
            .flat_map(|n| [Actor::Cores, Actor::Tenure, Actor::Session].map(|it| it(n)));
        let lines = 0..self.cluster.network.lines.len();
        let ends = lines.flat_map(|line| [Actor::Leader(line), Actor::Follower(line)]);
        let mut actors = Vec::from_iter(nodes.chain(ends).chain([Actor::Controller]));
        while !actors.is_empty() {
            let actor = actors.swap_remove(self.random.usize(..actors.len()));
            if self.step_actor(actor) {
                return true;
            }
        }
        false
    }

    fn step_actor(&mut self, actor: Actor) -> bool {
        let node = match actor {
            Actor::Controller => return self.step_controller(),
            Actor::Cores(node) | Actor::Tenure(node) | Actor::Session(node) => node,
            Actor::Leader(line) => self.cluster.network.lines[line].master,
            Actor::Follower(line) => self.cluster.network.lines[line].slave,
        };
        self.at(node, |world| {
            let now_ms = world.now.steady_ms;
            now_ms >= world.replica().frozen_until_ms
                && match actor {
                    Actor::Cores(_) => world.step_cores(),
                    Actor::Tenure(_) => world.step_tenure(),
                    Actor::Session(_) => world.step_session(),
                    Actor::Leader(line) => world.step_leader(line),
                    Actor::Follower(line) => world.step_follower(line),
                    Actor::Controller => unreachable!("it is at no node"),
                }
        })
    }

    /// The clock has just moved on by `ms`.
    pub(super) fn tick_cluster(&mut self, ms: u64) {
        self.tick_controller(ms);
        for node in 0..REPLICAS {
            if self.now.steady_ms >= self.cluster.replicas[node].frozen_until_ms {
                self.at(node, |world| world.tick_replica(ms));
            }
        }
    }
}
