//! Recalling a timed message, by the handle that its send was answered with.
//!
//! The handle is `v1 TOPIC BROKER TIME ID` in base64, which the client reads to find the broker. We
//! add the message's own handle after that.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use kerolox_broker::{Actions, Error, Handle, Hold, Placed, Sender};
use kerolox_wire::code::response;
use kerolox_wire::{FieldError, Frame, properties};

use crate::refused::Refused;
use crate::session::Session;
use crate::stored;

struct TimedSender {
    session: Rc<Session>,
    description: String,
}

impl Sender for TimedSender {
    fn appended(&self, ticket: u64, result: Result<Placed, &Error>) {
        self.session.answer_send(ticket, result, |frame, placed| {
            let handle = URL_SAFE.encode(format!("{} {}", self.description, placed.first_handle.0));
            frame.text("recallHandle", &handle).finish(&[]);
        });
    }
}

impl Session {
    pub fn timed_sender(
        self: &Rc<Self>,
        topic: &str,
        due_ms: u64,
        properties: &[u8],
    ) -> Rc<dyn Sender> {
        Rc::new(TimedSender {
            session: self.clone(),
            description: self.describe(topic, due_ms, properties),
        })
    }

    pub fn recall(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let read = |text| {
            let text = String::from_utf8(URL_SAFE.decode(text).ok()?).ok()?;
            let (description, handle) = text.rsplit_once(' ')?;
            Some((description.to_owned(), Handle(handle.parse().ok()?)))
        };
        let (description, handle) =
            read(frame.fields.text("recallHandle")?).ok_or(FieldError::Invalid("recallHandle"))?;
        let (head, caller) = (frame.head, self.caller());
        self.later(head, async move |session| {
            let found =
                stored::find_for(&session.front.broker, handle, &caller, Actions::PUB).await?;
            let record = stored::record(&found)?;
            let Some(Hold::Timer { due_ms }) = found.hold else { return Err(stored::not_found()) };
            if session.describe(&String::from_utf8_lossy(record.topic), due_ms, record.properties)
                != description
            {
                return Err(stored::not_found());
            }
            let id = unique_id(record.properties).into_owned();
            if !session.front.broker.recall(handle).await? {
                return Err(Refused::new(
                    response::SYSTEM_ERROR,
                    "the message has already been delivered or recalled",
                ));
            }
            session.reply(head, response::SUCCESS, |frame| frame.text("msgId", &id).finish(&[]));
            Ok(())
        })
    }

    fn describe(&self, topic: &str, due_ms: u64, properties: &[u8]) -> String {
        format!("v1 {topic} {} {due_ms} {}", self.front.settings.broker_name, unique_id(properties))
    }
}

pub(crate) fn unique_id(properties: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(properties::get(properties, properties::UNIQ_KEY).unwrap_or_default())
}
