//! Limits the names that one connection answers to, and the groups that it is in.
//!
//! Not every client unregisters what it has shut down, so what heartbeats have stopped naming gives
//! way to what is new.

use std::collections::HashMap;
use std::sync::Arc;

use kerolox_broker::Addressee;
use kerolox_wire::body::Consumer;

use kerolox_messaging::Refused;

/// Client ids and producer groups together.
const MAX_NAMES: usize = 1_024;
const MAX_GROUPS: usize = 1_024;
const MAX_SUBSCRIPTIONS: usize = 32_768;
/// Of their topics' names and their expressions.
const MAX_SUBSCRIBED_BYTES: usize = 2 << 20;
/// By then the broker has ended a membership.
const SILENCE_MS: u64 = 125_000;

#[derive(Default)]
pub(crate) struct Enrolment {
    /// Each with when it was last named.
    names: HashMap<Addressee, u64>,
    pub groups: Groups,
}

type Groups = HashMap<Arc<str>, Joined>;

#[derive(Clone, Copy)]
pub(crate) struct Joined {
    subscriptions: usize,
    bytes: usize,
    renewed_ms: u64,
}

impl Enrolment {
    /// Takes all of the names, which differ, or none. `forget` is given any that make way.
    pub fn add_names(
        &mut self,
        names: &[Addressee],
        now_ms: u64,
        mut forget: impl FnMut(Addressee),
    ) -> Result<(), Refused> {
        let total = |own: &HashMap<_, _>| {
            own.len() + names.iter().filter(|&name| !own.contains_key(name)).count()
        };
        if total(&self.names) > MAX_NAMES {
            let silent = self.names.extract_if(|_, named_ms| now_ms >= *named_ms + SILENCE_MS);
            silent.for_each(|(name, _)| forget(name));
        }
        Refused::if_over(total(&self.names), MAX_NAMES, "client ids and producer groups")?;
        self.names.extend(names.iter().map(|name| (name.clone(), now_ms)));
        Ok(())
    }

    pub fn remove_name(&mut self, name: &Addressee) {
        self.names.remove(name);
    }

    /// What its groups would be after a heartbeat, which may yet be refused for another reason.
    pub fn with_groups(&self, consumers: &[Consumer], now_ms: u64) -> Result<Groups, Refused> {
        let mut groups = self.groups.clone();
        groups.retain(|_, joined| now_ms < joined.renewed_ms + SILENCE_MS);
        for Consumer { group, subscriptions, .. } in consumers {
            let bytes =
                subscriptions.iter().map(|one| one.topic.len() + one.expression.len()).sum();
            let joined = Joined { subscriptions: subscriptions.len(), bytes, renewed_ms: now_ms };
            groups.insert(group.as_str().into(), joined);
        }
        let total = |part: fn(&Joined) -> usize| groups.values().map(part).sum();
        Refused::if_over(groups.len(), MAX_GROUPS, "consumer groups")?;
        Refused::if_over(total(|one| one.subscriptions), MAX_SUBSCRIPTIONS, "subscriptions")?;
        Refused::if_over(total(|one| one.bytes), MAX_SUBSCRIBED_BYTES, "bytes of subscriptions")?;
        Ok(groups)
    }
}

#[test]
fn what_is_no_longer_named_makes_way() {
    let (mut enrolment, mut forgotten) = (Enrolment::default(), 0);
    let mut is_taken = |number: usize, now_ms| {
        let group = number.to_string();
        let name = Addressee::ProducerGroup(group.as_str().into());
        let consumer = Consumer { group, ..Consumer::default() };
        let named = enrolment.add_names(&[name], now_ms, |_| forgotten += 1);
        let joined = enrolment.with_groups(&[consumer], now_ms);
        [named.is_ok(), joined.map(|groups| enrolment.groups = groups).is_ok()]
    };
    (0..MAX_NAMES).for_each(|number| assert_eq!(is_taken(number, 0), [true; 2]));
    assert_eq!(is_taken(0, SILENCE_MS - 1), [true; 2]);
    assert_eq!(is_taken(MAX_NAMES, SILENCE_MS - 1), [false; 2]);
    assert_eq!(is_taken(MAX_NAMES, SILENCE_MS), [true; 2]);
    assert_eq!(forgotten, MAX_NAMES - 1);
}
