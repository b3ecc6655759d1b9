//! What the gRPC front end keeps from one tenure to the next.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use kerolox_client::Client;
use kerolox_grpc::{FrontEnd, Neighbours};
use kerolox_messaging::Messaging;
use kerolox_tls::rustls::ServerConfig;
use tokio::runtime::Handle;

use crate::config::Config;

#[derive(Clone)]
pub struct Grpc {
    neighbours: Neighbours,
    self_signed: Option<Arc<ServerConfig>>,
}

impl Grpc {
    pub fn new(config: &Config, runtime: &Handle) -> Result<Self> {
        let tls = config.network.tls.as_ref();
        // It is given each broker's address, and needs no name server.
        let mut client = Client::new("");
        if let Some(user) = &config.own_user {
            client = client.credentials(&user.name, &user.secret);
        }
        if let Some(tls) = tls.filter(|tls| tls.is_required || tls.settings.registers_with_tls) {
            client = client.tls(tls.client.clone());
        }
        let self_signed = tls.is_none().then(kerolox_grpc::self_signed).transpose();
        Ok(Self {
            neighbours: Neighbours { client, runtime: runtime.clone() },
            self_signed: self_signed
                .map_err(|error| anyhow!("cannot make a certificate: {error}"))?,
        })
    }

    pub fn front_end(&self, messaging: Rc<Messaging>) -> FrontEnd {
        let Self { neighbours, self_signed } = self.clone();
        FrontEnd { messaging, neighbours, self_signed }
    }
}
