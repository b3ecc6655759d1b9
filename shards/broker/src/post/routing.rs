//! Where a letter goes.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::sync::Arc;

use kerolox_store::Label;

use super::{Condition, Headers, LETTER, Letter, Mailbox, Matching, Mishap, PostFormat, Target};
use crate::{Catalog, Destination, Place, Topic};

/// Somewhere that stores a copy.
#[derive(Clone)]
pub enum Outlet {
    Mailbox(Arc<Mailbox>),
    /// With the number of one of its queues.
    Topic(Arc<Topic>, u32),
}

impl Outlet {
    #[inline]
    pub fn destination(&self, letter: &Letter, format: &dyn PostFormat) -> Destination {
        let (place, format): (Place, _) = match self {
            Self::Mailbox(mailbox) => (mailbox.lane(letter.priority), LETTER),
            Self::Topic(topic, number) => (topic.places[*number as usize], format.topic_format()),
        };
        Destination { place, format, hold: None }
    }

    #[inline]
    pub fn write(
        &self,
        letter: &Letter,
        (format, store_host): (&dyn PostFormat, SocketAddrV4),
        out: &mut Vec<u8>,
    ) {
        match self {
            Self::Mailbox(_) => letter.write(out),
            &Self::Topic(ref topic, queue_number) => format.write_for_topic(
                letter,
                &Label { topic: &topic.name, queue_number, store_host },
                out,
            ),
        }
    }

    /// Its own, and no other's.
    fn id(&self) -> u64 {
        match self {
            Self::Mailbox(mailbox) => mailbox.id().0,
            Self::Topic(topic, _) => topic.places[0].queue.0,
        }
    }
}

impl Condition {
    fn holds(&self, headers: &Headers) -> bool {
        let is_met = |(name, wanted): &(String, Vec<u8>)| {
            headers.get(name).is_some_and(|value| wanted.is_empty() || value == wanted)
        };
        if self.takes_any { self.wanted.iter().any(is_met) } else { self.wanted.iter().all(is_met) }
    }
}

impl Catalog {
    /// Each outlet once. The exchange with no name leads to the mailboxes that the keys name, and one that does
    /// not exist leads nowhere. Few exchanges ask for the letter's `headers`.
    pub fn route(
        &self,
        realm: &str,
        (letter, more_keys): (&Letter, &[String]),
        headers: impl FnOnce() -> Headers,
    ) -> Result<Vec<Outlet>, Mishap> {
        let Some(realm) = self.post.realms.get(realm) else { return Ok(Vec::new()) };
        let keys = || [letter.key].into_iter().chain(more_keys.iter().map(String::as_str));
        let mailbox = |name: &str| realm.mailboxes.get(name).cloned().map(Outlet::Mailbox);
        let headers = LazyCell::new(headers);
        let (mut outlets, mut ahead, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut first = Some(letter.exchange);
        while let Some(name) = first.take().or_else(|| ahead.pop()) {
            if name.is_empty() {
                outlets.extend(keys().filter_map(mailbox));
            }
            let Some(switch) = realm.exchanges.get(name) else { continue };
            let (exchange, bound) =
                (&switch.exchange, |key: &str| switch.by_key.get(key).into_iter().flatten());
            let matched: Vec<_> = match exchange.matching {
                Matching::Nothing => switch.bindings().collect(),
                Matching::Headers => {
                    switch.bindings().filter(|it| it.condition.holds(&headers)).collect()
                }
                Matching::Key if more_keys.is_empty() => bound(letter.key).collect(),
                Matching::Key => BTreeSet::from_iter(keys()).into_iter().flat_map(bound).collect(),
                Matching::Pattern => {
                    let patterns =
                        BTreeSet::from_iter(keys().flat_map(|key| switch.patterns.matching(key)));
                    patterns.into_iter().flat_map(|pattern| bound(pattern)).collect()
                }
            };
            let mut go_on =
                |name| ahead.extend((name != letter.exchange && seen.insert(name)).then_some(name));
            for binding in &matched {
                match &binding.target {
                    Target::Mailbox(name) => outlets.extend(mailbox(name)),
                    Target::Exchange(name) => go_on(&**name),
                }
            }
            if let Some(topic) = &exchange.topic {
                outlets.push(self.topic_outlet(topic, letter.key)?);
            } else if let Some(alternate) =
                exchange.alternate.as_deref().filter(|_| matched.is_empty())
            {
                go_on(alternate);
            }
        }
        outlets.sort_unstable_by_key(Outlet::id);
        outlets.dedup_by_key(|outlet| outlet.id());
        Ok(outlets)
    }

    /// Letters with one key keep their order.
    fn topic_outlet(&self, name: &Arc<str>, key: &str) -> Result<Outlet, Mishap> {
        let topic =
            self.topic(name).filter(|it| it.settings.writable && it.settings.write_queues > 0);
        let topic = topic.ok_or_else(|| Mishap::NoTopic(name.clone()))?;
        Ok(Outlet::Topic(
            topic.clone(),
            crc32fast::hash(key.as_bytes()) % topic.settings.write_queues,
        ))
    }
}
