//! What should change in a group, from what one voter has heard. It is told of ticks, and not the time, so
//! a voter that was itself held up blames nobody.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::group::{Group, Member, NodeId};

pub const TICK_MS: u64 = 50;
/// A node that is silent for this long is taken for dead, as one whose connection closes is at once.
const SILENT_TICKS: u64 = 1_500 / TICK_MS;
pub const MAX_MEMBERS: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fitness {
    /// Its store is not open, or has failed.
    #[default]
    Unfit,
    /// It lacks a log.
    Empty,
    Whole,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub broker: String,
    pub node: NodeId,
    pub run: u64,
    /// Where its slaves would connect. Without a host, that is the one that the heartbeat came from.
    pub host: Option<String>,
    pub port: u16,
    pub fitness: Fitness,
    /// Whether it may be elected without being in sync, if nobody who is can be.
    pub may_lose_messages: bool,
    /// The last epoch in which it has stopped being the master by its own choice.
    pub resigned_epoch: Option<u64>,
    /// The last in which it has opened its store as the master.
    pub led_epoch: u64,
    /// A disk or a core has hung, whatever its fitness.
    pub is_stalled: bool,
    /// Of the group, as the node knows it.
    pub version: u64,
    /// The master's wish for that version's in-sync set.
    pub proposal: Option<BTreeSet<NodeId>>,
}

struct Heard {
    heartbeat: Heartbeat,
    address: String,
    session: u64,
    /// `None` once the session has ended.
    tick: Option<u64>,
}

impl Heard {
    fn is_alive(&self, now_tick: u64) -> bool {
        self.tick.is_some_and(|tick| now_tick < tick + SILENT_TICKS)
    }
}

/// For one broker.
#[derive(Default)]
pub struct Judge {
    heard: BTreeMap<NodeId, Heard>,
    tick: u64,
}

impl Judge {
    pub fn handle_tick(&mut self) {
        self.tick += 1;
    }

    pub fn handle_heartbeat(
        &mut self,
        session: u64,
        heartbeat: Heartbeat,
        address: String,
    ) -> Result<(), &'static str> {
        if self.alive(heartbeat.node).is_some_and(|heard| heard.heartbeat.run != heartbeat.run) {
            return Err(
                "another process has the same node id. Its store must have been copied: delete the file node-id in one of them",
            );
        }
        // A node on a new disk has a new id, so the dead would pile up.
        if self.heard.len() >= 4 * MAX_MEMBERS {
            self.heard.retain(|_, heard| heard.is_alive(self.tick));
        }
        self.heard
            .insert(heartbeat.node, Heard { heartbeat, address, session, tick: Some(self.tick) });
        Ok(())
    }

    pub fn handle_end(&mut self, session: u64) {
        self.heard
            .values_mut()
            .filter(|heard| heard.session == session)
            .for_each(|heard| heard.tick = None);
    }

    pub fn decide(&self, group: &Group) -> Option<Group> {
        if self.knows_better_than(group) {
            return None;
        }
        let mut next = group.clone();
        self.admit(&mut next);
        self.elect(&mut next);
        let master =
            next.master.and_then(|master| self.alive(master)).map(|heard| &heard.heartbeat);
        if let Some(Heartbeat { node, version, proposal: Some(proposal), .. }) = master
            && next == *group
            && *version == group.version
            && proposal.contains(node)
        {
            next.has_grown |= proposal.len() > 1;
            return Some(Group { version: group.version + 1, in_sync: proposal.clone(), ..next });
        }
        (next != *group).then_some(Group { version: group.version + 1, ..next })
    }

    /// Whether some node has been told more than this. Unless that passes, the voters have lost their state, and
    /// would elect a second master.
    pub fn knows_better_than(&self, group: &Group) -> bool {
        self.heard
            .keys()
            .filter_map(|&node| self.alive(node))
            .any(|it| it.heartbeat.version > group.version)
    }

    fn admit(&self, group: &mut Group) {
        for (&node, heard) in self.heard.iter().filter(|&(&node, _)| self.alive(node).is_some()) {
            if group.members.get(&node).is_some_and(|member| member.run == heard.heartbeat.run) {
                continue;
            }
            // What a master knew of its slaves ended with its last run.
            if group.master.take_if(|master| *master == node).is_some() {
                group.deposed = None;
            }
            let is_crowded = group.members.len() >= MAX_MEMBERS;
            group.members.retain(|&other, member| {
                let is_replaced = is_crowded || member.address == heard.address;
                !is_replaced
                    || other == node
                    || self.alive(other).is_some()
                    || group.in_sync.contains(&other)
            });
            let is_free = |id: &u64| group.members.values().all(|member| member.broker_id != *id);
            let free = (1..=MAX_MEMBERS as u64).find(is_free);
            if let Some(broker_id) =
                group.members.get(&node).map(|member| member.broker_id).or(free)
            {
                let member =
                    Member { broker_id, run: heard.heartbeat.run, address: heard.address.clone() };
                group.members.insert(node, member);
            }
        }
    }

    fn elect(&self, group: &mut Group) {
        let fitness = |node| {
            let heartbeat = self.alive(node).map(|heard| &heard.heartbeat);
            heartbeat.filter(|it| !it.is_stalled).map_or(Fitness::Unfit, |it| it.fitness)
        };
        // A voter that has just started has yet to hear from anybody.
        let is_awaited = |node| !self.heard.contains_key(&node) && self.tick < SILENT_TICKS;
        let has_resigned = |node| {
            self.heard.get(&node).is_some_and(|it| it.heartbeat.resigned_epoch == Some(group.epoch))
        };
        let is_serving = |node| fitness(node) > Fitness::Unfit && !has_resigned(node);
        if group.master.is_some_and(|master| is_serving(master) || is_awaited(master)) {
            return;
        }
        let has_never_led =
            |node| has_resigned(node) && self.heard[&node].heartbeat.led_epoch != group.epoch;
        if group.master.is_some_and(has_never_led) {
            group.in_sync.extend(group.deposed.take());
        }
        let is_in_sync = |node: NodeId| match fitness(node) {
            Fitness::Unfit => false,
            // The first master may end any number of times before it has written to each log.
            Fitness::Empty => group.epoch == 0 || !group.has_grown && group.in_sync.contains(&node),
            Fitness::Whole => group.epoch == 0 || group.in_sync.contains(&node),
        };
        let is_last_resort = |node: NodeId| {
            fitness(node) == Fitness::Whole
                && self.heard[&node].heartbeat.may_lose_messages
                && !group.in_sync.iter().any(|&node| is_awaited(node))
        };
        let nodes = || group.members.keys().copied();
        if let Some(elected) = nodes()
            .filter(|&node| is_in_sync(node))
            .max_by_key(|&node| (fitness(node), !has_resigned(node)))
        {
            group.deposed =
                group.master.filter(|deposed| group.in_sync.remove(deposed) && *deposed != elected);
            group.in_sync.insert(elected);
            (group.master, group.epoch) = (Some(elected), group.epoch + 1);
        } else if let Some(elected) = nodes().find(|&node| is_last_resort(node)) {
            (group.master, group.epoch, group.in_sync, group.deposed) =
                (Some(elected), group.epoch + 1, [elected].into(), None);
        }
    }

    fn alive(&self, node: NodeId) -> Option<&Heard> {
        self.heard.get(&node).filter(|heard| heard.is_alive(self.tick))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Rig {
        judge: Judge,
        group: Group,
    }

    impl Rig {
        /// Node 1 is the master of three, with these in sync.
        fn with_in_sync(in_sync: &[NodeId]) -> Self {
            let mut rig = Self::default();
            (1..=3).for_each(|node| rig.hear(node, |_| {}));
            rig.hear(1, |heartbeat| heartbeat.proposal = Some(in_sync.iter().copied().collect()));
            assert_eq!(rig.state(), (Some(1), in_sync.to_vec()));
            rig
        }

        fn hear(&mut self, node: NodeId, adjust: impl FnOnce(&mut Heartbeat)) {
            let version = self.group.version;
            let mut heartbeat =
                Heartbeat { node, version, fitness: Fitness::Whole, ..Heartbeat::default() };
            adjust(&mut heartbeat);
            self.judge.handle_heartbeat(node, heartbeat, format!("host-{}", node % 10)).unwrap();
            self.state();
        }

        fn state(&mut self) -> (Option<NodeId>, Vec<NodeId>) {
            while let Some(next) = self.judge.decide(&self.group) {
                self.group = next;
            }
            (self.group.master, self.group.in_sync.iter().copied().collect())
        }
    }

    #[test]
    fn a_master_that_hangs_up_or_falls_silent_is_replaced_from_the_in_sync_set() {
        let mut rig = Rig::with_in_sync(&[1, 2]);
        rig.judge.handle_end(1);
        assert_eq!(rig.state(), (Some(2), vec![2]));

        let mut rig = Rig::with_in_sync(&[1, 2]);
        for _ in 0..SILENT_TICKS {
            assert_eq!(rig.state().0, Some(1));
            rig.judge.handle_tick();
            (2..=3).for_each(|node| rig.hear(node, |_| {}));
        }
        assert_eq!(rig.state(), (Some(2), vec![2]));
    }

    #[test]
    fn a_master_that_resigns_is_elected_again_only_if_nobody_else_can_be() {
        let mut rig = Rig::with_in_sync(&[1, 2]);
        rig.hear(1, |it| (it.resigned_epoch, it.led_epoch) = (Some(1), 1));
        assert_eq!(rig.state(), (Some(2), vec![2]));
        rig.hear(2, |it| (it.resigned_epoch, it.led_epoch) = (Some(2), 2));
        assert_eq!((rig.group.master, rig.group.epoch), (Some(2), 3));
    }

    #[test]
    fn a_stalled_master_is_replaced_and_comes_back_if_its_successor_cannot_open() {
        let mut rig = Rig::with_in_sync(&[1, 2]);
        rig.hear(1, |it| it.is_stalled = true);
        assert_eq!(rig.state(), (Some(2), vec![2]));
        rig.hear(1, |_| {});
        rig.hear(2, |it| (it.resigned_epoch, it.fitness) = (Some(2), Fitness::Unfit));
        assert_eq!(rig.state(), (Some(1), vec![1]));
    }

    #[test]
    fn voters_that_have_lost_their_state_elect_nobody_while_a_node_remembers() {
        let mut rig = Rig::default();
        rig.hear(1, |it| it.version = 9);
        rig.hear(2, |_| {});
        assert_eq!(rig.state(), (None, vec![]));
    }

    #[test]
    fn a_replica_that_may_lack_messages_is_elected_only_if_it_asks_to_be() {
        let mut rig = Rig::with_in_sync(&[1, 2]);
        rig.hear(2, |heartbeat| heartbeat.fitness = Fitness::Empty);
        rig.judge.handle_end(1);
        // The first node, wiped.
        rig.hear(11, |_| {});
        assert_eq!(rig.state(), (Some(1), vec![1, 2]));
        rig.hear(3, |heartbeat| heartbeat.may_lose_messages = true);
        assert_eq!(rig.state(), (Some(3), vec![3]));
    }

    #[test]
    fn a_first_master_that_keeps_ending_before_it_writes_is_elected_again() {
        let mut rig = Rig::default();
        for run in 1..=3 {
            rig.hear(1, |heartbeat| (heartbeat.run, heartbeat.fitness) = (run, Fitness::Empty));
            assert_eq!((rig.group.master, rig.group.epoch), (Some(1), run));
            rig.judge.handle_end(1);
        }
    }

    #[test]
    fn only_the_master_changes_the_set_and_only_the_one_that_it_knows() {
        let mut rig = Rig::with_in_sync(&[1, 2]);
        rig.hear(2, |heartbeat| heartbeat.proposal = Some([2].into()));
        rig.hear(1, |heartbeat| (heartbeat.version, heartbeat.proposal) = (1, Some([1].into())));
        assert_eq!(rig.state(), (Some(1), vec![1, 2]));
    }

    #[test]
    fn a_master_that_restarts_gets_a_new_epoch_and_a_twin_is_refused() {
        let mut rig = Rig::with_in_sync(&[1]);
        let twin = Heartbeat { node: 1, run: 7, ..Heartbeat::default() };
        assert!(rig.judge.handle_heartbeat(9, twin, String::new()).is_err());
        rig.judge.handle_end(1);
        rig.hear(1, |heartbeat| heartbeat.run = 7);
        assert_eq!((rig.group.master, rig.group.epoch), (Some(1), 2));
    }
}
