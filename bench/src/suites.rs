//! The groups of scenarios. Each has its own command, and its own block of results in the docs.

use crate::brokers::Product;
use crate::scenarios::{self, Scenario};
use crate::toolkit::ROCKETMQ_VERSION;
use crate::{amqp, clients, cluster, grpc, kafka, observed, scale, security};

pub struct Suite {
    pub scenarios: &'static [Scenario],
    /// The name in the markers around its results.
    pub block: &'static str,
    /// Whether a peer is measured too.
    pub compares: bool,
}

impl Suite {
    pub fn peer(&self) -> Peer {
        let rocketmq = |pom| Peer::Apache { name: "RocketMQ", version: ROCKETMQ_VERSION, pom };
        match self.block {
            block if block == KAFKA.block => {
                Peer::Apache { name: "Kafka", version: "4.4.0", pom: "tests/kafka/java" }
            }
            block if block == AMQP.block => Peer::RabbitMQ,
            block if block == GRPC.block => rocketmq("bench/proxy"),
            _ => rocketmq("bench/apache"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Peer {
    Apache {
        name: &'static str,
        version: &'static str,
        /// The directory whose `pom.xml` names it.
        pom: &'static str,
    },
    RabbitMQ,
}

impl Peer {
    pub fn product(self) -> Product {
        match self {
            Self::Apache { .. } => Product::Apache,
            Self::RabbitMQ => Product::RabbitMQ,
        }
    }
}

pub const COMPARISON: Suite =
    Suite { scenarios: scenarios::COMPARISON, block: "results", compares: true };
pub const SCALE: Suite =
    Suite { scenarios: scale::SCENARIOS, block: "scale results", compares: false };
pub const SOAK: Suite = Suite { scenarios: &[scale::SOAK], block: "soak results", compares: false };

pub const CLUSTER: Suite =
    Suite { scenarios: cluster::SCENARIOS, block: "cluster results", compares: true };

pub const CLIENTS: Suite =
    Suite { scenarios: clients::SCENARIOS, block: "client results", compares: false };

pub const SECURITY: Suite =
    Suite { scenarios: security::SCENARIOS, block: "security results", compares: true };
pub const OBSERVED: Suite =
    Suite { scenarios: &[observed::SCENARIO], block: "observed results", compares: false };

pub const GRPC: Suite = Suite { scenarios: grpc::SCENARIOS, block: "gRPC results", compares: true };
pub const KAFKA: Suite =
    Suite { scenarios: kafka::SCENARIOS, block: "Kafka results", compares: true };
pub const AMQP: Suite = Suite { scenarios: amqp::SCENARIOS, block: "AMQP results", compares: true };
pub const ALL: [&Suite; 10] =
    [&COMPARISON, &GRPC, &KAFKA, &AMQP, &SCALE, &SOAK, &CLUSTER, &CLIENTS, &SECURITY, &OBSERVED];
