//! What a slave does to its logs between two tenures, so that it can follow.

use std::io;

use kerolox_controller::Fitness;
use kerolox_store::{Damage, Excerpt, LogId, Mending, Planting, SeedPiece};

use super::Bug;
use super::damage::MAX_TRIES;
use super::follower::Follower;
use super::replica::Duty;
use super::tenure::Stage;
use crate::simulator::world::World;

const RETRY_MS: u64 = 500;

#[derive(Debug)]
pub(super) enum Remedy {
    CutAt(u64),
    Mend(Damage),
    Replace,
}

impl World {
    /// Starts the next remedy, or else the next tenure.
    pub(super) fn mend(&mut self) {
        let Some((log, remedy)) = self.replica().tenure.remedies.pop_first() else {
            return self.replica().tenure.stage = Stage::Opening;
        };
        self.trace(format_args!("{remedy:?} for {log:?}"));
        match remedy {
            Remedy::CutAt(position) => match self.directory().home(log).cut_at(position) {
                Ok(()) => self.count("logs cut"),
                Err(error) => self.exit_on(&error),
            },
            Remedy::Mend(damage) => self.patch(log, &damage),
            Remedy::Replace => {
                self.replica().heartbeat.fitness = Fitness::Unfit;
                self.replica().tenure.stage = Stage::Copying;
                if let Some(master) = self.replica().master() {
                    self.call_master(master, log, None);
                }
            }
        }
    }

    /// The next tenure finds out what is still to be done.
    pub(super) fn give_up_mending(&mut self) {
        if self.disk().faults(|faults| faults.is_dead()) {
            return self.exit();
        }
        let retry_ms = self.now.steady_ms + RETRY_MS;
        let replica = self.replica();
        replica.stalled_until_ms = replica.stalled_until_ms.max(retry_ms);
        replica.tenure.stage = Stage::Opening;
    }

    fn patch(&mut self, log: LogId, damage: &Damage) {
        self.replica().heartbeat.fitness = Fitness::Unfit;
        let home = self.directory().home(log);
        match home.mend(damage, &mut |position| self.fetch(log, position)) {
            Ok(Mending::Done) => {
                self.count("segments mended");
                self.replica().finished_mends += 1;
                assert!(
                    self.replica().finished_mends <= MAX_TRIES,
                    "mending does not help: {damage}"
                );
            }
            Ok(Mending::Impossible) => {
                self.count("damaged logs replaced");
                self.replica().tenure.remedies.insert(log, Remedy::Replace);
            }
            Ok(Mending::Unrelated) => panic!("a damaged log was taken for another broker's"),
            Err(error) => {
                self.trace(format_args!("cannot mend: {error}"));
                self.give_up_mending();
            }
        }
    }

    /// It takes no time, and so no place on the network.
    fn fetch(&mut self, log: LogId, position: u64) -> io::Result<Excerpt> {
        let is_following = self.replica().duty() == Duty::Follow;
        let master = self.replica().master().filter(|&(master, epoch)| {
            is_following && self.cluster.replicas[master].leads_in(epoch)
        });
        let (master, _) = master.ok_or(io::ErrorKind::ConnectionRefused)?;
        let excerpting = self.at(master, |world| world.process().log(log).excerpt(position));
        let excerpt = excerpting.run().map_err(io::Error::other)?;
        self.replica().is_behind = true;
        Ok(excerpt)
    }

    pub(super) fn plant(&mut self, index: usize, piece: &SeedPiece) {
        match self.write_piece(index, piece) {
            Ok(false) if self.replica().duty() == Duty::Follow => return,
            Ok(true) => {
                self.count("logs replaced");
                self.replica().tenure.stage = Stage::Mending;
            }
            _ => {}
        }
        self.hang_up_on_master(index);
    }

    /// Returns whether it was the last.
    fn write_piece(&mut self, index: usize, piece: &SeedPiece) -> io::Result<bool> {
        let (directory, line) = (self.directory(), &mut self.cluster.network.lines[index]);
        let Some(Follower::Planting(planting)) = &mut line.follower else {
            panic!("nobody has asked for a seed")
        };
        if planting.is_none() {
            let replica = &mut self.cluster.replicas[self.at];
            if !replica.is_behind && replica.was_whole {
                *self.coverage.entry("slaves overtaken").or_default() += 1;
            }
            replica.is_behind = self.cluster.bug != Some(Bug::TrustsAWipedNode);
            *planting = Some(Planting::start(directory.home(line.log))?);
        }
        planting.as_mut().unwrap().handle_piece(piece)
    }
}
