//! A replica with a damaged segment. It must serve nothing wrong and get it back from the others, so the
//! model excuses no loss.

use kerolox_controller::Fitness;
use kerolox_store::{Damage, LogId};

use super::faults::LOCAL_FAULTS;
use super::follower::Follower;
use super::remedy::Remedy;
use super::replica::{Duty, Replica};
use super::tenure::{Stage, Tenure};
use crate::Audit;
use crate::simulator::world::World;

/// As many as a node gives each file.
pub(super) const MAX_TRIES: usize = 3;

impl Replica {
    fn end_to_mend(&mut self) {
        for (log, damage) in std::mem::take(&mut self.damages) {
            self.tenure.remedies.entry(log).or_insert(Remedy::Mend(damage));
        }
        self.tenure.is_ending = true;
    }
}

impl World {
    /// Starts and ends with the cluster whole, and no damage anywhere.
    pub(super) fn work_with_a_corrupt_node(&mut self) {
        // Damage to a block that nothing vouches for yet cannot be told from a torn write.
        self.rest(1_500);
        let victim = self.any_node();
        self.at(victim, Self::corrupt_node);
        if self.random.bool() {
            self.work_through(LOCAL_FAULTS, Some(victim));
        }
        self.mend_until_clean(victim, |world| world.read_everything(true));
        // What no consumer reads would wait for the cleaner, or for a slave that is behind.
        self.mend_until_clean(victim, |world| {
            let found = Audit::check(&world.directory(), &|_| {}).unwrap().into_iter().next();
            found.map(|damage| world.handle_damage(damage)).is_some()
        });
        self.cluster.replicas[victim].is_corrupt = false;
    }

    fn corrupt_node(&mut self) {
        self.exit();
        self.write_back_watermarks();
        self.damage_any_segment();
        self.replica().is_corrupt = true;
    }

    fn mend_until_clean(&mut self, victim: usize, finds_damage: impl Fn(&mut Self) -> bool) {
        let is_clean = (0..=MAX_TRIES).any(|_| {
            self.heal_cluster();
            !self.at(victim, &finds_damage)
        });
        assert!(is_clean, "damage has been found, and is never mended");
    }

    fn handle_damage(&mut self, damage: Damage) {
        assert!(self.replica().is_corrupt, "damage is found where there is none: {damage}");
        self.trace(format_args!("{damage}"));
        let log = self.directory().log_of(&damage).expect("damage is in a log");
        self.replica().damages.entry(log).or_insert(damage);
    }

    /// Only a slave mends its logs, so a master hands over.
    pub(super) fn look_for_damage(&mut self) {
        if !self.replica().is_wanted() {
            return;
        }
        for log in self.process().logs() {
            self.process().log(log).take_damage().into_iter().for_each(|it| self.handle_damage(it));
        }
        let has_master = self.cluster.network.lines.iter().any(|line| {
            (line.slave, line.log) == (self.at, LogId::METADATA)
                && matches!(line.follower, Some(Follower::Copying { .. }))
        });
        let replica = self.replica();
        match replica.tenure.duty {
            _ if replica.damages.is_empty() => {}
            Duty::Lead { .. } => replica.hand_over(),
            Duty::Follow if has_master => replica.end_to_mend(),
            Duty::Follow => {}
        }
    }

    pub(super) fn mend_before_opening(&mut self, duty: Duty, damage: Damage) {
        self.count("refused starts");
        self.handle_damage(damage);
        let replica = self.replica();
        replica.tenure = Tenure { stage: Stage::Mending, duty, ..Tenure::default() };
        replica.heartbeat.fitness = Fitness::Unfit;
        replica.resign();
        replica.end_to_mend();
    }
}
