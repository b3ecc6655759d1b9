//! What has become of a message. Nothing is recorded for this: a retry, a dead letter and a delivered timer are
//! each a copy with the same id, and the groups' offsets tell the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use kerolox_broker::{Caller, Error, Fate, Handle, Hold, KeyQuery, Kind, Place};
use kerolox_wire::names::is_internal;
use kerolox_wire::operation::{Event, Step, Story};
use kerolox_wire::properties;

use crate::messages::Instance;
use crate::{Failure, Operator, READ, check_topic};

const MAX_STORIES: usize = 32;
/// Of one message: a search by id also comes upon its retries, in other topics.
pub const MAX_COPIES: usize = 1_024;
const MAX_GROUPS: usize = 100;
/// Keys are indexed by topic, so without one each is searched.
const MAX_SEARCHED_TOPICS: usize = 256;
const ALWAYS: std::ops::RangeInclusive<u64> = 0..=u64::MAX;

impl Operator {
    pub(crate) async fn stories(
        &self,
        caller: &Caller,
        text: &str,
        topic: Option<&str>,
    ) -> Result<Vec<Story>, Failure> {
        if text.is_empty() {
            return Err(Failure::Invalid("give a message's id or key".into()));
        }
        let id = self.find(text).await?.map_or(text.to_owned(), |copy| copy.id());
        let mut stories = self.stories_of(caller, &id, topic).await?;
        let topics = self.topics_to_search(caller, topic);
        if topics.len() > MAX_SEARCHED_TOPICS {
            let vague = format!(
                "no message has that id. To search by key among over {MAX_SEARCHED_TOPICS} topics, name the topic"
            );
            return Some(stories).filter(|it| !it.is_empty()).ok_or(Failure::NotFound(vague));
        }
        let mut ids = vec![id];
        for topic in topics {
            let query = KeyQuery::new(topic.as_bytes(), text.as_bytes(), ALWAYS, 2 * MAX_STORIES);
            for copy in
                self.broker.search(&query.with_held()).await?.into_iter().filter_map(Instance::of)
            {
                let has_key =
                    properties::keys(copy.record().properties).any(|key| key == text.as_bytes());
                if has_key && stories.len() < MAX_STORIES && !ids.contains(&copy.id()) {
                    ids.push(copy.id());
                    stories.extend(self.stories_of(caller, &copy.id(), Some(&topic)).await?);
                }
            }
        }
        stories.sort_by_key(|story| std::cmp::Reverse(story.message.stored_ms));
        Ok(stories)
    }

    fn topics_to_search(&self, caller: &Caller, topic: Option<&str>) -> Vec<Arc<str>> {
        let (catalog, settings) = (self.broker.catalog(), &self.settings);
        let all = catalog.topics().map(|topic| &topic.name).filter(|name| {
            !is_internal(name, &settings.cluster, &settings.broker_name)
                && check_topic(caller, READ, name).is_ok()
        });
        topic.map_or_else(
            || all.take(MAX_SEARCHED_TOPICS + 1).cloned().collect(),
            |topic| vec![topic.into()],
        )
    }

    /// One for each topic that a message with this id was sent to. It tells only of what the caller may read.
    async fn stories_of(
        &self,
        caller: &Caller,
        id: &str,
        topic: Option<&str>,
    ) -> Result<Vec<Story>, Error> {
        let found = self
            .broker
            .search(&KeyQuery::by_id(id.as_bytes(), ALWAYS, MAX_COPIES).with_held())
            .await?;
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        for copy in found.into_iter().filter_map(Instance::of).filter(|copy| copy.id() == id) {
            let may_read = match copy.failure() {
                Some((group, _)) => caller.may(READ, Kind::Group, group),
                None => caller.may(READ, Kind::Topic, copy.topic()),
            };
            if may_read {
                by_topic.entry(copy.first_topic()).or_default().push(copy);
            }
        }
        by_topic.retain(|first, copies| {
            topic.is_none_or(|topic| topic == first || copies.iter().any(|it| it.topic() == topic))
        });
        let mut stories = Vec::new();
        for mut copies in by_topic.into_values().take(MAX_STORIES) {
            // Within a millisecond, only what must have come first is known.
            copies.sort_by_key(|it| {
                let record = it.record();
                (
                    record.stored_ms,
                    it.failure().is_some(),
                    record.reconsume_times,
                    it.hold.is_none(),
                )
            });
            let mut steps = self.past(&copies).await?;
            steps.extend(self.present(caller, &copies).await?);
            stories.push(Story { message: copies[0].describe(1), steps });
        }
        Ok(stories)
    }

    async fn past(&self, copies: &[Instance]) -> Result<Vec<Step>, Error> {
        // The held copies that no later one has been matched with.
        let (mut steps, mut held) = (Vec::new(), Vec::<&Instance>::new());
        for copy in copies {
            let (record, group) =
                (copy.record(), copy.failure().map(|(group, _)| group.to_owned()));
            let is_original = |it: &&Instance| {
                copy.hold.is_none()
                    && (it.topic(), it.record().reconsume_times)
                        == (copy.topic(), record.reconsume_times)
            };
            let original =
                held.iter().position(is_original).and_then(|index| held.remove(index).hold);
            let attempt = record.reconsume_times.try_into().unwrap_or(0);
            let due_ms =
                if let Some(Hold::Timer { due_ms }) = copy.hold { Some(due_ms) } else { None };
            let events = match (copy.failure(), original) {
                (Some((_, true)), _) => vec![Event::DeadLettered],
                (Some(_), Some(_)) => vec![],
                (Some(_), None) if attempt == 0 => vec![Event::Redriven],
                (Some(_), None) => vec![Event::Retried { attempt, due_ms }],
                (None, Some(Hold::Timer { .. })) => vec![Event::Released],
                (None, Some(Hold::Transaction { .. } | Hold::Staged)) => vec![Event::Committed],
                (None, None) => [Event::Sent]
                    .into_iter()
                    .chain(due_ms.map(|due_ms| Event::Delayed { due_ms }))
                    .collect(),
            };
            let time_ms = Some(record.stored_ms as u64);
            steps.extend(events.into_iter().map(|event| Step {
                time_ms,
                group: group.clone(),
                event,
            }));
            held.extend(copy.hold.map(|_| copy));
        }
        for copy in held {
            let group = copy.failure().map(|(group, _)| group.to_owned());
            steps.extend(self.end_of_hold(copy).await?.map(|event| Step {
                time_ms: None,
                group,
                event,
            }));
        }
        Ok(steps)
    }

    /// For a held copy with no delivery to be found.
    async fn end_of_hold(&self, copy: &Instance) -> Result<Option<Event>, Error> {
        let (record, is_half) =
            (copy.record(), matches!(copy.hold, Some(Hold::Transaction { .. })));
        if self.broker.find(Handle(record.handle)).await?.is_some_and(|it| !it.hold_has_ended) {
            return Ok(is_half.then_some(Event::Undecided));
        }
        let Some(place) = self.place_of(copy) else { return Ok(None) };
        // Or it was delivered, and that copy has expired or has only just been stored.
        let start = self.broker.offsets(place).await?.start;
        let oldest_ms = self.broker.time_at_offset(place, start).await?;
        let query =
            KeyQuery::by_id(copy.id().as_bytes(), record.stored_ms as u64..=u64::MAX, MAX_COPIES);
        let mut later = self.broker.search(&query).await?.into_iter().filter_map(Instance::of);
        let is_dropped = (start == 0 || oldest_ms.is_some_and(|ms| ms < record.stored_ms as u64))
            && !later.any(|it| it.topic() == copy.topic());
        Ok(is_dropped.then_some(if is_half { Event::RolledBack } else { Event::Cancelled }))
    }

    /// How each group stands with the last copy that is meant for it.
    async fn present(&self, caller: &Caller, copies: &[Instance]) -> Result<Vec<Step>, Error> {
        let (sent, mut steps) = (copies.iter().rfind(|it| it.failure().is_none()), Vec::new());
        let mut groups = Vec::from_iter(
            (self.broker.catalog().readers(&copies[0].first_topic()))
                .filter(|(name, _)| caller.may(READ, Kind::Group, name))
                .map(|(name, group)| (name.clone(), group.id)),
        );
        groups.sort();
        groups.truncate(MAX_GROUPS);
        for (name, group) in groups {
            let own =
                copies.iter().rfind(|it| it.failure().is_some_and(|(failed, _)| *failed == *name));
            let is_queued = |it: &&Instance| {
                it.hold.is_none() && it.failure().is_none_or(|(_, is_dead)| !is_dead)
            };
            let Some(last) = own.or(sent).filter(is_queued) else { continue };
            let Some(place) = self.place_of(last) else { continue };
            let event =
                self.broker.fate((place, last.record().queue_offset), group).await?.map(|fate| {
                    match fate {
                        Fate::Waiting => Event::Waiting,
                        Fate::Leased { deliveries } => Event::Leased { deliveries },
                        Fate::Passed => Event::Delivered,
                    }
                });
            let event = event.or(own.map(|_| Event::Waiting));
            steps.extend(event.map(|event| Step {
                time_ms: None,
                group: Some(name.to_string()),
                event,
            }));
        }
        Ok(steps)
    }

    fn place_of(&self, copy: &Instance) -> Option<Place> {
        self.broker
            .catalog()
            .topic(copy.topic())?
            .places
            .get(copy.record().queue_id as usize)
            .copied()
    }
}
