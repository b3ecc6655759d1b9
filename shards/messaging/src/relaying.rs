//! Clients poll for routes, so for a while after a failover they take a slave for the master. The slave
//! relays their connections.

use kerolox_broker::Master;
use kerolox_runtime::Now;

use crate::Messaging;

impl Messaging {
    /// Not if rules depend on addresses, since the master would take this node's for the client's.
    pub fn may_relay(&self) -> bool {
        !(self.settings.access.checks_rules && self.broker.catalog().users.depend_on_addresses())
    }

    /// The other broker that this one's clients are to be relayed to.
    pub fn relay_target(&self) -> Option<Master> {
        self.whereabouts.master().filter(|_| self.may_relay())
    }

    /// Like [`Messaging::relay_target`], but just after a change of roles it waits for there to be a master.
    pub async fn settled_relay_target(&self) -> Option<Master> {
        let Self { broker, whereabouts, .. } = self;
        let is_settled = || {
            broker.is_writable()
                || broker.is_stopping()
                || whereabouts.master().is_some()
                || !whereabouts.is_settling(Now::read())
        };
        broker.until(is_settled).await;
        self.relay_target().filter(|_| !broker.is_stopping())
    }
}
