//! Clients poll for routes, so for a while after a failover they take a slave for the master. The slave
//! relays their connections.

use std::net::SocketAddr;

use kerolox_broker::{Master, Role};
use kerolox_runtime::Now;
use kerolox_runtime::net::{Connection, Inbox};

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

    /// Relays a new connection to one of the master's ports until it ends, or returns false because it is for here.
    pub async fn relay_whole(
        &self,
        connection: &Connection,
        port: fn(Master) -> Option<u16>,
    ) -> bool {
        let master =
            if self.broker.is_writable() { None } else { self.settled_relay_target().await };
        let Some((master, port)) = master.zip(master.and_then(port)) else { return false };
        let (address, mut inbox) = (SocketAddr::new(master.address.ip(), port), Inbox::default());
        let is_wanted = || self.relay_target() == Some(master);
        if let Err(error) = Box::pin(connection.relay(address, (&[], &mut inbox), is_wanted)).await
        {
            tracing::debug!(peer = %connection.peer, %error, "cannot relay a connection");
        }
        true
    }

    /// Like [`Messaging::relay_whole`], for a protocol that no slave serves. One that cannot relay drops the
    /// connection, and its client tries another address.
    pub async fn leave_to_master(
        &self,
        connection: &Connection,
        port: fn(Master) -> Option<u16>,
    ) -> bool {
        self.relay_whole(connection, port).await || self.broker.role() == Role::Slave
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
