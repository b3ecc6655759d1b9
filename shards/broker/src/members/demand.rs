//! What a group's members want, kept as counts, so that one member's change costs the same however
//! many others there are.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Subscription, Subscriptions};
use crate::Filter;

/// A group with more different filters on one topic is given everything.
pub(super) const MAX_MERGED_FILTERS: usize = 64;

/// By topic.
#[derive(Default)]
pub(super) struct Demand(BTreeMap<String, TopicDemand>);

#[derive(Default)]
struct TopicDemand {
    versions: BTreeMap<i64, usize>,
    /// Any that cannot be applied sort last.
    filters: BTreeMap<Result<Filter, Arc<str>>, usize>,
    broadcasters: usize,
}

impl Demand {
    pub fn add(&mut self, subscriptions: &Subscriptions) {
        for (topic, wanted) in subscriptions {
            let demand = self.0.entry(topic.clone()).or_default();
            *demand.versions.entry(wanted.version).or_default() += 1;
            *demand.filters.entry(wanted.filter.clone()).or_default() += 1;
            demand.broadcasters += usize::from(wanted.broadcast);
        }
    }

    /// Undoes one [`Demand::add`].
    pub fn remove(&mut self, subscriptions: &Subscriptions) {
        for (topic, wanted) in subscriptions {
            let demand = self.0.get_mut(topic).expect("it was added");
            count_down(&mut demand.versions, &wanted.version);
            count_down(&mut demand.filters, &wanted.filter);
            demand.broadcasters -= usize::from(wanted.broadcast);
            if demand.versions.is_empty() {
                self.0.remove(topic);
            }
        }
    }

    pub fn merged(&self) -> Subscriptions {
        self.0
            .iter()
            .filter_map(|(topic, demand)| Some((topic.clone(), demand.merged()?)))
            .collect()
    }
}

impl TopicDemand {
    /// Where members disagree, nothing that any of them wants is passed over.
    fn merged(&self) -> Option<Subscription> {
        let mut filters = self.filters.keys();
        let filter = filters.next_back()?.clone().map(|mut merged| {
            if self.filters.len() > MAX_MERGED_FILTERS {
                return Filter::default();
            }
            filters.flatten().for_each(|other| merged.include(other));
            merged
        });
        let version = *self.versions.keys().next_back()?;
        Some(Subscription { version, filter, broadcast: self.broadcasters > 0 })
    }
}

fn count_down<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K) {
    let count = counts.get_mut(key).expect("it was counted");
    *count -= 1;
    if *count == 0 {
        counts.remove(key);
    }
}
