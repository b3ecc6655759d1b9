//! Ending a transaction, and asking a producer about one that it has not ended.

use std::rc::Rc;

use kerolox_broker::{Addressee, Handle, Outcome};
use kerolox_messaging::Refused;
use kerolox_messaging::stored::unique_id;
use kerolox_wire::code::request;
use kerolox_wire::properties::{self, PGROUP};
use kerolox_wire::record::{Record, sys_flag};
use kerolox_wire::{Encoding, FieldError, Frame, FrameWriter, Head, Refusal, names};

use crate::session::Session;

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
        let (caller, topic) =
            (self.caller(), fields.get(names::EXPECTED_TOPIC_FIELD).map(Vec::from));
        let end = async move |session: &Self| {
            let is_meant = |half: &Record| {
                properties::get(half.properties, PGROUP) == Some(group.as_bytes())
                    && topic.is_none_or(|topic| topic == half.topic)
            };
            session.messaging.end_transaction((handle, outcome), is_meant, &caller).await?;
            session.succeed(head)
        };
        // Java does not wait for this. If its next send overtook a rollback, deduplication could take
        // that for a repeat of the message that is being dropped.
        if outcome == Outcome::Rollback { end(self).await } else { self.later(head, end) }
    }
}

/// The request that asks a producer about a half message.
pub(crate) fn write_check(half: &[u8], broker_name: &str, out: &mut Vec<u8>) {
    let Some(record) = Record::parse(half) else { return };
    let (head, id) = (
        Head::request(Encoding::Json, request::CHECK_TRANSACTION_STATE, 0),
        unique_id(record.properties),
    );
    FrameWriter::new(out, head.one_way())
        .text("topic", &String::from_utf8_lossy(record.topic))
        .text("bname", broker_name)
        .number("tranStateTableOffset", record.queue_offset)
        .number("commitLogOffset", record.handle)
        .text("msgId", &id)
        .text("transactionId", &id)
        .text("offsetMsgId", &record.offset_id())
        .finish(half);
}
