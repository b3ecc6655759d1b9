//! A slave's end of its lines.

use kerolox_controller::Fitness;
use kerolox_store::{LogId, Planting, Standing, Verdict};

use super::leader::Leader;
use super::network::{Line, ToMaster, ToSlave, Wire};
use super::remedy::Remedy;
use super::replica::Duty;
use crate::simulator::world::World;

pub(super) enum Follower {
    Calling,
    /// With where the master's log ended at its verdict, and the position that it was told last.
    Copying {
        end: u64,
        told: Option<u64>,
    },
    Planting(Option<Planting>),
}

impl World {
    pub(super) fn step_follower(&mut self, index: usize) -> bool {
        self.cluster.network.lines[index].follower.is_some()
            && (self.tell_position(index) || self.hear_master(index))
    }

    pub(super) fn tick_follower(&mut self, ms: u64) {
        let (at, master) = (self.at, self.replica().master());
        let (is_wanted, mut connected) = (self.replica().is_wanted(), Vec::new());
        for index in self.cluster.network.find(|line| line.slave == at && line.follower.is_some()) {
            let line = &mut self.cluster.network.lines[index];
            let is_wanted = is_wanted && master == Some((line.master, line.epoch))
                || matches!(line.follower, Some(Follower::Planting(_)));
            if line.down.wait(ms) || !is_wanted {
                self.hang_up_on_master(index);
            } else {
                connected.push(line.log);
            }
        }
        if !is_wanted || self.replica().tenure.duty != Duty::Follow {
            return;
        }
        for log in self.process().logs().into_iter().filter(|log| !connected.contains(log)) {
            if self.process().log(log).has_failed() {
                self.replica().heartbeat.fitness = Fitness::Unfit;
            } else if let Some(master) = master {
                let standing = self.process().log(log).rejoin();
                self.call_master(master, log, Some(standing));
            }
        }
    }

    pub(super) fn call_master(
        &mut self,
        (master, epoch): (usize, u64),
        log: LogId,
        standing: Option<Standing>,
    ) {
        let follower =
            Some(if standing.is_some() { Follower::Calling } else { Follower::Planting(None) });
        let (slave, leader, mut up) = (self.at, Some(Leader::Unaware), Wire::new());
        up.send(ToMaster::Call(self.replica().id, standing), self.now.steady_ms);
        let line = Line { log, epoch, master, slave, leader, follower, up, down: Wire::new() };
        self.cluster.network.lines.push(line);
    }

    pub(super) fn hang_up_on_master(&mut self, index: usize) {
        let line = &mut self.cluster.network.lines[index];
        line.follower = None;
        line.up.send(ToMaster::HangUp, self.now.steady_ms);
        let has_blocks =
            |packet: &_| matches!(packet, ToSlave::Shipment(it) if !it.blocks.is_empty());
        if line.down.packets.iter().any(has_blocks) {
            self.count("blocks lost on the way");
        }
    }

    fn hear_master(&mut self, index: usize) -> bool {
        let (network, now) = (&mut self.cluster.network, self.now);
        let passes = network.passes(network.lines[index].master, self.at, now.steady_ms);
        let line = &mut network.lines[index];
        let Some(packet) = passes.then(|| line.down.receive(now.steady_ms)).flatten() else {
            return false;
        };
        match (packet, line.log) {
            (ToSlave::Verdict(logs, verdict), _) => self.handle_verdict(index, logs, verdict),
            (ToSlave::Shipment(shipment), log) => {
                if let Err(error) =
                    self.process().change_log(log, now, |log| log.handle_shipment(shipment))
                {
                    self.trace(format_args!("a shipment of {log:?} is refused: {error}"));
                    self.hang_up_on_master(index);
                }
            }
            (ToSlave::Piece(piece), _) => self.plant(index, &piece),
            (ToSlave::HangUp, _) => self.hang_up_on_master(index),
        }
        true
    }

    fn handle_verdict(&mut self, index: usize, logs: u16, verdict: Verdict) {
        let line = &mut self.cluster.network.lines[index];
        let tenure = &mut self.cluster.replicas[self.at].tenure;
        let missing = (tenure.message_logs + 1..=logs).map(|id| (LogId(id), Remedy::Replace));
        tenure.remedies.extend(missing);
        match verdict {
            Verdict::Follow(end) if logs <= tenure.message_logs => {
                return line.follower = Some(Follower::Copying { end, told: None });
            }
            Verdict::Follow(_) => {}
            Verdict::CutAt(position) => {
                _ = tenure.remedies.insert(line.log, Remedy::CutAt(position))
            }
            Verdict::Replace => _ = tenure.remedies.insert(line.log, Remedy::Replace),
            Verdict::Unrelated | Verdict::DivergedAt(_) => {
                panic!("a replica's {:?} was refused: {verdict:?}", line.log)
            }
        }
        tenure.is_ending = true;
        self.hang_up_on_master(index);
    }

    fn tell_position(&mut self, index: usize) -> bool {
        let (line, now_ms) = (&mut self.cluster.network.lines[index], self.now.steady_ms);
        let (Some(Follower::Copying { end, told }), Some(process)) =
            (&mut line.follower, &mut self.nodes[self.at].process)
        else {
            return false;
        };
        match process.log(line.log).stored() {
            Ok(stored) if *told == Some(stored) && !line.up.is_keepalive_due(now_ms) => {
                return false;
            }
            Ok(stored) => {
                *told = Some(stored);
                line.up.send(ToMaster::Stored(stored), now_ms);
                if stored >= *end {
                    self.cluster.replicas[self.at].handle_caught_up(line.log);
                }
            }
            Err(error) => {
                self.trace(format_args!("a log stops following: {error}"));
                self.hang_up_on_master(index);
            }
        }
        true
    }
}
