//! A master's end of its lines, and its review of the in-sync set.

use kerolox_controller::Fitness;
use kerolox_store::{FeedId, ReplicaId, Seed, SeedPiece, Standing, Verdict};

use super::Bug;
use super::network::{ToMaster, ToSlave};
use crate::simulator::world::World;

pub(super) enum Leader {
    /// The call has yet to arrive.
    Unaware,
    Feeding(FeedId),
    Seeding(Option<Seed>),
}

impl World {
    pub(super) fn step_leader(&mut self, index: usize) -> bool {
        self.cluster.network.lines[index].leader.is_some()
            && (self.send_to_slave(index) || self.hear_slave(index))
    }

    pub(super) fn tick_leader(&mut self, ms: u64) {
        let at = self.at;
        for index in self.cluster.network.find(|line| line.master == at && line.leader.is_some()) {
            let is_wanted = self.replica().is_wanted();
            let line = &mut self.cluster.network.lines[index];
            if line.up.wait(ms) {
                self.count("connections timed out");
                self.hang_up_on_slave(index);
            } else if !is_wanted && !matches!(line.leader, Some(Leader::Unaware)) {
                self.hang_up_on_slave(index);
            }
        }
        if self.replica().is_wanted() {
            // Each core has its own tick.
            for core in 0..self.process().cores.len() {
                if self.random.u8(..8) > 0 || ms >= 200 {
                    self.review(core);
                }
            }
        }
    }

    pub(super) fn hang_up_on_slave(&mut self, index: usize) {
        let line = &mut self.cluster.network.lines[index];
        if let (Some(Leader::Feeding(feed)), Some(process)) =
            (line.leader.take(), &mut self.nodes[line.master].process)
        {
            process.log(line.log).close_feed(feed);
        }
        line.down.send(ToSlave::HangUp, self.now.steady_ms);
    }

    fn hear_slave(&mut self, index: usize) -> bool {
        let (network, now) = (&mut self.cluster.network, self.now);
        let passes = network.passes(network.lines[index].slave, self.at, now.steady_ms);
        let line = &mut network.lines[index];
        let Some(packet) = passes.then(|| line.up.receive(now.steady_ms)).flatten() else {
            return false;
        };
        match (packet, &line.leader, line.log) {
            (ToMaster::Call(replica, standing), ..) => self.answer_call(index, replica, standing),
            (ToMaster::Stored(position), &Some(Leader::Feeding(feed)), log) => {
                self.process().change_log(log, now, |log| log.handle_stored(feed, position, now))
            }
            _ => self.hang_up_on_slave(index),
        }
        true
    }

    fn answer_call(&mut self, index: usize, replica: ReplicaId, standing: Option<Standing>) {
        let (line, now) = (&mut self.cluster.network.lines[index], self.now);
        let own = &mut self.cluster.replicas[self.at];
        let leads = own.leads_in(line.epoch);
        let Some(process) = self.nodes[self.at].process.as_mut().filter(|_| leads) else {
            return self.hang_up_on_slave(index);
        };
        let logs = own.tenure.message_logs;
        assert!(line.log.0 <= logs, "a slave has a log that its master lacks");
        let Some(standing) = standing else { return line.leader = Some(Leader::Seeding(None)) };
        let verdict = process.log(line.log).judge(&standing);
        line.down.send(ToSlave::Verdict(logs, verdict), now.steady_ms);
        if let Verdict::Follow(_) = verdict {
            let feed = process.change_log(line.log, now, |log| log.open_feed(replica, &standing));
            line.leader = Some(Leader::Feeding(feed));
        } else {
            let (log, slave) = (line.log, line.slave);
            self.trace(format_args!("{verdict:?} for {log:?} of node {slave}: {standing:?}"));
            self.hang_up_on_slave(index);
        }
    }

    fn send_to_slave(&mut self, index: usize) -> bool {
        let (line, now) = (&mut self.cluster.network.lines[index], self.now);
        let Some(process) = &mut self.nodes[self.at].process else { return false };
        match &mut line.leader {
            &mut Some(Leader::Feeding(feed)) => match process.log(line.log).poll_shipment(feed) {
                Ok(None) if !line.down.is_keepalive_due(now.steady_ms) => return false,
                Ok(None) => line.down.send(ToSlave::Shipment(Default::default()), now.steady_ms),
                Ok(Some(shipment)) => {
                    let end = shipment.position + shipment.blocks.len() as u64;
                    let is_hasty = self.cluster.bug == Some(Bug::AcknowledgesAlone);
                    line.down.send(ToSlave::Shipment(shipment), now.steady_ms);
                    process.change_log(line.log, now, |log| {
                        is_hasty.then(|| log.handle_stored(feed, end, now))
                    });
                }
                Err(error) => {
                    self.trace(format_args!("a feed ends: {error}"));
                    self.hang_up_on_slave(index);
                }
            },
            Some(Leader::Seeding(seed @ None)) => {
                *seed = process.log(line.log).poll_seed(false);
                return seed.is_some();
            }
            // A full socket holds it back, while the log goes on and is cleaned.
            Some(Leader::Seeding(Some(seed))) if line.down.packets.is_empty() => {
                let piece = seed.next_piece();
                let is_last = matches!(piece, Ok(SeedPiece::End(_)) | Err(_));
                piece.into_iter().for_each(|it| line.down.send(ToSlave::Piece(it), now.steady_ms));
                line.up.wait_anew();
                if is_last {
                    self.hang_up_on_slave(index);
                }
            }
            _ => return false,
        }
        true
    }

    fn review(&mut self, core: usize) {
        let (replica, now) = (&mut self.cluster.replicas[self.at], self.now);
        let (Some((version, slaves)), Some(in_sync), Some(process)) =
            (replica.decided(), &mut replica.tenure.in_sync, &mut self.nodes[self.at].process)
        else {
            return;
        };
        // The gaps are for the planted bug's own decisions.
        in_sync.handle_decided(2 * version, slaves.clone());
        for log in process.cores[core].logs() {
            process.change_log(log, now, |replicated| in_sync.review(log, replicated, now));
            if process.log(log).has_failed() {
                replica.heartbeat.fitness = Fitness::Unfit;
            }
        }
        if let Some((_, mut members)) = in_sync.poll_proposal(now) {
            if self.cluster.bug == Some(Bug::ShrinksAlone) && members.is_subset(&slaves) {
                in_sync.handle_decided(2 * version + 1, members.clone());
            }
            members.insert(replica.id);
            (replica.heartbeat.version, replica.heartbeat.proposal) = (version, Some(members));
        }
        process.set_writable(core, in_sync.is_writable());
    }
}
