//! Mailboxes, and the exchanges that route letters to them.
//!
//! A mailbox keeps each letter until one consumer has finished with it, where a topic keeps its messages for any
//! number of groups. It has a queue, its **lane**, for each priority. Names are by **realm**.

mod letter;
mod patterns;
mod routing;
mod topology;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kerolox_store::{LogId, QueueId};
use rkyv::{Archive, Deserialize, Serialize};

pub(crate) use letter::Outline;
pub use letter::{Buried, Death, LETTER, Letter, LetterFormat, PostFormat, Reason};
pub use routing::Outlet;
pub use topology::{Amendment, Post, Revision};

use crate::{Labels, Place};

pub const DEFAULT_REALM: &str = "/";

/// The topic whose rights a mailbox or an exchange has. No realm has a slash but at its start.
pub fn rights_name<'a>(realm: &str, name: &'a str) -> Cow<'a, str> {
    if realm == DEFAULT_REALM && !name.contains('/') {
        name.into()
    } else {
        format!("{realm}/{name}").into()
    }
}

/// Each with a value that equals another only if their bytes do.
pub type Headers = BTreeMap<String, Vec<u8>>;

#[derive(Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Mailbox {
    pub realm: Arc<str>,
    pub name: Arc<str>,
    pub settings: MailboxSettings,
    /// Its lowest lane. The others follow on the same log.
    pub place: Place,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct MailboxSettings {
    /// Otherwise it is gone when the store is next opened, as one with an owner is.
    pub is_durable: bool,
    /// The one connection that may use it.
    pub owner: Option<u64>,
    pub goes_with_last_consumer: bool,
    /// It is deleted when it has not been used for this long.
    pub idle_life_ms: Option<u64>,
    pub ttl_ms: Option<u64>,
    /// Of the letters that are ready, and of their bodies.
    pub most_letters: Option<u64>,
    pub most_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<Arc<str>>,
    /// In place of a dead letter's own.
    pub dead_letter_key: Option<Arc<str>>,
    pub top_priority: u8,
    /// Only its oldest consumer is given letters.
    pub has_one_active_consumer: bool,
    /// The topic that it is filled from, and the group that it reads that as.
    pub source: Option<(Arc<str>, Arc<str>)>,
    pub labels: Labels,
}

/// What a full mailbox does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Overflow {
    #[default]
    BuryOldest,
    Refuse,
    RefuseAndBury,
}

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Exchange {
    pub realm: Arc<str>,
    pub name: Arc<str>,
    pub matching: Matching,
    pub is_durable: bool,
    pub goes_with_last_binding: bool,
    /// Only other exchanges send to it.
    pub is_internal: bool,
    /// The exchange that is given what matches no binding.
    pub alternate: Option<Arc<str>>,
    /// A topic that is given everything.
    pub topic: Option<Arc<str>>,
}

/// What an exchange compares with its bindings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Matching {
    Key,
    Nothing,
    Pattern,
    Headers,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct Binding {
    pub source: Arc<str>,
    pub key: Arc<str>,
    pub target: Target,
    pub condition: Condition,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Target {
    Mailbox(Arc<str>),
    Exchange(Arc<str>),
}

/// What an exchange that matches headers looks for.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize,
)]
pub struct Condition {
    pub takes_any: bool,
    /// An empty value asks only that the header be there.
    pub wanted: Vec<(String, Vec<u8>)>,
}

/// Why a mailbox or an exchange cannot be used like that.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mishap {
    #[error("there is no exchange {0}")]
    NoExchange(Arc<str>),
    #[error("there is no queue {0}")]
    NoMailbox(Arc<str>),
    #[error("the topic {0} does not exist, or may not be written")]
    NoTopic(Arc<str>),
    #[error("the exchange {0} has bindings")]
    Bound(Arc<str>),
    #[error("the queue {0} is in exclusive use")]
    Taken(Arc<str>),
    #[error("the queue {0} has consumers")]
    InUse(Arc<str>),
    #[error("the queue {0} is not empty")]
    NotEmpty(Arc<str>),
    /// The request is made again until that has ended, one way or the other.
    #[error("the queue {0} is being deleted")]
    Going(Arc<str>),
}

impl Matching {
    pub const ALL: [Self; 4] = [Self::Key, Self::Nothing, Self::Pattern, Self::Headers];

    /// What clients and operators call it.
    pub fn name(self) -> &'static str {
        ["direct", "fanout", "topic", "headers"][self as usize]
    }
}

impl Mailbox {
    /// It is never that of another mailbox.
    pub fn id(&self) -> QueueId {
        self.place.queue
    }

    pub fn log(&self) -> LogId {
        self.place.log
    }

    pub fn lane(&self, priority: u8) -> Place {
        let queue = QueueId(self.id().0 + u64::from(priority.min(self.settings.top_priority)));
        Place { log: self.log(), queue }
    }

    pub(crate) fn lane_ids(&self) -> Range<u64> {
        self.id().0..self.lane(u8::MAX).queue.0 + 1
    }

    pub(crate) fn lanes_on(&self, log: LogId) -> impl Iterator<Item = QueueId> + use<> {
        let is_there = self.log() == log;
        self.lane_ids().map(QueueId).filter(move |_| is_there)
    }
}
