//! Recalling a timed message, by the handle that its send was answered with.
//!
//! The handle is `v1 TOPIC BROKER TIME ID` in base64, which a remoting client reads to find the broker. We
//! add the message's own handle after that.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use kerolox_broker::{Actions, Caller, Handle, Hold};

use crate::stored::{self, unique_id};
use crate::{Messaging, Refused};

/// All of one but the message's own handle, which is not known until it has been stored.
#[derive(PartialEq)]
pub struct RecallHandle(String);

impl RecallHandle {
    pub fn encode(&self, handle: Handle) -> String {
        URL_SAFE.encode(format!("{} {}", self.0, handle.0))
    }

    pub fn decode(text: &str) -> Option<(Self, Handle)> {
        let text = String::from_utf8(URL_SAFE.decode(text).ok()?).ok()?;
        let (description, handle) = text.rsplit_once(' ')?;
        Some((Self(description.to_owned()), Handle(handle.parse().ok()?)))
    }

    /// The topic, the broker's name and the message's id. Only the broker's name can have a space.
    pub fn names(&self) -> Option<(&str, &str, &str)> {
        let (topic, rest) = self.0.strip_prefix("v1 ")?.split_once(' ')?;
        let (rest, id) = rest.rsplit_once(' ')?;
        Some((topic, rest.rsplit_once(' ')?.0, id))
    }
}

impl Messaging {
    pub fn recall_handle(&self, topic: &str, due_ms: u64, properties: &[u8]) -> RecallHandle {
        let (broker, id) = (&self.settings.broker_name, unique_id(properties));
        RecallHandle(format!("v1 {topic} {broker} {due_ms} {id}"))
    }

    /// Returns the message's id.
    pub async fn recall(
        &self,
        (given, handle): (RecallHandle, Handle),
        caller: &Caller,
    ) -> Result<String, Refused> {
        let found = stored::find_for(&self.broker, handle, caller, Actions::PUB).await?;
        let record = stored::record(&found)?;
        let Some(Hold::Timer { due_ms }) = found.hold else { return Err(stored::not_found()) };
        let topic = String::from_utf8_lossy(record.topic);
        if self.recall_handle(&topic, due_ms, record.properties) != given {
            return Err(stored::not_found());
        }
        if !self.broker.recall(handle).await? {
            return Err(Refused::missing("the message has already been delivered or recalled"));
        }
        Ok(unique_id(record.properties).into_owned())
    }
}
