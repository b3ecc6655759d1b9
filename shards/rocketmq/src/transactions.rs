//! Ending a transaction, and asking a producer about one that it has not ended.

use std::rc::Rc;

use kerolox_broker::{Actions, Addressee, Handle, Hold, Outcome};
use kerolox_wire::code::{request, response};
use kerolox_wire::properties::{self, PGROUP};
use kerolox_wire::record::sys_flag;
use kerolox_wire::{Encoding, FieldError, Frame, FrameWriter, Head, Refusal, names};

use crate::refused::Refused;
use crate::session::Session;
use crate::timed::unique_id;
use crate::{FrontEnd, stored};

impl Session {
    /// A producer can be asked from its first half message on, and not only after its next heartbeat.
    pub fn answer_for_transactions(&self, half_properties: &[u8]) -> Result<(), Refused> {
        let group = properties::get(half_properties, PGROUP).unwrap_or_default();
        if *self.transaction_group.borrow() != group || group.is_empty() {
            let name = String::from_utf8_lossy(group);
            names::check_group(&name).map_err(Refusal::from)?;
            self.answer_to(vec![Addressee::ProducerGroup(name.into())])?;
            self.transaction_group.replace(group.to_vec());
        }
        Ok(())
    }

    pub async fn end_transaction(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let outcome = match fields.value("commitOrRollback")? {
            sys_flag::TRANSACTION_COMMITTED => Outcome::Commit,
            sys_flag::TRANSACTION_ROLLED_BACK => Outcome::Rollback,
            0 if fields.get("fromTransactionCheck") == Some(b"true") => Outcome::Unknown,
            0 => return self.succeed(head),
            _ => return Err(FieldError::Invalid("commitOrRollback").into()),
        };
        let (handle, group) =
            (Handle(fields.value("commitLogOffset")?), fields.text("producerGroup")?.to_owned());
        let caller = self.caller();
        let end = async move |session: &Self| {
            let half =
                stored::find_for(&session.front.broker, handle, &caller, Actions::PUB).await?;
            let owner = properties::get(stored::record(&half)?.properties, PGROUP);
            if !matches!(half.hold, Some(Hold::Transaction { .. }))
                || owner != Some(group.as_bytes())
            {
                return Err(Refused::new(
                    response::SYSTEM_ERROR,
                    format!("that is not a transaction of {group}"),
                ));
            }
            session.front.broker.settle(handle, outcome);
            session.succeed(head)
        };
        // Java does not wait for this. If its next send overtook a rollback, deduplication could take
        // that for a repeat of the message that is being dropped.
        if outcome == Outcome::Rollback { end(self).await } else { self.later(head, end) }
    }
}

/// If this fails, or no producer of the group is connected, it is tried again after the interval.
pub(crate) async fn check(front: Rc<FrontEnd>, handle: Handle) {
    if let Err(refused) = ask(&front, handle).await {
        tracing::debug!(handle = handle.0, error = %refused.refusal, "cannot check a transaction");
    }
}

async fn ask(front: &FrontEnd, handle: Handle) -> Result<(), Refused> {
    let Some(half) = front.broker.find(handle).await? else {
        // Its topic has been deleted.
        front.broker.settle(handle, Outcome::Rollback);
        return Ok(());
    };
    let record = stored::record(&half)?;
    let group =
        String::from_utf8_lossy(properties::get(record.properties, PGROUP).unwrap_or_default());
    let (id, mut request) = (unique_id(record.properties), Vec::new());
    FrameWriter::new(
        &mut request,
        Head::request(Encoding::Json, request::CHECK_TRANSACTION_STATE, 0).one_way(),
    )
    .text("topic", &String::from_utf8_lossy(record.topic))
    .text("bname", &front.settings.broker_name)
    .number("tranStateTableOffset", record.queue_offset)
    .number("commitLogOffset", handle.0)
    .text("msgId", &id)
    .text("transactionId", &id)
    .text("offsetMsgId", &record.offset_id())
    .finish(half.record.bytes());
    let topic = String::from_utf8_lossy(record.topic).into();
    front.broker.tell(Addressee::ProducerGroup(group.into()), Some(topic), request).await?;
    Ok(())
}
