//! Which connections can be asked about a producer group's transactions, or given a client's replies.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{Caller, PeerId};

/// A name by which a connection can be reached.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Addressee {
    ProducerGroup(Arc<str>),
    Client(Arc<str>),
}

/// Who is at the other end of a connection, by their own account.
#[derive(Debug)]
pub struct Client {
    pub id: Arc<str>,
    pub address: std::net::SocketAddr,
    pub language: &'static str,
    pub version: i32,
    pub heard_wall_ms: u64,
}

#[derive(Default)]
pub(crate) struct Producers {
    clients: HashMap<PeerId, Arc<Client>>,
    /// Who last gave each a name.
    pub callers: HashMap<PeerId, Caller>,
    /// By ticket, so in the order that they came or last had a turn.
    peers: HashMap<Addressee, BTreeMap<u64, PeerId>>,
    tickets: HashMap<PeerId, BTreeMap<Addressee, u64>>,
    last_ticket: u64,
}

impl Producers {
    pub fn introduce(&mut self, peer: PeerId, client: Arc<Client>) {
        self.clients.insert(peer, client);
    }

    pub fn client(&self, peer: PeerId) -> Option<Arc<Client>> {
        self.clients.get(&peer).cloned()
    }

    /// The members of one producer group, or of all.
    pub fn list(&self, group: Option<Arc<str>>) -> Vec<(Arc<str>, Arc<Client>)> {
        let mut listed = Vec::new();
        for (name, peers) in &self.peers {
            if let Addressee::ProducerGroup(name) = name
                && group.as_ref().is_none_or(|group| group == name)
            {
                listed.extend(
                    peers.values().filter_map(|&peer| Some((name.clone(), self.client(peer)?))),
                );
            }
        }
        listed
    }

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
        self.clients.remove(&peer);
        self.callers.remove(&peer);
        for (name, ticket) in self.tickets.remove(&peer).unwrap_or_default() {
            self.withdraw(&name, ticket);
        }
    }

    /// Among those that `may_hear`, a group's members take turns. Anyone can claim a client's id, so it is reached on
    /// the newest connection of the user who claimed it first.
    pub fn choose(
        &mut self,
        name: &Addressee,
        may_hear: impl Fn(&Caller) -> bool,
    ) -> Option<PeerId> {
        let user = |peer| self.callers.get(&peer).and_then(Caller::user).map(|user| &user.name);
        let mut peers = self
            .peers
            .get(name)?
            .values()
            .copied()
            .filter(|peer| self.callers.get(peer).is_none_or(&may_hear));
        let peer = peers.next()?;
        if let Addressee::Client(_) = name {
            return peers.rfind(|&newer| user(newer) == user(peer)).or(Some(peer));
        }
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
    assert_eq!([(); 3].map(|()| producers.choose(&group, |_| true).unwrap().serial), [1, 3, 1]);
    assert_eq!(producers.choose(&client, |_| true), Some(peer(3)));
    (1..4).for_each(|serial| producers.disconnect(peer(serial)));
    assert!(producers.peers.is_empty() && producers.tickets.is_empty());
}
