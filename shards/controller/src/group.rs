//! What the voters agree on: each broker's replicas, its master, and which replicas have all that has been
//! acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Random, and kept in the node's store. A node that has been wiped is a new one.
pub type NodeId = u64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// What it registers under while it is a slave. It is at least 1.
    pub broker_id: u64,
    /// Random, and new each time that its process starts.
    pub run: u64,
    /// Where its slaves connect.
    pub address: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// Counts its changes. One that was meant for an earlier version is dropped.
    pub version: u64,
    /// Counts its elections.
    pub epoch: u64,
    pub master: Option<NodeId>,
    /// With the master.
    pub in_sync: BTreeSet<NodeId>,
    /// Whether the set has ever had more than its first master.
    #[serde(default)]
    pub has_grown: bool,
    /// The master before this one, which left the set at the election. If this one turns out never to have
    /// served, that still has everything.
    pub deposed: Option<NodeId>,
    pub members: BTreeMap<NodeId, Member>,
}

/// A broker's next state, which is the only kind of entry in the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub broker: String,
    pub group: Group,
}

impl std::fmt::Display for Change {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?} at version {}", self.broker, self.group.version)
    }
}

/// By broker.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Groups(pub BTreeMap<String, Group>);

impl Groups {
    pub fn apply(&mut self, Change { broker, group }: Change) {
        let old = self.0.entry(broker).or_default();
        if group.version == old.version + 1 {
            *old = group;
        }
    }
}
