//! Where a client would be better served than here. Replication keeps this, and every core's front ends
//! read it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kerolox_runtime::Now;
use kerolox_store::LogId;
use parking_lot::Mutex;

use crate::Place;

/// Long enough for a failover, and short of the 3 s that Java gives a send.
const MASTER_PATIENCE_MS: u64 = 2_000;

/// Where clients reach a master.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Master {
    pub address: SocketAddr,
    pub grpc_port: Option<u16>,
    pub kafka_port: Option<u16>,
    pub amqp_port: Option<u16>,
}

pub struct Whereabouts(Mutex<State>);

struct State {
    master: Option<Master>,
    changed_ms: u64,
    readers: BTreeMap<LogId, u64>,
}

impl Whereabouts {
    pub fn new(now: Now) -> Self {
        Self(Mutex::new(State {
            master: None,
            changed_ms: now.steady_ms,
            readers: BTreeMap::new(),
        }))
    }

    /// The master, while this slave is following it.
    pub fn master(&self) -> Option<Master> {
        self.0.lock().master
    }

    pub fn set_master(&self, master: Option<Master>, now: Now) {
        let mut state = self.0.lock();
        (state.master, state.changed_ms) = (master, now.steady_ms);
    }

    /// Whether roles have changed so lately that a write had better wait than be refused.
    pub fn is_settling(&self, now: Now) -> bool {
        now.steady_ms < self.0.lock().changed_ms + MASTER_PATIENCE_MS
    }

    /// The broker id of a replica that should serve the queue's backlog.
    pub fn reader(&self, place: Place) -> Option<u64> {
        self.0.lock().readers.get(&place.log).copied()
    }

    pub fn set_reader(&self, log: LogId, reader: Option<u64>) {
        let readers = &mut self.0.lock().readers;
        readers.remove(&log);
        readers.extend(reader.map(|reader| (log, reader)));
    }
}
