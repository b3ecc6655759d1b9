//! Messages that a client names by their handle.

use std::borrow::Cow;

use kerolox_admin::check_topic;
use kerolox_broker::{Actions, Broker, Caller, Handle, Placed, StoredMessage};
use kerolox_wire::properties;
use kerolox_wire::record::Record;

use crate::{FORMAT, Refused};

/// Handles can be guessed, so it is the message's own topic that the caller needs a right on.
pub async fn find_for(
    broker: &Broker,
    handle: Handle,
    caller: &Caller,
    actions: Actions,
) -> Result<StoredMessage, Refused> {
    let found =
        broker.find(handle).await?.filter(|found| found.format == FORMAT).ok_or_else(not_found)?;
    check_topic(caller, actions, &String::from_utf8_lossy(record(&found)?.topic))?;
    Ok(found)
}

pub fn record(found: &StoredMessage) -> Result<Record<'_>, Refused> {
    Record::parse(found.record.bytes()).ok_or_else(not_found)
}

/// What its send was answered with.
pub fn placed(record: &Record) -> Placed {
    Placed { first_offset: record.queue_offset, first_handle: Handle(record.handle), messages: 1 }
}

pub fn unique_id(properties: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(properties::get(properties, properties::UNIQ_KEY).unwrap_or_default())
}

pub fn not_found() -> Refused {
    Refused::missing("no such message")
}
