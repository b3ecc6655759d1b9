//! Timed messages and transactions that have yet to end.

use futures_util::{StreamExt, stream};
use kerolox_broker::{Actions, Caller, Handle, Hold, Outcome};
use kerolox_wire::operation::{Held, Message, Page};

use crate::messages::{Instance, READ_AT_ONCE};
use crate::{Failure, Operator, READ, check_topic};

/// On each log, for a list that leaves some out. Each is a read.
const LOOKED_THROUGH: usize = 10_000;

impl Operator {
    pub(crate) async fn pending(
        &self,
        caller: &Caller,
        kind: Held,
        topic: Option<&str>,
        limit: usize,
    ) -> Result<Page<Message>, Failure> {
        let is_half = kind == Held::Transaction;
        let is_whole = topic.is_none() && caller.check_super().is_ok();
        let mut page = Page { rows: Vec::new(), total: 0 };
        let handles =
            self.broker.oldest_held(is_half, if is_whole { limit } else { LOOKED_THROUGH }).await?;
        let mut found = stream::iter(handles).map(|it| self.broker.find(it)).buffered(READ_AT_ONCE);
        while let Some(stored) = found.next().await {
            let copy = stored?.and_then(Instance::of).filter(|copy| {
                !copy.hold_has_ended
                    && topic
                        .is_none_or(|topic| copy.first_topic() == topic || copy.topic() == topic)
                    && check_topic(caller, READ, copy.topic()).is_ok()
            });
            let Some(copy) = copy else { continue };
            page.total += 1;
            let place = page
                .rows
                .partition_point(|row: &Message| row.stored_ms <= copy.record().stored_ms as u64);
            if place < limit {
                page.rows.insert(place, copy.describe(limit));
                page.rows.truncate(limit);
            }
        }
        if is_whole {
            let vitals = self.broker.vitals().await?;
            page.total =
                vitals.iter().map(|it| if is_half { it.transactions } else { it.timers }).sum();
        }
        Ok(page)
    }

    pub(crate) async fn cancel(
        &self,
        caller: &Caller,
        offset_id: &str,
    ) -> Result<Message, Failure> {
        let timed = self.held(caller, offset_id, Held::Timer).await?;
        let is_done = self.broker.recall(Handle(timed.record().handle)).await?;
        let late =
            || Failure::Invalid("the message has already been delivered or cancelled".into());
        is_done.then(|| timed.describe(1)).ok_or_else(late)
    }

    pub(crate) async fn resolve(
        &self,
        caller: &Caller,
        offset_id: &str,
        commit: bool,
    ) -> Result<Message, Failure> {
        let half = self.held(caller, offset_id, Held::Transaction).await?;
        let outcome = if commit { Outcome::Commit } else { Outcome::Rollback };
        let is_done = self.broker.resolve(Handle(half.record().handle), outcome).await?;
        let late = || Failure::Invalid("the transaction has already ended".into());
        is_done.then(|| half.describe(1)).ok_or_else(late)
    }

    async fn held(
        &self,
        caller: &Caller,
        offset_id: &str,
        kind: Held,
    ) -> Result<Instance, Failure> {
        let copy = self.find(offset_id.trim()).await?.filter(|copy| {
            matches!(
                (copy.hold, kind),
                (Some(Hold::Timer { .. }), Held::Timer)
                    | (Some(Hold::Transaction { .. }), Held::Transaction)
            )
        });
        let what = if kind == Held::Timer { "timed message" } else { "transaction" };
        let copy =
            copy.ok_or_else(|| Failure::NotFound(format!("no {what} has that offset id")))?;
        // The answer has the message in it.
        [Actions::UPDATE, READ]
            .into_iter()
            .try_for_each(|it| check_topic(caller, it, copy.topic()))?;
        Ok(copy)
    }
}
