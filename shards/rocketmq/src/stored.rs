//! Messages that a client names by their id.

use std::rc::Rc;

use kerolox_broker::{Broker, Handle, StoredMessage};
use kerolox_wire::Frame;
use kerolox_wire::code::response;
use kerolox_wire::record::Record;

use crate::format::FORMAT;
use crate::refused::Refused;
use crate::session::Session;

pub(crate) async fn find(broker: &Broker, handle: Handle) -> Result<StoredMessage, Refused> {
    broker.find(handle).await?.filter(|found| found.format == FORMAT).ok_or_else(not_found)
}

pub(crate) fn record(found: &StoredMessage) -> Result<Record<'_>, Refused> {
    Record::parse(found.record.bytes()).ok_or_else(not_found)
}

/// Apache's code for it.
pub(crate) fn not_found() -> Refused {
    Refused::new(response::SYSTEM_ERROR, "no such message")
}

impl Session {
    pub fn view_message(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, handle) = (frame.head, Handle(frame.fields.value("offset")?));
        self.later(head, async move |session| {
            session.succeed_with(head, find(&session.front.broker, handle).await?.record.bytes())
        })
    }
}
