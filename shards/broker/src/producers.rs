//! Which connections can be asked about a producer group's transactions, or given a client's replies.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::PeerId;

/// A name by which a connection can be reached.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Addressee {
    ProducerGroup(Arc<str>),
    Client(Arc<str>),
}

#[derive(Default)]
pub(crate) struct Producers {
    /// In the order that they came.
    peers: HashMap<Addressee, Vec<PeerId>>,
    names: HashMap<PeerId, BTreeSet<Addressee>>,
}

impl Producers {
    pub fn add(&mut self, peer: PeerId, name: Addressee) {
        if self.names.entry(peer).or_default().insert(name.clone()) {
            self.peers.entry(name).or_default().push(peer);
        }
    }

    pub fn remove(&mut self, peer: PeerId, name: &Addressee) {
        self.names.get_mut(&peer).map(|names| names.remove(name));
        let Some(peers) = self.peers.get_mut(name) else { return };
        peers.retain(|&other| other != peer);
        if peers.is_empty() {
            self.peers.remove(name);
        }
    }

    pub fn disconnect(&mut self, peer: PeerId) {
        self.names.remove(&peer).into_iter().flatten().for_each(|name| self.remove(peer, &name));
    }

    /// A group's members take turns. A client is reached on its newest connection.
    pub fn choose(&mut self, name: &Addressee) -> Option<PeerId> {
        let peers = self.peers.get_mut(name)?;
        if let Addressee::ProducerGroup(_) = name {
            peers.rotate_left(1);
        }
        peers.last().copied()
    }
}
