//! Groups: how far behind each is, why it is stuck, and moving it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use kerolox_broker::{Actions, Caller, Conflict, Error, Kind, Limits, Place};
use kerolox_wire::names::TOOLS_GROUP;
use kerolox_wire::operation::{
    Group, GroupRow, Listing, MAX_ROWS, Member, Moved, Obstacle, Page, QueueLag, Target,
};

use crate::lag::{GroupLag, Named, QueueProgress, lag_of, longest};
use crate::listing::{first_by, first_by_name, is_listed};
use crate::{Failure, Operator, READ};

/// Clients commit every 5 s. One that consumes in order is held up by less than one that does not.
const BLOCKED_MS: u64 = 10_000;
const UNFINISHED_MS: u64 = 60_000;
const UNFINISHED_DELIVERIES: u32 = 3;
const MAX_OBSTACLES: usize = 8;
/// The age of a lag may take a trip to another core, and to the disk.
pub(crate) const GROUPS_AT_ONCE: usize = 32;

impl Operator {
    pub(crate) async fn group_page(
        &self,
        caller: &Caller,
        listing: Listing,
    ) -> Result<Page<GroupRow>, Failure> {
        let is_wanted = |name: &str| {
            is_listed(name, &listing)
                && (listing.internal || name != TOOLS_GROUP)
                && caller.may(READ | Actions::LIST, Kind::Group, name)
        };
        let groups = self.named_groups(is_wanted);
        let total = groups.len() as u64;
        if listing.after.is_some() {
            let page = kerolox_runtime::on_helper(move || {
                first_by_name(groups, |(name, _)| name, &listing)
            });
            return Ok(Page { rows: self.group_rows(&page.await, None).await?, total });
        }
        let mut ranked = Vec::new();
        self.visit_lags(&groups, None, |it| {
            let urgency = Reverse((it.conflict.is_some(), lag_of(&it.queues), it.dead_letters));
            ranked.push((urgency, (it.name, it.group)));
        })
        .await?;
        let page = kerolox_runtime::on_helper(move || {
            let page = first_by(
                ranked,
                |(one, (name, _)), (other, (other_name, _))| (one, name).cmp(&(other, other_name)),
                listing.skip,
                listing.limit,
            );
            Vec::from_iter(page.into_iter().map(|(_, group)| group))
        });
        Ok(Page { rows: self.group_rows(&page.await, None).await?, total })
    }

    pub(crate) fn named_groups(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Named> {
        let catalog = self.broker.catalog();
        catalog
            .groups()
            .filter(|(name, _)| is_wanted(name))
            .map(|(name, group)| (name.clone(), group))
            .collect()
    }

    /// They are ranked first, since the age in a row takes a read of the log.
    pub(crate) async fn furthest_behind(
        &self,
        readers: &[Named],
        topic: &Arc<str>,
    ) -> Result<Vec<GroupRow>, Error> {
        let mut ranked = BTreeMap::new();
        self.visit_lags(readers, Some(topic), |it| {
            ranked.insert((Reverse(lag_of(&it.queues)), it.name), it.group);
        })
        .await?;
        let first = ranked.into_iter().take(MAX_ROWS).map(|((_, name), group)| (name, group));
        self.group_rows(&Vec::from_iter(first), Some(topic)).await
    }

    pub(crate) async fn group_rows(
        &self,
        groups: &[Named],
        only: Option<&Arc<str>>,
    ) -> Result<Vec<GroupRow>, Error> {
        let mut lags = Vec::new();
        self.visit_lags(groups, only, |it| {
            lags.push((lag_of(&it.queues), GroupLag { queues: longest(&it.queues), ..it }))
        })
        .await?;
        let rows = stream::iter(&lags).map(|(lag, group)| self.group_row(*lag, group));
        rows.buffered(GROUPS_AT_ONCE).try_collect().await
    }

    pub(crate) async fn describe_group(&self, name: &str) -> Result<Group, Failure> {
        let (named, mut queues) = ([(Arc::from(name), self.group(name)?)], Vec::new());
        self.visit_lags(&named, None, |it| queues = it.queues).await?;
        let mut topics = Vec::from_iter(
            self.broker.catalog().interests(named[0].1.id).take(MAX_ROWS).map(|it| it.to_string()),
        );
        topics.sort();
        queues.sort_by(|one, other| {
            (other.lag(), &one.topic.name, one.queue).cmp(&(
                one.lag(),
                &other.topic.name,
                other.queue,
            ))
        });
        queues.truncate(MAX_ROWS);
        let row = |(queue, lag_ms): (&QueueProgress, u64)| QueueLag {
            topic: queue.topic.name.to_string(),
            queue: queue.queue,
            offset: queue.offset,
            end: queue.standing.offsets.end,
            lag: queue.lag(),
            lag_ms,
            locked_by: queue.standing.locked_by.as_deref().map(str::to_owned),
        };
        let queue_rows = queues.iter().zip(self.ages_ms(&queues).await?).map(row).collect();
        let members = self.broker.members(name.into()).await?.into_iter().take(MAX_ROWS);
        let member_rows = members.map(|(_, client, membership)| Member {
            client_id: membership.client_id.to_string(),
            address: client.address.to_string(),
            language: client.language.to_owned(),
            subscriptions: membership
                .profile
                .filters
                .iter()
                .map(|(topic, (_, text))| (topic.clone(), text.clone()))
                .collect(),
        });
        let summary = self.group_rows(&named, None).await?.remove(0);
        Ok(Group { summary, topics, member_rows: member_rows.collect(), queue_rows })
    }

    /// `group` has only its longest queues.
    async fn group_row(&self, lag: u64, group: &GroupLag) -> Result<GroupRow, Error> {
        let ages_ms = self.ages_ms(&group.queues).await?;
        let mut obstacles = Vec::from_iter(group.conflict.map(|conflict| match conflict {
            Conflict::RepeatedClientId => Obstacle::RepeatedClientId,
            Conflict::Subscriptions => Obstacle::ConflictingSubscriptions,
        }));
        obstacles.extend((!group.group.settings.may_consume).then_some(Obstacle::Disabled));
        // Consumers need not make themselves known to a slave.
        let is_master = self.broker.role() != kerolox_broker::Role::Slave;
        obstacles
            .extend((is_master && group.members == 0 && lag > 0).then_some(Obstacle::NoMembers));
        for (queue, &age_ms) in group.queues.iter().zip(&ages_ms) {
            if obstacles.len() < MAX_OBSTACLES
                && let Some(obstacle) = self.obstacle(queue, age_ms, group.members > 0).await?
                && !obstacles.contains(&obstacle)
            {
                obstacles.push(obstacle);
            }
        }
        Ok(GroupRow {
            group: group.name.to_string(),
            members: group.members,
            lag,
            lag_ms: ages_ms.into_iter().max().unwrap_or(0),
            dead_letters: group.dead_letters,
            obstacles,
        })
    }

    async fn obstacle(
        &self,
        progress: &QueueProgress,
        age_ms: u64,
        has_members: bool,
    ) -> Result<Option<Obstacle>, Error> {
        let QueueProgress { topic, queue, offset, standing } = progress.clone();
        if !topic.settings.readable {
            return Ok(Some(Obstacle::Unreadable { topic: topic.name.to_string() }));
        }
        let still_ms = standing.still_ms.min(age_ms);
        let blocker =
            standing.locked_by.filter(|_| standing.in_flight > 0 && still_ms >= BLOCKED_MS);
        let is_unfinished = standing.in_flight > 0 && still_ms >= UNFINISHED_MS
            || standing.deliveries >= UNFINISHED_DELIVERIES;
        if !has_members || blocker.is_none() && !is_unfinished {
            return Ok(None);
        }
        let first = self.read(progress.place(), offset, Limits { records: 1, bytes: 0 }).await?;
        let message_id = first.first().map(|it| it.id()).unwrap_or_default();
        let topic = topic.name.to_string();
        Ok(Some(match blocker {
            Some(client) => Obstacle::BlockedInOrder {
                topic,
                queue,
                offset,
                message_id,
                client_id: client.to_string(),
            },
            None => Obstacle::Unfinished { topic, queue, offset, message_id },
        }))
    }

    pub async fn offset_of(&self, place: Place, target: Target) -> Result<u64, Error> {
        match target {
            Target::Earliest => Ok(self.broker.offsets(place).await?.start),
            Target::Latest => Ok(self.broker.offsets(place).await?.end),
            Target::Time(time_ms) => self.broker.offset_at_time(place, time_ms).await,
        }
    }

    pub(crate) async fn reset(
        &self,
        name: &str,
        topic: &str,
        to: Target,
        rehearsal: bool,
    ) -> Result<Vec<Moved>, Failure> {
        let (named, topic, mut queues) =
            ([(name.into(), self.group(name)?)], self.topic(topic)?, Vec::new());
        let group = named[0].1.id;
        self.visit_lags(&named, Some(&topic.name), |it| queues = it.queues).await?;
        if !rehearsal {
            self.broker.ensure_interest(group, &topic.name).await?;
        }
        let reset = async |queue: &QueueProgress| {
            let offset = self.offset_of(queue.place(), to).await?;
            if !rehearsal {
                self.broker.reset(queue.place(), group, offset).await?;
            }
            Ok(Moved { queue: queue.queue, from: queue.offset, to: offset })
        };
        try_join_all(queues.iter().map(reset)).await
    }
}
