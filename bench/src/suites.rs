//! The groups of scenarios. Each can be run by itself, and has its own place in the docs.

use crate::brokers::Product;
use crate::scenarios::{self, Scenario};
use crate::toolkit::ROCKETMQ_VERSION;
use crate::{amqp, clients, cluster, grpc, kafka, observed, outside, scale, security, shapes};

pub struct Suite {
    pub name: &'static str,
    pub scenarios: &'static [Scenario],
    pub peer: Option<Peer>,
    /// Its heading in the table of shapes. A suite with none has a table to itself.
    pub heading: Option<&'static str>,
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

const ROCKETMQ: Peer = rocketmq("bench/apache");
const KAFKA: Peer = Peer::Apache { name: "Kafka", version: "4.4.0", pom: "tests/kafka/java" };

const fn rocketmq(pom: &'static str) -> Peer {
    Peer::Apache { name: "RocketMQ", version: ROCKETMQ_VERSION, pom }
}

const fn section(
    (name, heading): (&'static str, &'static str),
    scenarios: &'static [Scenario],
    peer: Peer,
) -> Suite {
    Suite { name, scenarios, peer: Some(peer), heading: Some(heading) }
}

const fn apart(name: &'static str, scenarios: &'static [Scenario], peer: Option<Peer>) -> Suite {
    Suite { name, scenarios, peer, heading: None }
}

/// The one that has a chart.
pub const DEFAULTS: &str = "defaults";
pub const CLIENTS: &str = "clients";

pub const ALL: &[Suite] = &[
    section((DEFAULTS, "On their defaults"), scenarios::COMPARISON, ROCKETMQ),
    section(("durable", "Both durable"), shapes::SCENARIOS, ROCKETMQ),
    section(("outside", "Under Apache's own load tool"), outside::SCENARIOS, ROCKETMQ),
    section(("security", "Access control and TLS"), security::SCENARIOS, ROCKETMQ),
    section(("grpc", "gRPC"), grpc::SCENARIOS, rocketmq("bench/proxy")),
    section(("kafka", "Kafka's protocol, per CPU second"), kafka::SCENARIOS, KAFKA),
    section(("amqp", "AMQP, per CPU second"), amqp::SCENARIOS, Peer::RabbitMQ),
    apart("scale", scale::SCENARIOS, None),
    apart("soak", &[scale::SOAK], None),
    apart("cluster", cluster::SCENARIOS, Some(ROCKETMQ)),
    apart(CLIENTS, clients::SCENARIOS, None),
    apart("observed", &[observed::SCENARIO], None),
];
