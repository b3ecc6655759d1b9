//! Which connections can be asked about a producer group's transactions, or given a client's replies.

use std::collections::BTreeMap;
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
    /// By ticket, so in the order that they came or last had a turn.
    peers: HashMap<Addressee, BTreeMap<u64, PeerId>>,
    tickets: HashMap<PeerId, BTreeMap<Addressee, u64>>,
    last_ticket: u64,
}

impl Producers {
    pub fn add(&mut self, peer: PeerId, name: Addressee) {
        self.tickets.entry(peer).or_default().entry(name.clone()).or_insert_with(|| {
            self.last_ticket += 1;
            self.peers.entry(name).or_default().insert(self.last_ticket, peer);
            self.last_ticket
        });
    }

    pub fn remove(&mut self, peer: PeerId, name: &Addressee) {
        if let Some(ticket) = self.tickets.get_mut(&peer).and_then(|own| own.remove(name)) {
            self.withdraw(name, ticket);
        }
    }

    pub fn disconnect(&mut self, peer: PeerId) {
        for (name, ticket) in self.tickets.remove(&peer).unwrap_or_default() {
            self.withdraw(&name, ticket);
        }
    }

    /// A group's members take turns. A client is reached on its newest connection.
    pub fn choose(&mut self, name: &Addressee) -> Option<PeerId> {
        let mut peers = self.peers.get(name)?.values().copied();
        if let Addressee::Client(_) = name {
            return peers.next_back();
        }
        let peer = peers.next()?;
        self.remove(peer, name);
        self.add(peer, name.clone());
        Some(peer)
    }

    fn withdraw(&mut self, name: &Addressee, ticket: u64) {
        let Some(peers) = self.peers.get_mut(name) else { return };
        peers.remove(&ticket);
        if peers.is_empty() {
            self.peers.remove(name);
        }
    }
}

#[test]
fn a_group_takes_turns_a_client_is_its_newest_peer_and_leavers_leave_nothing() {
    let (group, client) = (Addressee::ProducerGroup("g".into()), Addressee::Client("c".into()));
    let (mut producers, peer) = (Producers::default(), |serial| PeerId { core: 0, serial });
    for serial in [1, 2, 3, 4, 1] {
        producers.add(peer(serial), group.clone());
        producers.add(peer(serial), client.clone());
    }
    producers.remove(peer(2), &group);
    producers.disconnect(peer(4));
    assert_eq!([(); 3].map(|()| producers.choose(&group).unwrap().serial), [1, 3, 1]);
    assert_eq!(producers.choose(&client), Some(peer(3)));
    (1..4).for_each(|serial| producers.disconnect(peer(serial)));
    assert!(producers.peers.is_empty() && producers.tickets.is_empty());
}
