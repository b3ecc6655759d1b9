//! The front end for RocketMQ's remoting protocol: turns requests into calls on the broker, and
//! keeps the name servers told of its topics.
//!
//! A connection's task handles its requests in order, but waits only for room, or for a topic or group
//! that a request creates. Everything else is answered later, so that one slow queue holds up nothing.

mod acknowledgements;
mod admin;
mod allowance;
mod assignment;
mod attributes;
mod clients;
mod deduplication;
pub mod durations;
mod enrolment;
mod filter;
mod format;
mod groups;
mod intake;
mod json;
mod listings;
mod locks;
mod login;
mod offsets;
mod pop;
mod progress;
mod pull;
mod refused;
mod registrar;
mod relay;
mod replies;
mod retry;
mod rights;
mod selectors;
mod send;
mod session;
mod statistics;
mod stored;
mod timed;
mod transactions;
mod tunables;
mod users;

use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;

use kerolox_admin::Operator;
use kerolox_broker::{Access, Broker, Error, RetentionPolicy, TopicSettings, Whereabouts};
use kerolox_runtime::net::{Server, ServerPort};
use kerolox_runtime::spawn;

use kerolox_wire::names::{TRACE_TOPIC, reply_topic};

pub use clients::Questions;
pub use format::RocketMqFormat;
pub use login::admit_to_name_server;
pub use registrar::{Advertised, Identity, NameServer, Registrar};
pub use tunables::parse_permission;

/// The furthest ahead that a message can be timed: a leap year.
pub const MAX_DELAY_MS: u64 = 366 * 24 * 3_600_000;
/// The largest body that leaves room for a record's other fields, and a reply's header, in a frame.
pub const MAX_MESSAGE_BYTES: usize = 15 << 20;

#[derive(Clone, Default)]
pub struct Settings {
    pub access: Access,
    /// The bits that every topic's `perm` is masked with.
    pub permission: u32,
    pub retention: RetentionPolicy,
    /// What tools are told of the settings that they cannot change, one `key=value` a line.
    pub shown: String,
    pub cluster: String,
    pub broker_name: String,
    /// For message ids. Without it, they have the address that the producer connected to.
    pub store_ip: Option<Ipv4Addr>,
    pub port: u16,
    pub max_message_bytes: usize,
    /// The most queues that a topic created by a send gets.
    pub default_topic_queues: u32,
    pub auto_create_topics: bool,
    pub auto_create_groups: bool,
    /// For `DELAY` 1 and up. There is at least one.
    pub delay_levels_ms: Vec<u64>,
    /// How long a producer has to end a transaction before it is asked.
    pub transaction_timeout_ms: u64,
}

impl Settings {
    /// Clients expect these, and tools find a cluster's brokers through the first one's route.
    fn system_topics(&self) -> [String; 3] {
        [self.cluster.clone(), self.broker_name.clone(), reply_topic(&self.cluster)]
    }
}

/// One core's share of the front end.
#[derive(Clone)]
pub struct FrontEnd {
    pub broker: Rc<Broker>,
    pub settings: Settings,
    pub registrar: Arc<Registrar>,
    pub whereabouts: Arc<Whereabouts>,
    pub operator: Rc<Operator>,
    pub questions: Arc<Questions>,
}

impl FrontEnd {
    /// Registers the broker, and from then on each change to its topics. One core does this.
    pub async fn advertise(&self, identity: Identity) -> Result<(), Error> {
        for name in self.settings.system_topics().iter().map(String::as_str).chain([TRACE_TOPIC]) {
            self.broker.provide_topic(name, TopicSettings::with_queues(1)).await?;
        }
        let registrar = self.registrar.clone();
        tunables::warn_of_overrides(&self.settings, &self.broker.catalog().overrides);
        let is_master = identity.is_master();
        registrar.start(&self.settings, identity, &self.broker.catalog());
        if is_master {
            let (broker, settings) = (Rc::downgrade(&self.broker), self.settings.clone());
            self.broker.watch_catalog(move |change| {
                broker
                    .upgrade()
                    .inspect(|it| registrar.handle_change(change, &settings, &it.catalog()));
            });
        }
        self.registrar.flush().await;
        Ok(())
    }

    /// Starts serving the connections dealt to this core.
    pub fn serve(self, port: ServerPort) -> Server {
        let front = Rc::new(self);
        let checker = Rc::downgrade(&front);
        front.broker.watch_undecided(move |handle| {
            checker
                .upgrade()
                .into_iter()
                .for_each(|front| spawn(transactions::check(front, handle)));
        });
        port.open(move |connection| session::serve(front.clone(), connection))
    }
}
