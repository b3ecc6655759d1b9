//! Ending a message's hold: a transaction's outcome, or a recall.

use kerolox_broker::{Actions, Handle, Outcome};
use kerolox_messaging::stored::unique_id;
use kerolox_messaging::{RecallHandle, RefusalKind};
use kerolox_proto::framing::frame;
use kerolox_proto::{
    EndTransactionRequest, RecallMessageRequest, RecallMessageResponse, Status, code, resolution,
};
use kerolox_wire::code::request;
use kerolox_wire::names::EXPECTED_TOPIC_FIELD;
use kerolox_wire::record::{Record, sys_flag};

use crate::calls::{Call, reply};
use crate::session::Session;
use crate::status::Failed;

impl Session {
    pub fn transaction_id(&self, handle: u64) -> String {
        format!("{handle}@{}", self.messaging.settings.broker_name)
    }
}

impl Call {
    pub async fn end_transaction(&self, request: EndTransactionRequest) -> Result<Vec<u8>, Failed> {
        let (messaging, topic) =
            (&self.session.messaging, self.topic(&request.topic, Actions::PUB)?);
        let (outcome, flag) = match request.resolution {
            resolution::COMMIT => (Outcome::Commit, sys_flag::TRANSACTION_COMMITTED),
            resolution::ROLLBACK => (Outcome::Rollback, sys_flag::TRANSACTION_ROLLED_BACK),
            _ => (Outcome::Unknown, 0),
        };
        let unknown = |reason: &str| Failed::new(code::INVALID_TRANSACTION_ID, reason);
        let id = request.transaction_id.split_once('@');
        let id = id.and_then(|(handle, broker)| Some((handle.parse::<u64>().ok()?, broker)));
        let (handle, broker) = id.ok_or_else(|| unknown("that is not a transaction's id"))?;
        let ended = if broker == messaging.settings.broker_name {
            let is_meant = |half: &Record| unique_id(half.properties) == request.message_id;
            messaging.end_transaction((Handle(handle), outcome), is_meant, &self.caller).await
        } else {
            let fields = vec![
                (EXPECTED_TOPIC_FIELD, topic.to_owned()),
                ("producerGroup", topic.to_owned()),
                ("commitLogOffset", handle.to_string()),
                ("commitOrRollback", flag.to_string()),
            ];
            self.session
                .front
                .neighbours
                .ask(messaging, (topic, broker), request::END_TRANSACTION, fields)
                .await
        };
        ended.map_err(|refused| match refused.kind {
            RefusalKind::Missing => unknown(&refused.refusal.remark),
            _ => refused.into(),
        })?;
        Ok(reply(Status::ok()))
    }

    pub async fn recall(&self, request: RecallMessageRequest) -> Result<Vec<u8>, Failed> {
        let (messaging, topic) =
            (&self.session.messaging, self.topic(&request.topic, Actions::PUB)?);
        let foreign = || {
            Failed::new(code::BAD_REQUEST, format_args!("that is not a recall handle of {topic}"))
        };
        let handle = RecallHandle::decode(&request.recall_handle).ok_or_else(foreign)?;
        let (_, broker, id) = handle.0.names().filter(|it| it.0 == topic).ok_or_else(foreign)?;
        let message_id = id.to_owned();
        if broker == messaging.settings.broker_name {
            messaging.recall(handle, &self.caller).await?;
        } else {
            let fields = vec![("recallHandle", request.recall_handle.clone())];
            self.session
                .front
                .neighbours
                .ask(messaging, (topic, broker), request::RECALL_MESSAGE, fields)
                .await?;
        }
        Ok(frame(&RecallMessageResponse { status: Some(Status::ok()), message_id }))
    }
}
