//! Ending a transaction, and asking a producer about one that it has not ended.

use std::rc::Rc;

use kerolox_broker::{Actions, Addressee, Caller, Handle, Hold, Notice, Outcome};
use kerolox_wire::properties::{self, PGROUP};
use kerolox_wire::record::Record;

use crate::{Messaging, Refused, stored};

impl Messaging {
    /// A handle may be anyone's guess, so the half message must also pass `is_meant`.
    pub async fn end_transaction(
        &self,
        (handle, outcome): (Handle, Outcome),
        is_meant: impl FnOnce(&Record) -> bool,
        caller: &Caller,
    ) -> Result<(), Refused> {
        let half = stored::find_for(&self.broker, handle, caller, Actions::PUB).await?;
        if !matches!(half.hold, Some(Hold::Transaction { .. }))
            || !is_meant(&stored::record(&half)?)
        {
            return Err(Refused::missing("that is not a transaction of this producer's"));
        }
        Ok(self.broker.settle(handle, outcome)?)
    }

    /// If this fails, or no producer of the group is connected, it is tried again after the interval.
    pub(crate) async fn check_transaction(self: Rc<Self>, handle: Handle) {
        if let Err(refused) = self.ask(handle).await {
            tracing::debug!(handle = handle.0, error = %refused.refusal, "cannot check a transaction");
        }
    }

    async fn ask(&self, handle: Handle) -> Result<(), Refused> {
        let Some(half) = self.broker.find(handle).await? else {
            // Its topic has been deleted.
            return Ok(self.broker.settle(handle, Outcome::Rollback)?);
        };
        let record = stored::record(&half)?;
        let group = properties::get(record.properties, PGROUP).unwrap_or_default();
        let [group, topic] = [group, record.topic].map(|it| String::from_utf8_lossy(it).into());
        let notice = Notice::Undecided(half.record);
        self.broker.tell(Addressee::ProducerGroup(group), Some(topic), notice).await?;
        Ok(())
    }
}
