//! Joins a core's operator to the cluster and the name servers.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;

use kerolox_broker::Whereabouts;
use kerolox_cluster::Tenure;
use kerolox_messaging::Registrar;
use kerolox_wire::body::BrokerData;

pub struct Surroundings(pub Arc<Tenure>, pub Arc<Registrar>);

impl kerolox_admin::Surroundings for Surroundings {
    fn whereabouts(&self) -> &Whereabouts {
        &self.0.whereabouts
    }

    fn slaves(&self, connected: BTreeSet<u64>) -> Vec<(u64, u64, bool)> {
        self.0.slaves(connected)
    }

    fn nodes(&self) -> Pin<Box<dyn Future<Output = Option<Vec<BrokerData>>> + '_>> {
        Box::pin(self.1.nodes())
    }
}
