//! Topics, groups and where queues are. The metadata log is the list of [`Change`]s that built it.
//!
//! Every core has its own copy and applies the same changes in the same order, so reading it takes
//! no lock, and a change costs the same however large it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use kerolox_store::{LogId, QueueId, Replay, codec};
use rkyv::{Archive, Deserialize, Serialize};

use crate::atomic::{Step, Transactions};
use crate::post::{Amendment, Post, Revision};
use crate::{Error, Overrides, TopicRetention, User, Users};

/// In one topic.
pub const MAX_QUEUES: u32 = 16_384;
/// Every core has a copy of the catalog, so these bound its memory.
const MAX_TOPICS: usize = 500_000;
const MAX_QUEUES_IN_ALL: usize = 4_000_000;
const MAX_GROUPS: usize = 200_000;
const MAX_INTERESTS: usize = 1_000_000;

/// A queue, and the log that it lives on for good.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Place {
    pub log: LogId,
    pub queue: QueueId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicSettings {
    pub read_queues: u32,
    pub write_queues: u32,
    pub readable: bool,
    pub writable: bool,
    /// Whether a send to a missing topic may create it as a copy of this one.
    pub template: bool,
    pub deduplication: Option<Deduplication>,
    pub retention: TopicRetention,
    /// For a bundle as it is sent, in place of the broker's limit.
    pub max_bundle_bytes: Option<u32>,
    /// Whether a bundle's messages are dated by the broker's clock, and not by their producer's.
    pub dates_bundles: bool,
}

/// Settings in a front end's own words, which it shows back.
pub type Labels = BTreeMap<String, String>;

/// A message that repeats one stored within the window is not stored again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Deduplication {
    pub window_ms: u64,
    /// Whether the same business key makes a repeat, or only the same unique id.
    pub by_key: bool,
}

impl TopicSettings {
    pub fn with_queues(queues: u32) -> Self {
        Self {
            read_queues: queues,
            write_queues: queues,
            readable: true,
            writable: true,
            template: false,
            deduplication: None,
            retention: TopicRetention::default(),
            max_bundle_bytes: None,
            dates_bundles: false,
        }
    }

    pub fn queues(&self) -> u32 {
        self.read_queues.max(self.write_queues)
    }
}

#[derive(Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    pub settings: TopicSettings,
    /// Lowering the settings' counts hides queues but keeps them, so this can be longer.
    pub places: Vec<Place>,
    pub labels: Labels,
}

impl Topic {
    pub fn readable_places(&self) -> &[Place] {
        &self.places[..self.settings.read_queues as usize]
    }

    pub(crate) fn queues_on(&self, log: LogId) -> impl Iterator<Item = QueueId> {
        self.places.iter().filter(move |place| place.log == log).map(|place| place.queue)
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
#[rkyv(derive(PartialEq, Eq, PartialOrd, Ord))]
pub struct GroupId(pub(crate) u64);

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct GroupSettings {
    pub may_consume: bool,
    pub may_broadcast: bool,
    /// Whether members are told when the membership changes.
    pub notify_members: bool,
    pub retry_queues: u32,
    /// How often a message is retried before it is a dead letter, unless the client says.
    pub max_retries: u32,
    /// These two are for clients that leave such things to the broker.
    pub ordered: bool,
    pub backoff: Option<Arc<Backoff>>,
    pub sharing: Sharing,
}

/// For consumers that lease messages, and say neither where to start nor for how long.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Sharing {
    pub from_start: bool,
    pub lease_ms: u32,
}

/// How long a message that has failed waits to be tried again.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Backoff {
    /// The last is repeated.
    Listed {
        delays_ms: Vec<u64>,
    },
    Exponential {
        first_ms: u64,
        most_ms: u64,
        multiplier: u64,
    },
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            may_consume: true,
            may_broadcast: true,
            notify_members: true,
            retry_queues: 1,
            max_retries: 16,
            ordered: false,
            backoff: None,
            sharing: Sharing { from_start: false, lease_ms: 30_000 },
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Group {
    /// What its offsets are stored under.
    pub id: GroupId,
    pub settings: GroupSettings,
    /// A group that was deleted with its offsets kept. They are its own again if it comes back.
    pub(crate) retired: bool,
}

/// That a group reads a topic, which need not exist yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Interest {
    /// The first queue id that had not been used when the group subscribed.
    first_new_queue: u64,
    /// Whether its members share every queue through leases, instead of dividing the queues.
    pub shared: bool,
    /// Whether each of its members reads everything, and keeps its own offsets.
    pub broadcast: bool,
}

/// What to change in an [`Interest`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Manner {
    pub shared: Option<bool>,
    pub broadcast: Option<bool>,
}

impl Interest {
    /// If so, every message in the queue was sent after the group subscribed, and is owed to it.
    pub fn predates(self, place: Place) -> bool {
        place.queue.0 >= self.first_new_queue
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Change {
    /// There are now this many logs for messages, numbered from 1.
    Logs(u16),
    /// The ids that have been used, so that a snapshot need not list what was deleted.
    UsedIds {
        queues: u64,
        groups: u64,
    },
    PutTopic(Arc<Topic>),
    DeleteTopic(Arc<Topic>),
    PutGroup(Arc<str>, Group),
    DeleteGroup(Arc<str>, GroupId),
    PutInterest(GroupId, Arc<str>, Interest),
    /// `None` deletes.
    SetUser(Arc<str>, Option<Arc<User>>),
    Overrides(Overrides),
    /// The queue's messages before this offset are deleted.
    Floor(Place, u64),
    Transaction(Arc<str>, Step),
    Post(Revision),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Catalog {
    topics: HashMap<Arc<str>, Arc<Topic>>,
    groups: HashMap<Arc<str>, Group>,
    interests: HashMap<GroupId, HashMap<Arc<str>, Interest>>,
    pub users: Users,
    pub overrides: Overrides,
    pub transactions: Transactions,
    pub post: Post,
    pub(crate) floors: HashMap<QueueId, (Place, u64)>,
    pub(crate) logs: u16,
    used_queue_ids: u64,
    used_group_ids: u64,
    queue_count: usize,
    interest_count: usize,
}

impl Catalog {
    #[inline]
    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(name)
    }

    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Arc<str>, Group)> {
        self.groups
            .iter()
            .filter(|(_, group)| !group.retired)
            .map(|(name, group)| (name, group.clone()))
    }

    /// With those that were deleted with their offsets kept.
    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// The groups that have ever subscribed to the topic.
    pub fn readers(&self, topic: &str) -> impl Iterator<Item = (&Arc<str>, Group)> {
        self.groups().filter(move |(_, group)| self.interest(group.id, topic).is_some())
    }

    pub fn group(&self, name: &str) -> Option<Group> {
        self.groups.get(name).filter(|group| !group.retired).cloned()
    }

    /// Also of a group that was deleted with its offsets kept.
    pub fn group_id(&self, name: &str) -> Option<GroupId> {
        self.groups.get(name).map(|group| group.id)
    }

    pub fn interest(&self, group: GroupId, topic: &str) -> Option<Interest> {
        self.interests.get(&group)?.get(topic).copied()
    }

    /// The topics that the group has ever subscribed to.
    pub fn interests(&self, group: GroupId) -> impl Iterator<Item = &Arc<str>> {
        self.interests.get(&group).into_iter().flat_map(HashMap::keys)
    }

    pub(crate) fn plan_interest(
        &self,
        group: GroupId,
        topic: Arc<str>,
        manner: Manner,
    ) -> Option<Change> {
        let old = self.interest(group, &topic);
        let mut new = old.unwrap_or(Interest {
            first_new_queue: self.used_queue_ids,
            shared: false,
            broadcast: false,
        });
        new.shared = manner.shared.unwrap_or(new.shared);
        new.broadcast = manner.broadcast.unwrap_or(new.broadcast);
        (old != Some(new)).then_some(Change::PutInterest(group, topic, new))
    }

    pub(crate) fn group_ids(&self) -> impl Iterator<Item = GroupId> {
        self.groups.values().map(|group| group.id)
    }

    pub(crate) fn next_group(&self) -> GroupId {
        GroupId(self.used_group_ids)
    }

    pub(crate) fn next_queue(&self) -> QueueId {
        QueueId(self.used_queue_ids)
    }

    pub(crate) fn plan_topic(&self, name: Arc<str>, settings: TopicSettings) -> Change {
        let labels = self.topic(&name).map(|topic| topic.labels.clone()).unwrap_or_default();
        self.plan_labelled_topic(name, settings, labels)
    }

    /// New queues go to the logs in turn, which spreads each topic and evens out the small ones.
    pub(crate) fn plan_labelled_topic(
        &self,
        name: Arc<str>,
        settings: TopicSettings,
        labels: Labels,
    ) -> Change {
        let mut places = self.topic(&name).map(|topic| topic.places.clone()).unwrap_or_default();
        let added = (settings.queues() as usize).saturating_sub(places.len());
        places.extend((self.used_queue_ids..).take(added).map(|id| self.place_of(id)));
        Change::PutTopic(Arc::new(Topic { name, settings, places, labels }))
    }

    fn place_of(&self, id: u64) -> Place {
        Place { log: LogId((id % u64::from(self.logs)) as u16 + 1), queue: QueueId(id) }
    }

    pub(crate) fn plan_amendment(&self, amendment: Amendment) -> Result<Option<Change>, Error> {
        // By the count of mailboxes, since ids that go up in even steps could all come to one log.
        let log = self.place_of(self.post.mailbox_count() as u64).log;
        Ok(self.post.plan(amendment, Place { log, queue: self.next_queue() })?.map(Change::Post))
    }

    /// Its topics' queues, and its mailboxes' lanes.
    pub(crate) fn queue_ids_on(&self, log: LogId) -> impl Iterator<Item = QueueId> {
        let lanes = self.post.mailboxes().flat_map(move |mailbox| mailbox.lanes_on(log));
        self.queues_on(log).map(|(queue, _)| queue).chain(lanes)
    }

    pub(crate) fn plan_group(&self, name: Arc<str>, settings: GroupSettings) -> Change {
        let id = self.groups.get(&name).map_or(GroupId(self.used_group_ids), |group| group.id);
        Change::PutGroup(name, Group { id, settings, retired: false })
    }

    pub(crate) fn plan_group_deletion(&self, name: Arc<str>, keep_offsets: bool) -> Option<Change> {
        let group = self.groups.get(&name)?.clone();
        Some(if keep_offsets {
            Change::PutGroup(name, Group { retired: true, ..group })
        } else {
            Change::DeleteGroup(name, group.id)
        })
    }

    /// Refuses a change that would take the catalog past a limit.
    pub(crate) fn admit(&self, change: &Change) -> Result<(), Error> {
        let room = |count: usize, added: usize, limit, what| {
            if added > 0 && count + added > limit {
                Err(Error::TooMany { what, limit })
            } else {
                Ok(())
            }
        };
        match change {
            Change::PutTopic(topic) => {
                let old = self.topic(&topic.name);
                room(self.topics.len(), old.is_none().into(), MAX_TOPICS, "topics")?;
                room(
                    self.queue_count,
                    topic.places.len() - queues_of(old),
                    MAX_QUEUES_IN_ALL,
                    "queues",
                )
            }
            Change::PutGroup(name, _) => {
                room(self.groups.len(), self.group_id(name).is_none().into(), MAX_GROUPS, "groups")
            }
            Change::PutInterest(group, topic, _) => room(
                self.interest_count,
                self.interest(*group, topic).is_none().into(),
                MAX_INTERESTS,
                "subscriptions",
            ),
            Change::SetUser(_, Some(user)) => self.users.admit(user),
            _ => Ok(()),
        }
    }

    /// For a catalog that has lost changes, which may have given out ids.
    pub(crate) fn skip_ids(&mut self, count: u64) {
        self.used_queue_ids += count;
        self.used_group_ids += count;
    }

    pub(crate) fn queues_on(&self, log: LogId) -> impl Iterator<Item = (QueueId, &TopicSettings)> {
        self.topics()
            .flat_map(move |topic| topic.queues_on(log).map(|queue| (queue, &topic.settings)))
    }

    pub(crate) fn change(&mut self, change: &Change) {
        match change {
            Change::Logs(logs) => self.logs = *logs,
            Change::UsedIds { queues, groups } => {
                self.used_queue_ids = self.used_queue_ids.max(*queues);
                self.used_group_ids = self.used_group_ids.max(*groups);
            }
            Change::PutTopic(topic) => {
                let used = topic.places.last().map_or(0, |place| place.queue.0 + 1);
                self.used_queue_ids = self.used_queue_ids.max(used);
                let old = self.topics.insert(topic.name.clone(), topic.clone());
                self.queue_count = self.queue_count + topic.places.len() - queues_of(old.as_ref());
            }
            Change::DeleteTopic(topic) => {
                topic.places.iter().for_each(|place| _ = self.floors.remove(&place.queue));
                self.queue_count -= queues_of(self.topics.remove(&topic.name).as_ref())
            }
            Change::PutGroup(name, group) => {
                self.used_group_ids = self.used_group_ids.max(group.id.0 + 1);
                self.groups.insert(name.clone(), group.clone());
            }
            Change::DeleteGroup(name, id) => {
                self.groups.remove(name);
                self.interest_count -= self.interests.remove(id).map_or(0, |topics| topics.len());
            }
            Change::PutInterest(group, topic, interest) => {
                let old =
                    self.interests.entry(*group).or_default().insert(topic.clone(), *interest);
                self.interest_count += usize::from(old.is_none());
            }
            Change::SetUser(name, user) => self.users.set(name, user.clone()),
            Change::Overrides(overrides) => self.overrides = overrides.clone(),
            &Change::Floor(place, offset) => _ = self.floors.insert(place.queue, (place, offset)),
            Change::Transaction(name, step) => self.transactions.apply(name, step),
            Change::Post(revision) => {
                if let Revision::PutMailbox(mailbox) = revision {
                    self.used_queue_ids = self.used_queue_ids.max(mailbox.lane_ids().end);
                }
                self.post.apply(revision);
            }
        }
    }

    /// The changes that would build this catalog from nothing.
    pub(crate) fn snapshot(&self) -> Vec<u8> {
        let (queues, groups) = (self.used_queue_ids, self.used_group_ids);
        let mut changes = vec![Change::Logs(self.logs), Change::UsedIds { queues, groups }];
        changes.extend(self.topics().cloned().map(Change::PutTopic));
        changes.extend(
            self.groups.iter().map(|(name, group)| Change::PutGroup(name.clone(), group.clone())),
        );
        for (&group, topics) in &self.interests {
            changes.extend(
                topics
                    .iter()
                    .map(|(topic, &interest)| Change::PutInterest(group, topic.clone(), interest)),
            );
        }
        let set_user = |user: &Arc<User>| Change::SetUser(user.name.clone(), Some(user.clone()));
        changes.extend(self.users.iter().map(set_user));
        changes.push(Change::Overrides(self.overrides.clone()));
        changes.extend(self.floors.values().map(|&(place, offset)| Change::Floor(place, offset)));
        changes.extend(self.transactions.iter().map(|(name, transaction)| {
            Change::Transaction(name.clone(), Step::Put(Box::new(transaction.clone())))
        }));
        changes.extend(self.post.revisions().map(Change::Post));
        codec::encode(&changes)
    }
}

fn queues_of(topic: Option<&Arc<Topic>>) -> usize {
    topic.map_or(0, |topic| topic.places.len())
}

impl Replay for Catalog {
    fn restore(&mut self, snapshot: &[u8]) -> Option<()> {
        *self = Self::default();
        codec::decode::<Vec<Change>>(snapshot)?.iter().for_each(|change| self.change(change));
        Some(())
    }

    fn apply(&mut self, note: &[u8]) -> Option<()> {
        self.change(&codec::decode(note)?);
        Some(())
    }

    /// The metadata log has no messages.
    fn hold(&mut self, _: u64, _: u64, _: u64) -> Option<()> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(catalog: &mut Catalog, name: &str, queues: u32) -> Vec<(u16, u64)> {
        catalog.change(&catalog.plan_topic(name.into(), TopicSettings::with_queues(queues)));
        catalog.topic(name).unwrap().places.iter().map(|p| (p.log.0, p.queue.0)).collect()
    }

    #[test]
    fn queues_are_spread_stay_put_and_never_share_an_id() {
        let mut catalog = Catalog { logs: 2, ..Catalog::default() };
        assert_eq!(put(&mut catalog, "a", 3), [(1, 0), (2, 1), (1, 2)]);
        assert_eq!(put(&mut catalog, "a", 1), [(1, 0), (2, 1), (1, 2)]);
        catalog.change(&Change::Logs(4));
        assert_eq!(put(&mut catalog, "a", 4), [(1, 0), (2, 1), (1, 2), (4, 3)]);

        catalog.change(&Change::DeleteTopic(catalog.topic("a").unwrap().clone()));
        catalog.change(&Change::SetUser("u".into(), Some(User::new("u", "secret").into())));
        let mut restored = Catalog::default();
        restored.restore(&catalog.snapshot()).unwrap();
        assert_eq!(restored, catalog);
        assert_eq!(put(&mut restored, "a", 1), [(1, 4)]);
    }

    #[test]
    fn a_catalog_at_a_limit_refuses_more_until_something_is_deleted() {
        let topic = |catalog: &Catalog, n: usize, queues| {
            catalog.plan_topic(n.to_string().into(), TopicSettings::with_queues(queues))
        };
        type Plan<'a> = &'a dyn Fn(&Catalog, usize) -> Change;
        let cases: [(Plan, usize); 4] = [
            (&|catalog, n| topic(catalog, n, 0), MAX_TOPICS),
            (&|catalog, n| topic(catalog, n, 10_000), MAX_QUEUES_IN_ALL / 10_000),
            (
                &|catalog, n| catalog.plan_group(n.to_string().into(), GroupSettings::default()),
                MAX_GROUPS,
            ),
            (
                &|catalog, n| {
                    catalog
                        .plan_interest(GroupId(0), n.to_string().into(), Manner::default())
                        .unwrap()
                },
                MAX_INTERESTS,
            ),
        ];
        for (plan, limit) in cases {
            let mut catalog = Catalog { logs: 1, ..Catalog::default() };
            for n in 0..limit {
                let change = plan(&catalog, n);
                catalog.admit(&change).unwrap();
                catalog.change(&change);
            }
            assert!(matches!(catalog.admit(&plan(&catalog, limit)), Err(Error::TooMany { .. })));
            let deletion = catalog.topic("0").cloned().map(Change::DeleteTopic);
            catalog.change(&deletion.unwrap_or(Change::DeleteGroup("0".into(), GroupId(0))));
            catalog.admit(&plan(&catalog, limit)).unwrap();
        }
    }

    #[test]
    fn a_group_is_owed_exactly_the_queues_made_after_it_first_subscribed() {
        let mut catalog = Catalog { logs: 2, ..Catalog::default() };
        catalog.change(&catalog.plan_group("g".into(), GroupSettings::default()));
        let group = catalog.group("g").unwrap().id;
        put(&mut catalog, "grown", 2);
        for topic in ["grown", "later"] {
            catalog.change(&catalog.plan_interest(group, topic.into(), Manner::default()).unwrap());
        }
        for (topic, expected) in [("grown", [false, false, true]), ("later", [true; 3])] {
            put(&mut catalog, topic, 3);
            assert!(catalog.plan_interest(group, topic.into(), Manner::default()).is_none());
            let interest = catalog.interest(group, topic).unwrap();
            let places = &catalog.topic(topic).unwrap().places;
            let owed: Vec<_> = places.iter().map(|&place| interest.predates(place)).collect();
            assert_eq!(owed, expected);
        }
    }

    #[test]
    fn a_group_gets_its_old_id_back_only_if_its_offsets_were_kept() {
        for keep_offsets in [true, false] {
            let mut catalog = Catalog::default();
            catalog.change(&catalog.plan_group("g".into(), GroupSettings::default()));
            let old = catalog.group("g").unwrap().id;
            catalog.change(&catalog.plan_group_deletion("g".into(), keep_offsets).unwrap());
            assert_eq!(catalog.group("g"), None);
            catalog.change(&catalog.plan_group("g".into(), GroupSettings::default()));
            assert_eq!(catalog.group("g").unwrap().id == old, keep_offsets);
        }
    }
}
