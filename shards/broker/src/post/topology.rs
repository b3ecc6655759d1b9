//! The catalog's mailboxes, exchanges and bindings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use rkyv::{Archive, Deserialize, Serialize};

use super::patterns::Patterns;
use super::{Binding, Exchange, Mailbox, MailboxSettings, Matching, Mishap, Target};
use crate::{Error, Place};

/// Every core has a copy, so these bound its memory.
const MAX_MAILBOXES: usize = 200_000;
const MAX_LANES: usize = 1_000_000;
const MAX_EXCHANGES: usize = 100_000;
const MAX_BINDINGS: usize = 1_000_000;
/// A binding counts once more for each so many bytes of its condition, and for each few words of its key.
const BINDING_BYTES: usize = 256;
const BINDING_WORDS: usize = 4;

/// What to change. What is to be made and exists already is left as it is.
pub enum Amendment {
    MakeMailbox { realm: Arc<str>, name: Arc<str>, settings: Box<MailboxSettings> },
    DeleteMailbox(Arc<Mailbox>),
    MakeExchange(Exchange),
    DeleteExchange { realm: Arc<str>, name: Arc<str>, if_unbound: bool },
    Bind(Arc<str>, Binding),
    Unbind(Arc<str>, Binding),
}

/// A change that has been decided. A deletion takes its bindings with it, and may be applied twice.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Revision {
    PutMailbox(Arc<Mailbox>),
    DeleteMailbox(Arc<Mailbox>),
    PutExchange(Arc<Exchange>),
    DeleteExchange(Arc<Exchange>),
    Bind(Arc<str>, Arc<Binding>),
    Unbind(Arc<str>, Arc<Binding>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Post {
    pub(super) realms: HashMap<Arc<str>, Realm>,
    counts: Counts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Counts {
    mailboxes: usize,
    lanes: usize,
    exchanges: usize,
    bindings: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Realm {
    pub mailboxes: HashMap<Arc<str>, Arc<Mailbox>>,
    pub exchanges: HashMap<Arc<str>, Switch>,
    inbound: BTreeMap<Target, BTreeSet<Arc<Binding>>>,
}

/// An exchange with its bindings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Switch {
    pub exchange: Arc<Exchange>,
    pub by_key: BTreeMap<Arc<str>, BTreeSet<Arc<Binding>>>,
    pub patterns: Patterns,
}

impl Switch {
    pub fn bindings(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.by_key.values().flatten()
    }
}

fn weight(Binding { key, condition, .. }: &Binding) -> usize {
    let bytes: usize =
        condition.wanted.iter().map(|(name, value)| 48 + name.len() + value.len()).sum();
    1 + bytes / BINDING_BYTES + key.matches('.').count() / BINDING_WORDS
}

impl Post {
    #[inline]
    pub fn mailbox(&self, realm: &str, name: &str) -> Option<&Arc<Mailbox>> {
        self.realms.get(realm)?.mailboxes.get(name)
    }

    /// Whether it has not been deleted.
    pub fn has(&self, mailbox: &Mailbox) -> bool {
        self.mailbox(&mailbox.realm, &mailbox.name).is_some_and(|it| it.id() == mailbox.id())
    }

    #[inline]
    pub fn exchange(&self, realm: &str, name: &str) -> Option<&Arc<Exchange>> {
        self.switch(realm, name).map(|switch| &switch.exchange)
    }

    pub fn mailboxes(&self) -> impl Iterator<Item = &Arc<Mailbox>> {
        self.realms.values().flat_map(|realm| realm.mailboxes.values())
    }

    pub fn mailbox_count(&self) -> usize {
        self.counts.mailboxes
    }

    pub fn exchanges(&self) -> impl Iterator<Item = &Arc<Exchange>> {
        self.switches().map(|switch| &switch.exchange)
    }

    /// Those that lead from the exchange.
    pub fn bindings(&self, exchange: &Exchange) -> impl Iterator<Item = &Arc<Binding>> + use<'_> {
        self.switch(&exchange.realm, &exchange.name).into_iter().flat_map(Switch::bindings)
    }

    /// How many lead from the exchange. It takes a step for each of their keys.
    pub fn binding_count(&self, exchange: &Exchange) -> usize {
        let switch = self.switch(&exchange.realm, &exchange.name);
        switch.map_or(0, |it| it.by_key.values().map(BTreeSet::len).sum())
    }

    pub fn bindings_to(
        &self,
        realm: &str,
        target: &Target,
    ) -> impl ExactSizeIterator<Item = &Arc<Binding>> + use<'_> {
        let inbound = self.realms.get(realm).and_then(|realm| realm.inbound.get(target));
        inbound.map(BTreeSet::iter).unwrap_or_default()
    }

    fn switch(&self, realm: &str, name: &str) -> Option<&Switch> {
        self.realms.get(realm)?.exchanges.get(name)
    }

    fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.realms.values().flat_map(|realm| realm.exchanges.values())
    }

    fn is_bound(&self, realm: &str, binding: &Binding) -> bool {
        let inbound = self.realms.get(realm).and_then(|realm| realm.inbound.get(&binding.target));
        inbound.is_some_and(|bindings| bindings.contains(binding))
    }

    /// A new mailbox goes to `unused`.
    pub(crate) fn plan(
        &self,
        amendment: Amendment,
        unused: Place,
    ) -> Result<Option<Revision>, Error> {
        let room = |count: usize, added: usize, limit, what| match count + added > limit {
            true => Err(Error::TooMany { what, limit }),
            false => Ok(()),
        };
        let counts = self.counts;
        Ok(match amendment {
            Amendment::MakeMailbox { realm, name, .. } if self.mailbox(&realm, &name).is_some() => {
                None
            }
            Amendment::MakeMailbox { realm, name, settings } => {
                room(counts.mailboxes, 1, MAX_MAILBOXES, "AMQP queues")?;
                room(
                    counts.lanes,
                    1 + usize::from(settings.top_priority),
                    MAX_LANES,
                    "priorities in all",
                )?;
                let mailbox = Mailbox { realm, name, settings: *settings, place: unused };
                Some(Revision::PutMailbox(mailbox.into()))
            }
            Amendment::DeleteMailbox(mailbox) => {
                self.has(&mailbox).then_some(Revision::DeleteMailbox(mailbox))
            }
            Amendment::MakeExchange(new) if self.exchange(&new.realm, &new.name).is_some() => None,
            Amendment::MakeExchange(exchange) => {
                room(counts.exchanges, 1, MAX_EXCHANGES, "exchanges")?;
                Some(Revision::PutExchange(exchange.into()))
            }
            Amendment::DeleteExchange { realm, name, if_unbound } => {
                match self.switch(&realm, &name) {
                    Some(switch) if if_unbound && !switch.by_key.is_empty() => {
                        Err(Mishap::Bound(name))?
                    }
                    switch => switch.map(|it| Revision::DeleteExchange(it.exchange.clone())),
                }
            }
            Amendment::Bind(realm, binding) if self.is_bound(&realm, &binding) => None,
            Amendment::Bind(realm, binding) => {
                let exchange = |name: &Arc<str>| {
                    self.exchange(&realm, name)
                        .map(drop)
                        .ok_or_else(|| Mishap::NoExchange(name.clone()))
                };
                exchange(&binding.source)?;
                match &binding.target {
                    Target::Exchange(name) => exchange(name)?,
                    Target::Mailbox(name) => {
                        self.mailbox(&realm, name)
                            .ok_or_else(|| Mishap::NoMailbox(name.clone()))?;
                    }
                }
                room(counts.bindings, weight(&binding), MAX_BINDINGS, "bindings")?;
                Some(Revision::Bind(realm, binding.into()))
            }
            Amendment::Unbind(realm, binding) => {
                self.is_bound(&realm, &binding).then(|| Revision::Unbind(realm, binding.into()))
            }
        })
    }

    /// The deletions of the mailboxes that do not outlast the store's being open. Every exchange does, or letters
    /// that expired before its client had declared it again would go nowhere.
    pub(crate) fn plan_opening(&self) -> Vec<Revision> {
        let lasts = |it: &Mailbox| it.settings.is_durable && it.settings.owner.is_none();
        let mut mailboxes = Vec::from_iter(self.mailboxes().filter(|it| !lasts(it)).cloned());
        mailboxes.sort_unstable_by_key(|mailbox| mailbox.id());
        mailboxes.into_iter().map(Revision::DeleteMailbox).collect()
    }

    /// Those that would build it from nothing.
    pub(crate) fn revisions(&self) -> impl Iterator<Item = Revision> {
        let bindings = self.switches().flat_map(|switch| {
            switch.bindings().map(|it| Revision::Bind(switch.exchange.realm.clone(), it.clone()))
        });
        let mailboxes = self.mailboxes().cloned().map(Revision::PutMailbox);
        mailboxes.chain(self.exchanges().cloned().map(Revision::PutExchange)).chain(bindings)
    }

    pub(crate) fn apply(&mut self, revision: &Revision) {
        let name = match revision {
            Revision::PutMailbox(it) | Revision::DeleteMailbox(it) => &it.realm,
            Revision::PutExchange(it) | Revision::DeleteExchange(it) => &it.realm,
            Revision::Bind(realm, _) | Revision::Unbind(realm, _) => realm,
        };
        let realm = self.realms.entry(name.clone()).or_default();
        realm.apply(revision, &mut self.counts);
        if realm.mailboxes.is_empty() && realm.exchanges.is_empty() {
            self.realms.remove(name);
        }
    }
}

impl Realm {
    fn apply(&mut self, revision: &Revision, counts: &mut Counts) {
        // A list, since a chain of exchanges that go with their bindings can be too long for the stack.
        let mut unbound = Vec::new();
        match revision {
            Revision::PutMailbox(mailbox) => {
                // A repair may have lost the deletion of one with its name.
                self.remove_mailbox(&mailbox.name, counts);
                self.mailboxes.insert(mailbox.name.clone(), mailbox.clone());
                counts.mailboxes += 1;
                counts.lanes += mailbox.lane_ids().count();
            }
            Revision::DeleteMailbox(mailbox) => {
                self.remove_mailbox(&mailbox.name, counts);
                unbound.extend(
                    self.inbound
                        .remove(&Target::Mailbox(mailbox.name.clone()))
                        .into_iter()
                        .flatten(),
                );
            }
            Revision::PutExchange(exchange) => {
                self.exchanges.entry(exchange.name.clone()).or_insert_with(|| {
                    counts.exchanges += 1;
                    Switch {
                        exchange: exchange.clone(),
                        by_key: BTreeMap::new(),
                        patterns: Patterns::default(),
                    }
                });
            }
            Revision::DeleteExchange(exchange) => {
                self.remove_exchange(&exchange.name, &mut unbound, counts)
            }
            Revision::Bind(_, binding) => self.bind(binding, counts),
            Revision::Unbind(_, binding) => unbound.push(binding.clone()),
        }
        while let Some(binding) = unbound.pop() {
            remove_from(&mut self.inbound, &binding.target, &binding);
            let Some(switch) = self.exchanges.get_mut(&binding.source) else { continue };
            if !remove_from(&mut switch.by_key, &binding.key, &binding) {
                continue;
            }
            counts.bindings -= weight(&binding);
            if !switch.by_key.contains_key(&binding.key) {
                switch.patterns.remove(&binding.key);
            }
            if switch.by_key.is_empty() && switch.exchange.goes_with_last_binding {
                self.remove_exchange(&binding.source, &mut unbound, counts);
            }
        }
    }

    fn bind(&mut self, binding: &Arc<Binding>, counts: &mut Counts) {
        let Some(switch) = self.exchanges.get_mut(&binding.source) else { return };
        if switch.by_key.entry(binding.key.clone()).or_default().insert(binding.clone()) {
            counts.bindings += weight(binding);
        }
        if switch.exchange.matching == Matching::Pattern {
            switch.patterns.insert(&binding.key);
        }
        self.inbound.entry(binding.target.clone()).or_default().insert(binding.clone());
    }

    fn remove_mailbox(&mut self, name: &str, counts: &mut Counts) {
        if let Some(old) = self.mailboxes.remove(name) {
            counts.mailboxes -= 1;
            counts.lanes -= old.lane_ids().count();
        }
    }

    fn remove_exchange(
        &mut self,
        name: &Arc<str>,
        unbound: &mut Vec<Arc<Binding>>,
        counts: &mut Counts,
    ) {
        let Some(switch) = self.exchanges.remove(name) else { return };
        counts.exchanges -= 1;
        counts.bindings -= switch.bindings().map(|binding| weight(binding)).sum::<usize>();
        unbound.extend(switch.bindings().cloned());
        unbound.extend(self.inbound.remove(&Target::Exchange(name.clone())).into_iter().flatten());
    }
}

/// Returns whether it was there.
fn remove_from<K: Ord>(
    sets: &mut BTreeMap<K, BTreeSet<Arc<Binding>>>,
    key: &K,
    binding: &Binding,
) -> bool {
    let Some(set) = sets.get_mut(key) else { return false };
    let was_there = set.remove(binding);
    if set.is_empty() {
        sets.remove(key);
    }
    was_there
}

#[test]
fn whatever_is_done_the_revisions_build_the_same_and_nothing_is_left_at_the_end() {
    use kerolox_store::{LogId, QueueId};
    let (mut random, mut post) = (fastrand::Rng::with_seed(1), Post::default());
    for id in 0..3_000 {
        let [realm, name, other, key] = [2, 4, 4, 3]
            .map(|kinds| Arc::<str>::from(["a.#", "b", "*.c", "d"][random.usize(..kinds)]));
        let target = if random.bool() { Target::Mailbox(other) } else { Target::Exchange(other) };
        let binding = Binding { source: name.clone(), key, target, condition: Default::default() };
        let amendment = match (random.u8(..12), post.mailbox(&realm, &name).cloned()) {
            (0, Some(mailbox)) => Amendment::DeleteMailbox(mailbox),
            (0..2, _) => Amendment::MakeMailbox { realm, name, settings: Box::default() },
            (2, _) => Amendment::DeleteExchange { realm, name, if_unbound: random.bool() },
            (3..5, _) => Amendment::MakeExchange(Exchange {
                realm,
                name,
                matching: Matching::Pattern,
                is_durable: false,
                goes_with_last_binding: random.bool(),
                is_internal: false,
                alternate: None,
                topic: None,
            }),
            (5..9, _) => Amendment::Bind(realm, binding),
            _ => Amendment::Unbind(realm, binding),
        };
        let revision = post.plan(amendment, Place { log: LogId(1), queue: QueueId(id) });
        revision.iter().flatten().for_each(|revision| post.apply(revision));
        let mut rebuilt = Post::default();
        post.revisions().for_each(|revision| rebuilt.apply(&revision));
        assert_eq!(rebuilt, post);
    }
    assert!(post.counts.bindings > 0);
    post.plan_opening().iter().for_each(|revision| post.apply(revision));
    for exchange in Vec::from_iter(post.exchanges().cloned()) {
        post.apply(&Revision::DeleteExchange(exchange));
    }
    assert_eq!(post, Post::default());
}
