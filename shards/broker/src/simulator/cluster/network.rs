//! Connections between nodes. Each keeps its order, as TCP does. What a blocked link holds up is late if
//! the link comes back in time, and lost if an end gives up first. Each end closes by itself.

use std::collections::VecDeque;

use kerolox_store::{LogId, ReplicaId, SeedPiece, Shipment, Standing, Verdict};

use super::REPLICAS;
use super::follower::Follower;
use super::leader::Leader;

/// The controller's place among the nodes.
pub(super) const CONTROLLER: usize = REPLICAS;
const KEEPALIVE_MS: u64 = 100;
const SILENT_MS: u64 = 3_000;

pub(super) enum ToMaster {
    /// Without a standing, it wants a seed.
    Call(ReplicaId, Option<Standing>),
    Stored(u64),
    HangUp,
}

pub(super) enum ToSlave {
    /// With how many logs of messages the master has.
    Verdict(u16, Verdict),
    Shipment(Shipment),
    Piece(SeedPiece),
    HangUp,
}

/// One direction of a line.
pub(super) struct Wire<T> {
    pub packets: VecDeque<T>,
    pub held_until_ms: u64,
    sent_ms: u64,
    /// It counts only time for which the receiver has been running.
    silent_ms: u64,
}

impl<T> Wire<T> {
    pub fn new() -> Self {
        Self { packets: VecDeque::new(), held_until_ms: 0, sent_ms: 0, silent_ms: 0 }
    }

    pub fn send(&mut self, packet: T, now_ms: u64) {
        self.packets.push_back(packet);
        self.sent_ms = now_ms;
    }

    pub fn receive(&mut self, now_ms: u64) -> Option<T> {
        self.packets.pop_front_if(|_| now_ms >= self.held_until_ms).inspect(|_| self.wait_anew())
    }

    pub fn is_keepalive_due(&self, now_ms: u64) -> bool {
        now_ms >= self.sent_ms + KEEPALIVE_MS
    }

    pub fn wait_anew(&mut self) {
        self.silent_ms = 0;
    }

    /// Returns whether the receiver has waited too long.
    pub fn wait(&mut self, ms: u64) -> bool {
        self.silent_ms += ms;
        self.silent_ms >= SILENT_MS
    }
}

/// A slave's connection to a master, for one log.
pub(super) struct Line {
    pub log: LogId,
    /// Of the election that the slave takes the master to have won.
    pub epoch: u64,
    pub master: usize,
    pub slave: usize,
    /// `None` once that end has closed.
    pub leader: Option<Leader>,
    pub follower: Option<Follower>,
    pub up: Wire<ToMaster>,
    pub down: Wire<ToSlave>,
}

impl Line {
    pub fn is_over(&self) -> bool {
        self.leader.is_none() && self.follower.is_none()
    }
}

#[derive(Default)]
pub(super) struct Network {
    pub lines: Vec<Line>,
    /// By sender and receiver.
    pub blocked_until_ms: [[u64; REPLICAS + 1]; REPLICAS + 1],
}

impl Network {
    pub fn passes(&self, from: usize, to: usize, now_ms: u64) -> bool {
        now_ms >= self.blocked_until_ms[from][to]
    }

    /// The lines that `wanted` chooses, by their place.
    pub fn find(&self, wanted: impl Fn(&Line) -> bool) -> Vec<usize> {
        (0..self.lines.len()).filter(|&line| wanted(&self.lines[line])).collect()
    }

    pub fn unblock(&mut self) {
        self.blocked_until_ms = Default::default();
        for line in &mut self.lines {
            (line.up.held_until_ms, line.down.held_until_ms) = (0, 0);
        }
    }
}
