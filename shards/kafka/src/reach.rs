//! The topics and partitions that a request names, if its caller may use them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use kerolox_broker::{Actions, Kind, Place, Topic};

use crate::fault::{Code, Fault, require};
use crate::sasl::Login;
use crate::session::Session;

const MAX_TOPIC_BYTES: usize = 249;

impl Session {
    pub fn may(&self, actions: Actions, kind: Kind, name: &str) -> bool {
        matches!(&*self.login.borrow(), Login::Done(caller) if caller.may(actions, kind, name))
    }

    /// Any one of the actions will do.
    pub fn check(&self, actions: Actions, kind: Kind, name: &str) -> Result<(), Fault> {
        let Login::Done(caller) = &*self.login.borrow() else {
            return Err(Fault::new(Code::IllegalSaslState, "log in first"));
        };
        caller.check(actions, kind, name).map_err(|denied| {
            self.messaging.note_denial(self.connection.peer, &denied.0);
            match kind {
                Kind::Topic => Fault::new(Code::TopicAuthorizationFailed, denied),
                Kind::Group => Fault::new(Code::GroupAuthorizationFailed, denied),
                _ => Fault::new(Code::ClusterAuthorizationFailed, denied),
            }
        })
    }

    /// Whether Kafka's clients can spell it, and it is not one of the broker's own.
    pub fn is_topic_name(&self, name: &str) -> bool {
        let (settings, is_allowed) =
            (&self.messaging.settings, |it: u8| it.is_ascii_alphanumeric() || b"._-".contains(&it));
        (1..=MAX_TOPIC_BYTES).contains(&name.len())
            && name.bytes().all(is_allowed)
            && ![".", ".."].contains(&name)
            && !kerolox_wire::names::is_system(name, &settings.cluster, &settings.broker_name)
    }

    pub fn check_topic_name(&self, name: &str, actions: Actions) -> Result<(), Fault> {
        let reason = "a topic's name is 1 to 249 letters, digits, ., _ or -, and not one that the broker keeps for itself";
        require(self.is_topic_name(name), Code::InvalidTopicException, reason)?;
        self.check(actions, Kind::Topic, name)
    }

    /// One on which the caller has one of these rights.
    pub fn topic(&self, name: &str, actions: Actions) -> Result<Arc<Topic>, Fault> {
        self.check_topic_name(name, actions)?;
        let topic = self.messaging.broker.catalog().topic(name).cloned();
        topic.ok_or_else(|| Fault::new(Code::UnknownTopicOrPartition, "there is no such topic"))
    }

    pub fn readable_topic(&self, name: &str) -> Result<Arc<Topic>, Fault> {
        self.topic(name, Actions::SUB)?;
        let readable = self.messaging.readable_topic(name);
        readable.map_err(|_| Fault::new(Code::TopicAuthorizationFailed, "it is closed to reads"))
    }
}

/// Some work is far more than asking for it, and so is done once for each partition of a request.
#[derive(Default)]
pub(crate) struct Once(RefCell<HashSet<u64>>);

impl Once {
    pub fn check(&self, place: Place) -> Result<Place, Fault> {
        let is_new = self.0.borrow_mut().insert(place.queue.0);
        require(is_new, Code::InvalidRequest, "a partition is named twice").map(|()| place)
    }
}

pub(crate) fn place_in(topic: &Result<Arc<Topic>, Fault>, partition: i32) -> Result<Place, Fault> {
    let topic = topic.as_ref().map_err(Fault::clone)?;
    let index = u32::try_from(partition).ok().filter(|&index| index < topic.settings.queues());
    let index = index
        .ok_or_else(|| Fault::new(Code::UnknownTopicOrPartition, "there is no such partition"))?;
    Ok(topic.places[index as usize])
}
