//! What a slave does to its logs between two tenures, so that it can follow.

use std::io;

use kerolox_controller::Fitness;
use kerolox_store::{Planting, SeedPiece};

use super::Bug;
use super::follower::Follower;
use super::replica::Duty;
use super::tenure::Stage;
use crate::simulator::world::World;

#[derive(Debug, Clone, Copy)]
pub(super) enum Remedy {
    CutAt(u64),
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
            Remedy::Replace => {
                self.replica().heartbeat.fitness = Fitness::Unfit;
                self.replica().tenure.stage = Stage::Copying;
                if let Some(master) = self.replica().master() {
                    self.call_master(master, log, None);
                }
            }
        }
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
