//! How far groups are behind, queue by queue.

use std::cmp::Reverse;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_broker::{Conflict, Error, Group, Place, Standing, Surveyed, Topic};
use kerolox_runtime::{Now, next_moment};
use kerolox_wire::names::DEAD_LETTER_PREFIX;

use crate::Operator;

pub type Named = (Arc<str>, Group);
/// A group's topics, and how many queues of dead letters follow theirs in a survey.
type Plan = (Vec<Arc<Topic>>, usize);

const GROUPS_PER_TURN: usize = 128;
/// Each may take a read from the disk. A lag's age is that of the oldest among so many of its longest queues.
const AGED_QUEUES: usize = 64;
const KEPT_TIMES: usize = 100_000;

pub struct GroupLag {
    pub name: Arc<str>,
    pub group: Group,
    pub members: u64,
    pub conflict: Option<Conflict>,
    /// Those of a topic are together.
    pub queues: Vec<QueueProgress>,
    pub dead_letters_ever: u64,
    pub dead_letters: u64,
}

#[derive(Clone)]
pub struct QueueProgress {
    pub topic: Arc<Topic>,
    pub queue: u32,
    pub offset: u64,
    pub standing: Standing,
}

impl QueueProgress {
    pub fn place(&self) -> Place {
        self.topic.places[self.queue as usize]
    }

    pub fn lag(&self) -> u64 {
        self.standing.offsets.end - self.offset
    }
}

pub fn lag_of(queues: &[QueueProgress]) -> u64 {
    queues.iter().map(QueueProgress::lag).sum()
}

/// The ones that are behind, the furthest first.
pub fn longest(queues: &[QueueProgress]) -> Vec<QueueProgress> {
    let mut behind = Vec::from_iter(queues.iter().filter(|queue| queue.lag() > 0));
    behind.sort_by_key(|queue| Reverse(queue.lag()));
    behind.into_iter().take(AGED_QUEUES).cloned().collect()
}

impl Operator {
    /// Shows `visit` each group in turn, on one topic or on all that it reads.
    pub(crate) async fn visit_lags(
        &self,
        groups: &[Named],
        only: Option<&Arc<str>>,
        mut visit: impl FnMut(GroupLag),
    ) -> Result<(), Error> {
        for (turn, groups) in groups.chunks(GROUPS_PER_TURN).enumerate() {
            if turn > 0 {
                next_moment().await;
            }
            let (topics, wanted) = self.plan_survey(groups, only);
            let mut standings = self.broker.survey(&wanted).await?.into_iter();
            let rosters =
                self.broker.rosters(groups.iter().map(|(name, _)| name.clone()).collect()).await?;
            for (((name, group), (topics, dead)), (members, conflict)) in
                groups.iter().zip(topics).zip(rosters)
            {
                let queues = self.progress(group.clone(), &topics, &mut standings);
                let (mut dead_letters_ever, mut dead_letters) = (0, 0);
                for Standing { offsets, offset, .. } in standings.by_ref().take(dead) {
                    dead_letters_ever += offsets.end;
                    dead_letters += offsets.end - offset.unwrap_or(offsets.start);
                }
                let (name, group, members) = (name.clone(), group.clone(), members as u64);
                visit(GroupLag {
                    name,
                    group,
                    members,
                    conflict,
                    queues,
                    dead_letters_ever,
                    dead_letters,
                });
            }
        }
        Ok(())
    }

    fn plan_survey(&self, groups: &[Named], only: Option<&Arc<str>>) -> (Vec<Plan>, Vec<Surveyed>) {
        let (catalog, mut plans, mut wanted) = (self.broker.catalog(), Vec::new(), Vec::new());
        for (name, group) in groups {
            let names =
                only.into_iter().chain(catalog.interests(group.id).take_while(|_| only.is_none()));
            let dead = format!("{DEAD_LETTER_PREFIX}{name}");
            let names = names.filter(|topic| only.is_some() || ***topic != *dead);
            let topics = Vec::from_iter(names.filter_map(|topic| catalog.topic(topic).cloned()));
            let dead = catalog.topic(&dead).map_or(&[][..], |it| &it.places);
            let places = topics.iter().flat_map(|topic| topic.readable_places()).chain(dead);
            wanted.extend(places.map(|&place| (place, Some((group.id, name.clone())))));
            plans.push((topics, dead.len()));
        }
        (plans, wanted)
    }

    fn progress(
        &self,
        group: Group,
        topics: &[Arc<Topic>],
        standings: impl Iterator<Item = Standing>,
    ) -> Vec<QueueProgress> {
        let queues = topics
            .iter()
            .flat_map(|topic| (0..topic.settings.read_queues).map(move |queue| (topic, queue)));
        let catalog = self.broker.catalog();
        let progress = |((topic, queue), standing): ((&Arc<Topic>, u32), Standing)| {
            // A group that broadcasts keeps its offsets to itself, so nothing is known to be owed to it.
            let broadcasts =
                || catalog.interest(group.id, &topic.name).is_some_and(|it| it.broadcast);
            let unread =
                || if broadcasts() { standing.offsets.end } else { standing.offsets.start };
            QueueProgress {
                topic: topic.clone(),
                queue,
                offset: standing.offset.unwrap_or_else(unread),
                standing,
            }
        };
        queues.zip(standings).map(progress).collect()
    }

    /// The age of each one's oldest message.
    pub(crate) async fn ages_ms(&self, queues: &[QueueProgress]) -> Result<Vec<u64>, Error> {
        let age_ms = async |queue: &QueueProgress| {
            let key = (queue.place().queue.0, queue.offset);
            let known = self.times_ms.borrow().get(&key).copied();
            let stored_ms = match known {
                None if queue.lag() > 0 => {
                    self.broker.time_at_offset(queue.place(), queue.offset).await?
                }
                known => known,
            };
            let times_ms = &mut *self.times_ms.borrow_mut();
            if times_ms.len() >= KEPT_TIMES {
                times_ms.clear();
            }
            times_ms.extend(stored_ms.map(|stored_ms| (key, stored_ms)));
            Ok(stored_ms.map_or(0, |stored_ms| Now::read().wall_ms.saturating_sub(stored_ms)))
        };
        match try_join_all(queues.iter().map(age_ms)).await {
            // The rest of the answer is still of use.
            Err(Error::CatchingUp | Error::Deleted | Error::Read(_)) => Ok(vec![0; queues.len()]),
            ages_ms => ages_ms,
        }
    }
}
