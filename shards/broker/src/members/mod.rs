//! Who is in each consumer group now, and what they subscribe to. It is learnt from heartbeats and
//! never stored.

mod demand;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use demand::Demand;

use crate::Filter;

/// Four heartbeats.
const MEMBER_LIFE_MS: u64 = 120_000;

/// A connection, anywhere in this broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId {
    pub core: usize,
    pub serial: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Subscription {
    pub version: i64,
    /// Or why the broker cannot apply it.
    pub filter: Result<Filter, Arc<str>>,
    pub broadcast: bool,
}

/// By topic.
pub(crate) type Subscriptions = BTreeMap<String, Subscription>;

/// One client's place in one group.
#[derive(Debug, Clone, PartialEq)]
pub struct Membership {
    pub group: Arc<str>,
    pub client_id: Arc<str>,
    pub subscriptions: BTreeMap<String, Subscription>,
    pub profile: Arc<Profile>,
}

/// What a member says of itself, in its protocol's words. It is only shown to operators.
#[derive(Debug, Default, PartialEq)]
pub struct Profile {
    pub manner: &'static str,
    pub start: &'static str,
    /// For each topic, its filter's kind and text.
    pub filters: BTreeMap<String, (&'static str, String)>,
}

impl Profile {
    /// The manner of one that has a seat in an assembly.
    pub const ASSEMBLED: &str = "KAFKA";
}

/// A mistake in a group's set-up that makes it miss or repeat messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error(
        "two members have the same client id, so they read the same queues. Give each its own instance name"
    )]
    RepeatedClientId,
    #[error(
        "its members subscribe differently, and each sees only its own queues. Give each subscription its own group"
    )]
    Subscriptions,
}

/// Something about a group that has changed.
#[derive(Debug, PartialEq)]
pub(crate) struct GroupChange {
    pub group: Arc<str>,
    /// The group's subscriptions now. Empty once it has no members.
    pub subscriptions: Subscriptions,
    /// Whether the members must divide the queues afresh.
    pub rebalance: bool,
}

#[derive(Default)]
struct Roster {
    /// Each membership, with when it was last renewed.
    members: BTreeMap<PeerId, (Membership, u64)>,
    demand: Demand,
}

#[derive(Default)]
pub(crate) struct Members {
    groups: HashMap<Arc<str>, Roster>,
    by_peer: BTreeSet<(PeerId, Arc<str>)>,
}

impl Members {
    pub fn renew(
        &mut self,
        peer: PeerId,
        membership: Membership,
        now_ms: u64,
    ) -> Option<GroupChange> {
        let group = membership.group.clone();
        // Such a member may use several connections, and its id is its own.
        if membership.profile.manner == Profile::ASSEMBLED
            && !self.by_peer.contains(&(peer, group.clone()))
        {
            let earlier = self.members(&group).find(|(_, it)| it.client_id == membership.client_id);
            self.leave_all(Vec::from_iter(earlier.map(|(peer, _)| (peer, group.clone()))));
        }
        self.by_peer.insert((peer, group.clone()));
        let Roster { members, demand } = self.groups.entry(group.clone()).or_default();
        let old = members.insert(peer, (membership, now_ms)).map(|(old, _)| old);
        let new = &members[&peer].0;
        if old.as_ref() == Some(new) {
            return None;
        }
        old.iter().for_each(|old| demand.remove(&old.subscriptions));
        demand.add(&new.subscriptions);
        let same_share = |old: &Membership| {
            old.client_id == new.client_id && old.subscriptions.keys().eq(new.subscriptions.keys())
        };
        let rebalance = !old.as_ref().is_some_and(same_share);
        Some(self.describe(group, rebalance))
    }

    pub fn leave(&mut self, peer: PeerId, group: Arc<str>) -> Option<GroupChange> {
        self.leave_all(vec![(peer, group)]).pop()
    }

    pub fn disconnect(&mut self, peer: PeerId) -> Vec<GroupChange> {
        let theirs =
            self.by_peer.range((peer, "".into())..).take_while(|(other, _)| *other == peer);
        self.leave_all(theirs.cloned().collect())
    }

    pub fn expire(&mut self, now_ms: u64) -> Vec<GroupChange> {
        let members = self.groups.values().flat_map(|roster| &roster.members);
        let silent = members.filter(|(_, (_, renewed_ms))| now_ms >= renewed_ms + MEMBER_LIFE_MS);
        self.leave_all(silent.map(|(&peer, (member, _))| (peer, member.group.clone())).collect())
    }

    /// Each id once: a client that has reconnected is briefly a member twice, and queues dealt to its
    /// second copy would go unread.
    pub fn client_ids(&self, group: &str) -> BTreeSet<Arc<str>> {
        self.members(group).map(|(_, member)| member.client_id.clone()).collect()
    }

    pub fn size(&self, group: &str) -> usize {
        self.groups.get(group).map_or(0, |roster| roster.members.len())
    }

    pub fn peers(&self, group: &str) -> impl Iterator<Item = PeerId> {
        self.members(group).map(|(peer, _)| peer)
    }

    pub fn conflict(&self, group: &str) -> Option<Conflict> {
        let (_, first) = self.members(group).next()?;
        if first.profile.manner == Profile::ASSEMBLED {
            return None;
        }
        fn wants(member: &Membership) -> impl Iterator<Item = impl PartialEq> {
            member.subscriptions.iter().map(|(topic, wanted)| (topic, &wanted.filter))
        }
        if self.client_ids(group).len() < self.size(group) {
            return Some(Conflict::RepeatedClientId);
        }
        let differ = self.members(group).any(|(_, member)| !wants(member).eq(wants(first)));
        differ.then_some(Conflict::Subscriptions)
    }

    fn leave_all(&mut self, leaving: Vec<(PeerId, Arc<str>)>) -> Vec<GroupChange> {
        let mut changed = BTreeSet::new();
        for (peer, group) in leaving.iter().filter_map(|member| self.by_peer.take(member)) {
            let Some(Roster { members, demand }) = self.groups.get_mut(&group) else { continue };
            members.remove(&peer).inspect(|(member, _)| demand.remove(&member.subscriptions));
            if members.is_empty() {
                self.groups.remove(&group);
            }
            changed.insert(group);
        }
        changed.into_iter().map(|group| self.describe(group, true)).collect()
    }

    pub fn members(&self, group: &str) -> impl Iterator<Item = (PeerId, &Membership)> {
        let members = self.groups.get(group).into_iter().flat_map(|roster| &roster.members);
        members.map(|(&peer, (member, _))| (peer, member))
    }

    fn describe(&self, group: Arc<str>, rebalance: bool) -> GroupChange {
        let subscriptions =
            self.groups.get(&group).map(|roster| roster.demand.merged()).unwrap_or_default();
        GroupChange { group, subscriptions, rebalance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: PeerId = PeerId { core: 0, serial: 1 };
    const B: PeerId = PeerId { core: 1, serial: 1 };

    fn wanting(tag: &str, version: i64) -> Subscription {
        Subscription {
            version,
            filter: Ok(crate::TagFilter::any_of([tag]).into()),
            broadcast: false,
        }
    }

    fn member(client_id: &str, subscription: Subscription) -> Membership {
        let subscriptions = [("topic".to_owned(), subscription)].into();
        Membership {
            group: "g".into(),
            client_id: client_id.into(),
            subscriptions,
            profile: Arc::default(),
        }
    }

    #[test]
    fn only_a_change_of_members_or_topics_causes_a_rebalance() {
        let mut members = Members::default();
        assert!(members.renew(A, member("a", wanting("x", 1)), 0).unwrap().rebalance);
        assert_eq!(members.renew(A, member("a", wanting("x", 1)), 0), None);
        assert!(!members.renew(A, member("a", wanting("x", 2)), 0).unwrap().rebalance);
        assert!(members.renew(B, member("b", wanting("x", 1)), 0).unwrap().rebalance);
        assert!(members.disconnect(A)[0].rebalance);
        assert_eq!(members.disconnect(A), []);
    }

    #[test]
    fn one_members_filter_never_hides_what_another_wants() {
        let mut members = Members::default();
        members.renew(A, member("a", wanting("x", 1)), 0);
        let both = members.renew(B, member("b", wanting("y", 2)), 0).unwrap();
        assert_eq!(
            both.subscriptions["topic"].filter,
            Ok(crate::TagFilter::any_of(["x", "y"]).into())
        );
        assert_eq!(members.conflict("g"), Some(Conflict::Subscriptions));
        let alone = members.leave(B, "g".into()).unwrap();
        assert_eq!(members.conflict("g"), None);
        assert_eq!(alone.subscriptions["topic"], wanting("x", 1));
    }

    #[test]
    fn too_many_different_filters_are_not_merged_until_their_members_leave() {
        let (mut members, peer) = (Members::default(), |serial| PeerId { core: 0, serial });
        let merged = |change: Option<GroupChange>| change.unwrap().subscriptions["topic"].clone();
        let is_filtered = |serial| serial <= demand::MAX_MERGED_FILTERS as u64;
        for serial in 1..=10_000 {
            let own = wanting(&serial.to_string(), serial as i64);
            let all = merged(members.renew(peer(serial), member("m", own), 0));
            assert_eq!(all.filter != Ok(Filter::default()), is_filtered(serial));
        }
        for left in (1..10_000).rev() {
            let all = merged(members.leave(peer(left + 1), "g".into()));
            assert_eq!(all.filter != Ok(Filter::default()), is_filtered(left));
            assert_eq!(all.version, left as i64);
        }
    }

    #[test]
    fn an_assembled_member_is_shown_once_and_may_subscribe_as_it_likes() {
        let profile = Arc::new(Profile { manner: Profile::ASSEMBLED, ..Profile::default() });
        let mut members = Members::default();
        for (peer, id, tag) in [(A, "a", "x"), (B, "a", "x"), (A, "b", "y")] {
            members.renew(
                peer,
                Membership { profile: profile.clone(), ..member(id, wanting(tag, 1)) },
                0,
            );
            assert_eq!(
                (members.size("g"), members.conflict("g")),
                (members.client_ids("g").len(), None)
            );
        }
    }

    #[test]
    fn a_silent_member_expires_and_a_reconnected_one_is_listed_once() {
        let mut members = Members::default();
        members.renew(A, member("a", wanting("x", 1)), 0);
        members.renew(B, member("a", wanting("x", 1)), 30_000);
        assert_eq!(members.client_ids("g"), ["a".into()].into());
        assert_eq!(members.conflict("g"), Some(Conflict::RepeatedClientId));
        assert_eq!(members.expire(119_999), []);
        assert!(members.expire(120_000)[0].rebalance);
        assert!(members.peers("g").eq([B]));
        assert!(members.expire(150_000)[0].subscriptions.is_empty());
        assert!(members.client_ids("g").is_empty());
    }
}
