//! What the configuration says of messages, topics and groups.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use kerolox_broker::{Access, Overrides, RetentionPolicy, Setting};
use kerolox_wire::names::reply_topic;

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
    pub grpc_port: Option<u16>,
    pub kafka_port: Option<u16>,
    pub amqp_port: Option<u16>,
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
    pub fn system_topics(&self) -> [String; 3] {
        [self.cluster.clone(), self.broker_name.clone(), reply_topic(&self.cluster)]
    }

    /// The address in the ids of messages that came to this one of ours.
    pub fn store_host(&self, local: IpAddr) -> SocketAddrV4 {
        let local =
            if let IpAddr::V4(ip) = local.to_canonical() { ip } else { Ipv4Addr::LOCALHOST };
        SocketAddrV4::new(self.store_ip.unwrap_or(local), self.port)
    }

    #[inline]
    pub fn configured(&self, setting: Setting) -> u64 {
        match setting {
            Setting::Permission => self.permission.into(),
            Setting::AgeMs => self.retention.age_ms,
            Setting::DeadLetterAgeMs => self.retention.dead_letter_age_ms,
            Setting::CreatesTopics => self.auto_create_topics.into(),
            Setting::CreatesGroups => self.auto_create_groups.into(),
        }
    }

    #[inline]
    pub fn in_force(&self, setting: Setting, overrides: &Overrides) -> u64 {
        let configured = self.configured(setting);
        match setting {
            Setting::DeadLetterAgeMs => self.retention.in_force(overrides).dead_letter_age_ms,
            _ => overrides.get(setting, configured).unwrap_or(configured),
        }
    }
}
