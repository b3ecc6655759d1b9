//! Timed messages: the handle that a send is answered with, and recalling by it.

use std::rc::Rc;

use kerolox_broker::{Error, Placed, Sender};
use kerolox_messaging::{RecallHandle, Refused};
use kerolox_wire::code::response;
use kerolox_wire::{FieldError, Frame};

use crate::session::Session;

struct TimedSender {
    session: Rc<Session>,
    handle: RecallHandle,
}

impl Sender for TimedSender {
    fn appended(&self, ticket: u64, result: Result<Placed, &Error>) {
        self.session.answer_send(ticket, result, |frame, placed| {
            frame.text("recallHandle", &self.handle.encode(placed.first_handle)).finish(&[]);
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
        let handle = self.messaging.recall_handle(topic, due_ms, properties);
        Rc::new(TimedSender { session: self.clone(), handle })
    }

    pub fn recall(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let handle = RecallHandle::decode(frame.fields.text("recallHandle")?);
        let handle = handle.ok_or(FieldError::Invalid("recallHandle"))?;
        let (head, caller) = (frame.head, self.caller());
        self.later(head, async move |session| {
            let id = session.messaging.recall(handle, &caller).await?;
            session.reply(head, response::SUCCESS, |frame| frame.text("msgId", &id).finish(&[]));
            Ok(())
        })
    }
}
