//! The groups of scenarios. Each has its own command, and its own block of results in the docs.

use crate::scenarios::{self, Scenario};
use crate::{clients, cluster, grpc, observed, scale, security};

pub struct Suite {
    pub scenarios: &'static [Scenario],
    /// The name in the markers around its results.
    pub block: &'static str,
    /// Whether Apache is measured too.
    pub compares: bool,
}

impl Suite {
    /// The directory whose `pom.xml` names the Apache that it needs.
    pub fn apache_pom(&self) -> &'static str {
        if self.block == GRPC.block { "bench/proxy" } else { "bench/apache" }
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
pub const ALL: [&Suite; 8] =
    [&COMPARISON, &GRPC, &SCALE, &SOAK, &CLUSTER, &CLIENTS, &SECURITY, &OBSERVED];
