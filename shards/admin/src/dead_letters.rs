//! A group's dead letters. The group's own offset in their topic says which have been re-driven.

use futures_util::future::try_join_all;
use kerolox_broker::{Error, GroupId, Limits, Place, TopicSettings};
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use kerolox_wire::operation::{Message, Page};
use kerolox_wire::record::NewRecord;

use crate::messages::Instance;
use crate::{Failure, Operator};

const BATCH: Limits = Limits { records: 256, bytes: 1 << 20 };

impl Operator {
    pub(crate) async fn dead_letters(
        &self,
        name: &str,
        limit: usize,
    ) -> Result<Page<Message>, Failure> {
        let describe = async |_, batch: &[Instance]| {
            Ok(batch.iter().map(|copy| copy.describe(limit)).collect())
        };
        self.walk_dead_letters(name, limit, describe).await
    }

    /// Each goes to the group's retry topic, which no other group reads, with its id and with all its retries
    /// ahead of it. The copy is stored before the offset moves, so a crash may repeat one but loses none.
    pub(crate) async fn redrive(&self, name: &str, limit: usize) -> Result<Page<String>, Failure> {
        let (group, retries) = (self.group(name)?, format!("{RETRY_PREFIX}{name}"));
        let _alone = self.broker.take_turn(("redrive", name)).await?;
        let settings = TopicSettings::with_queues(group.settings.retry_queues.max(1));
        let redrive = async |from: Place, batch: &[Instance]| {
            // First, so that the copies are owed to the group, and show as its lag until it reads them.
            self.broker.ensure_interest(group.id, &retries).await?;
            self.broker.ensure_topic(&retries, settings).await?;
            let to = *self.topic(&retries)?.places.first().ok_or(Error::Deleted)?;
            self.broker.credit().await;
            let store = |copy: &Instance| {
                let (dead, store_host) = (copy.record(), self.settings.store_host);
                self.store(to, &NewRecord { topic: &retries, ..dead.copied(store_host) })
            };
            try_join_all(batch.iter().map(store).collect::<Result<Vec<_>, _>>()?).await?;
            if let Some(last) = batch.last() {
                // A commit would be ignored after an operator's reset.
                self.broker.reset(from, group.id, last.record().queue_offset + 1).await?;
            }
            Ok(batch.iter().map(Instance::id).collect())
        };
        self.walk_dead_letters(name, limit, redrive).await
    }

    async fn walk_dead_letters<T>(
        &self,
        name: &str,
        limit: usize,
        take: impl AsyncFn(Place, &[Instance]) -> Result<Vec<T>, Failure>,
    ) -> Result<Page<T>, Failure> {
        let (group, mut page) = (self.group(name)?.id, Page { rows: Vec::new(), total: 0 });
        let Ok(topic) = self.topic(&format!("{DEAD_LETTER_PREFIX}{name}")) else { return Ok(page) };
        for &place in &topic.places {
            let (mut offset, end) = self.waiting(place, group).await?;
            page.total += end - offset;
            while page.rows.len() < limit && offset < end {
                let records =
                    ((limit - page.rows.len()) as u64).min(end - offset).min(BATCH.records.into());
                let batch =
                    self.read(place, offset, Limits { records: records as u32, ..BATCH }).await?;
                let Some(last) = batch.last() else { break };
                offset = last.record().queue_offset + 1;
                page.rows.extend(take(place, &batch).await?);
            }
        }
        Ok(page)
    }

    async fn waiting(&self, place: Place, group: GroupId) -> Result<(u64, u64), Error> {
        let offset = self.broker.group_offset(place, Some(group), false).await?;
        let offsets = self.broker.offsets(place).await?;
        Ok((offset.unwrap_or(0).clamp(offsets.start, offsets.end), offsets.end))
    }
}
