//! Ends the faults, waits for the cluster to be whole, and compares every replica with the model.

use std::collections::BTreeSet;

use kerolox_controller::Fitness;

use super::REPLICAS;
use super::follower::Follower;
use super::replica::Duty;
use super::tenure::Stage;
use crate::Catalog;
use crate::message::{Message, MessageRequest, QueueRequest};
use crate::simulator::clients::{PULLER, SHARER};
use crate::simulator::model::Kind;
use crate::simulator::world::World;

const STEP_MS: u64 = 200;
const PATIENCE_MS: u64 = 60_000;

/// What is the same on all replicas when they are at rest.
#[derive(Debug, PartialEq)]
struct State {
    catalog: Catalog,
    /// Each queue's end, and its groups' offsets.
    offsets: Vec<Option<u64>>,
    /// Serial numbers.
    held: Vec<u64>,
}

impl World {
    /// Ends at the master, with all three in sync.
    pub(super) fn heal_cluster(&mut self) {
        self.trace(format_args!("the faults end"));
        self.cluster.network.unblock();
        self.cluster.controller.stuck_until_ms = 0;
        for node in 0..REPLICAS {
            self.at(node, Self::cure_disk);
            let replica = &mut self.cluster.replicas[node];
            (replica.frozen_until_ms, replica.stalled_until_ms) = (0, 0);
        }
        // A timeout that has all but run out still ends its connection.
        let mut whole_ms = 0;
        self.wait_until("all are in sync", |world| {
            (0..REPLICAS).for_each(|node| world.at(node, Self::do_as_an_operator));
            whole_ms = if world.is_whole() { whole_ms + STEP_MS } else { 0 };
            whole_ms > 3 * STEP_MS
        });
        self.cluster.replicas.iter_mut().for_each(|it| it.heartbeat.may_lose_messages = false);
        self.at = self.master().unwrap();
    }

    pub(super) fn verify_replicas(&mut self) {
        self.verify();
        let (master, expected) = (self.at, self.state());
        for slave in (0..REPLICAS).filter(|&node| node != master) {
            self.at(slave, Self::check_contents);
            assert_eq!(
                self.at(slave, Self::state),
                expected,
                "node {slave} differs from its master"
            );
        }
    }

    /// A slave's timers, transactions and leases show only once it is promoted.
    pub(super) fn finish_cluster(&mut self) {
        self.replica().is_signalled = true;
        self.heal_cluster();
        self.finish();
        self.verify_replicas();
        self.cluster.replicas.iter_mut().for_each(|replica| replica.is_signalled = true);
        self.wait_until("all have stopped", |world| {
            let replicas = &mut world.cluster.replicas;
            replicas.iter_mut().for_each(|replica| replica.down_until_ms = u64::MAX);
            replicas.iter().all(|replica| replica.is_down())
        });
        (0..REPLICAS).for_each(|node| self.at(node, Self::check_store));
    }

    fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let has_come = (0..PATIENCE_MS / STEP_MS).any(|_| {
            self.tick(STEP_MS);
            self.settle();
            holds(self)
        });
        let replicas = self.cluster.replicas.iter();
        let states =
            Vec::from_iter(replicas.map(|it| (it.id, it.tenure.stage, it.heartbeat.fitness)));
        assert!(
            has_come,
            "it never came to be that {what}: {states:?} {:?}",
            self.cluster.controller.group
        );
    }

    /// Restarts a node whose log has failed. If the whole set has been lost, allows the election of a
    /// replica that was in it, and so has everything.
    fn do_as_an_operator(&mut self) {
        let has_failed = self.is_running() && self.process().has_failed();
        let (controller, replicas) = (&self.cluster.controller, &mut self.cluster.replicas);
        let is_set_lost = controller.group.epoch > 0
            && !replicas
                .iter()
                .any(|it| !it.is_behind && controller.group.in_sync.contains(&it.id));
        let replica = &mut replicas[self.at];
        replica.is_signalled |= has_failed;
        let is_last_resort = is_set_lost && controller.keepers.contains(&replica.id);
        if !std::mem::replace(&mut replica.heartbeat.may_lose_messages, is_last_resort)
            && is_last_resort
        {
            self.count("sets lost");
        }
    }

    fn master(&self) -> Option<usize> {
        let duty = Duty::Lead { epoch: self.cluster.controller.group.epoch };
        self.cluster.replicas.iter().position(|replica| replica.tenure.duty == duty)
    }

    fn is_whole(&mut self) -> bool {
        let Some(master) = self.master() else { return false };
        let cluster = &mut self.cluster;
        let ids = BTreeSet::from_iter(cluster.replicas.iter().map(|replica| replica.id));
        let are_serving = cluster.replicas.iter_mut().all(|replica| {
            replica.tenure.stage == Stage::Serving
                && replica.heartbeat.fitness == Fitness::Whole
                && !replica.is_signalled
                && !replica.tenure.is_handing_over
                && replica.damages.is_empty()
                && !replica.is_tenure_over()
        });
        let copying = cluster.network.find(|line| {
            line.leader.is_some() && matches!(line.follower, Some(Follower::Copying { .. }))
        });
        are_serving
            && cluster.controller.group.in_sync == ids
            && self.nodes[master].process.as_ref().is_some_and(|process| {
                copying.len() == process.logs().len() * (REPLICAS - 1)
                    && (0..process.cores.len()).all(|core| process.is_writable(core))
            })
    }

    fn state(&mut self) -> State {
        let catalog = self.process().cores[0].catalog.clone();
        let mut places = Vec::from_iter(catalog.topics().flat_map(|topic| topic.places.clone()));
        places.sort_by_key(|place| place.queue);
        let mut offsets = Vec::new();
        for place in places {
            let ask = |reply| Message::Queue(place, QueueRequest::Offsets(reply));
            offsets.push(Some(self.call(place.log, ask).unwrap().end));
            offsets.extend([PULLER, SHARER].map(|group| self.group_offset(place, group)));
        }
        State { catalog, offsets, held: self.held() }
    }

    /// A timer or transaction that was seen to end is held on no replica.
    fn held(&mut self) -> Vec<u64> {
        let mut held = Vec::new();
        for serial in self.model.serials() {
            let sent = self.model.message(serial);
            let Some((handle, _)) = sent.acknowledged.filter(|_| sent.kind != Kind::Plain) else {
                continue;
            };
            let find = |reply| Message::Stored(handle, MessageRequest::Find(reply));
            let found = self.call(handle.log(), find).unwrap();
            let (is_held, sent) =
                (found.is_some_and(|found| !found.hold_has_ended), self.model.message(serial));
            let has_ended = sent.has_ended || sent.seen.is_some() || sent.recalled.is_some();
            assert!(!is_held || !has_ended, "the end of a hold was lost: {sent:?}");
            sent.has_ended = !is_held;
            held.extend(is_held.then_some(serial));
        }
        held
    }
}
