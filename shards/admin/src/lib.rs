//! What operators ask of a broker, from the command line, the console and the metrics alike.
//!
//! Each core has an [`Operator`]. Long listings go a slice at a time, so that the cores keep serving.

mod amqp;
mod bindings;
mod dead_letters;
mod desk;
mod failure;
mod groups;
mod history;
mod lag;
mod listing;
mod messages;
mod metrics;
mod pending;
mod status;
mod story;
mod topics;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddrV4;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use kerolox_broker::{
    Actions, Broker, Caller, Denied, FormatId, Group, Kind, RetentionPolicy, Topic, Whereabouts,
};
use kerolox_wire::body::BrokerData;
use kerolox_wire::names::RETRY_PREFIX;
use kerolox_wire::operation::{Answer, MAX_ROWS, Operation};

pub use desk::{Desk, Visitor};
pub use failure::Failure;
pub use history::History;
pub use story::MAX_COPIES;

/// What may read a topic's messages.
pub const READ: Actions = Actions::SUB.or(Actions::GET);

#[derive(Clone)]
pub struct Settings {
    pub cluster: String,
    pub broker_name: String,
    /// For the ids of the messages that are made here, and their format.
    pub store_host: SocketAddrV4,
    pub format: FormatId,
    pub max_message_bytes: usize,
    pub retention: RetentionPolicy,
    pub started_ms: u64,
}

/// What the broker itself does not know.
pub trait Surroundings {
    fn whereabouts(&self) -> &Whereabouts;
    /// Those that are `connected` or in sync: each one's id, its broker id, and whether it is in sync.
    fn slaves(&self, connected: BTreeSet<u64>) -> Vec<(u64, u64, bool)>;
    /// From the first name server that answers.
    fn nodes(&self) -> LocalBoxFuture<'_, Option<Vec<BrokerData>>>;
}

pub struct Operator {
    pub broker: Rc<Broker>,
    pub settings: Settings,
    pub desk: Desk,
    surroundings: Box<dyn Surroundings>,
    /// When messages were stored, by queue and offset. A group that stands still is asked about again and again.
    times_ms: RefCell<HashMap<(u64, u64), u64>>,
}

impl Operator {
    pub fn new(
        broker: Rc<Broker>,
        settings: Settings,
        desk: Desk,
        surroundings: impl Surroundings + 'static,
    ) -> Rc<Self> {
        let (surroundings, times_ms) = (Box::new(surroundings), RefCell::default());
        Rc::new(Self { broker, settings, desk, surroundings, times_ms })
    }

    pub async fn perform(&self, caller: &Caller, operation: Operation) -> Result<Answer, Failure> {
        self.authorize(caller, &operation)?;
        let most = |limit: usize| limit.min(MAX_ROWS);
        Ok(match operation {
            Operation::Status => Answer::Status(self.status().await?),
            Operation::History { after_ms } => Answer::History(self.desk.history().after(after_ms)),
            Operation::Nodes => Answer::Nodes(self.nodes().await?),
            Operation::Metrics => Answer::Metrics(self.metrics(caller).await?),
            Operation::Topics(listing) => Answer::Topics(self.topic_page(caller, listing).await?),
            Operation::Topic { topic } => Answer::Topic(self.describe_topic(caller, &topic).await?),
            Operation::Groups(listing) => Answer::Groups(self.group_page(caller, listing).await?),
            Operation::Group { group } => Answer::Group(self.describe_group(&group).await?),
            Operation::Newest { topic, limit } => {
                Answer::Newest(self.newest(&topic, most(limit)).await?)
            }
            Operation::Find { text, topic } => {
                Answer::Stories(self.stories(caller, text.trim(), topic.as_deref()).await?)
            }
            Operation::Send { topic, body, tag, key } => {
                Answer::Message(self.send(&topic, &body, tag, key).await?)
            }
            Operation::Reset { group, topic, to, rehearsal } => {
                Answer::Moved(self.reset(&group, &topic, to, rehearsal).await?)
            }
            Operation::DeadLetters { group, limit } => {
                Answer::Messages(self.dead_letters(&group, most(limit)).await?)
            }
            Operation::Redrive { group, limit } => {
                Answer::Redriven(self.redrive(&group, most(limit)).await?)
            }
            Operation::Pending { kind, topic, limit } => {
                Answer::Messages(self.pending(caller, kind, topic.as_deref(), most(limit)).await?)
            }
            Operation::Cancel { offset_id } => {
                Answer::Message(self.cancel(caller, &offset_id).await?)
            }
            Operation::Resolve { offset_id, commit } => {
                Answer::Message(self.resolve(caller, &offset_id, commit).await?)
            }
            Operation::Queues(listing) => Answer::Queues(self.queue_page(caller, listing).await?),
            Operation::Queue(id) => Answer::Queue(self.describe_queue(caller, &id).await?),
            Operation::PurgeQueue(id) => Answer::Dropped(self.purge_queue(caller, &id).await?),
            Operation::DeleteQueue(id) => Answer::Dropped(self.delete_queue(caller, &id).await?),
            Operation::Exchanges(listing) => {
                Answer::Exchanges(self.exchange_page(caller, listing).await)
            }
            Operation::Exchange(id) => Answer::Exchange(self.describe_exchange(caller, &id).await?),
        })
    }

    fn authorize(&self, caller: &Caller, operation: &Operation) -> Result<(), Denied> {
        use Operation::*;
        match operation {
            Status | History { .. } | Nodes | Metrics => {
                caller.check(Actions::GET, Kind::Cluster, &self.settings.cluster)
            }
            Topic { topic } | Newest { topic, .. } => check_topic(caller, READ, topic),
            Group { group } | DeadLetters { group, .. } => caller.check(READ, Kind::Group, group),
            Send { topic, .. } => check_topic(caller, Actions::PUB, topic),
            Redrive { group, .. } => caller.check(Actions::UPDATE, Kind::Group, group),
            Reset { group, topic, .. } => {
                caller.check(Actions::UPDATE, Kind::Group, group)?;
                check_topic(caller, READ | Actions::UPDATE, topic)
            }
            Queue(id) | Exchange(id) => amqp::check(caller, READ, id),
            // What an AMQP client needs for the same.
            PurgeQueue(id) => amqp::check(caller, Actions::SUB, id),
            DeleteQueue(id) => amqp::check(caller, Actions::SUB | Actions::DELETE, id),
            // These go by each topic, group, queue, exchange or message that they come upon.
            Topics(_)
            | Queues(_)
            | Exchanges(_)
            | Groups(_)
            | Find { .. }
            | Pending { .. }
            | Cancel { .. }
            | Resolve { .. } => Ok(()),
        }
    }

    pub fn retention(&self) -> RetentionPolicy {
        self.settings.retention.in_force(&self.broker.catalog().overrides)
    }

    fn topic(&self, name: &str) -> Result<Arc<Topic>, Failure> {
        let missing = || Failure::NotFound(format!("the topic {name} does not exist"));
        self.broker.catalog().topic(name).cloned().ok_or_else(missing)
    }

    fn group(&self, name: &str) -> Result<Group, Failure> {
        let missing = || Failure::NotFound(format!("the group {name} does not exist"));
        self.broker.catalog().group(name).ok_or_else(missing)
    }
}

/// A retry topic is its group's, so the rights on the group count.
#[inline]
pub fn check_topic(caller: &Caller, actions: Actions, topic: &str) -> Result<(), Denied> {
    match topic.strip_prefix(RETRY_PREFIX) {
        Some(group) if actions == Actions::PUB => caller.check(Actions::SUB, Kind::Group, group),
        Some(group) => caller.check(actions, Kind::Group, group),
        None => caller.check(actions, Kind::Topic, topic),
    }
}
