//! The front end for RocketMQ 5's gRPC clients, for which Apache runs a proxy.
//!
//! A connection's task drives HTTP/2, and each call has a task of its own. Messages are stored as
//! remoting's records, and converted on their way in and out.

mod calls;
mod clients;
mod encryption;
mod gathering;
mod holds;
mod incoming;
mod login;
mod neighbours;
mod outgoing;
mod receipts;
mod receive;
mod renewals;
mod routes;
mod send;
mod session;
mod status;
mod telemetry;
mod transport;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use kerolox_messaging::Messaging;
use kerolox_runtime::net::{Server, ServerPort};
use kerolox_runtime::spawn;
use kerolox_tls::rustls::ServerConfig;
use slab::Slab;

pub use encryption::{for_http2, self_signed};
pub use neighbours::Neighbours;

/// One core's share of the front end.
pub struct FrontEnd {
    pub messaging: Rc<Messaging>,
    pub neighbours: Neighbours,
    /// For clients that start TLS, if the port has no certificate of its own.
    pub self_signed: Option<Arc<ServerConfig>>,
}

type Sessions = RefCell<Slab<Rc<session::Session>>>;

impl FrontEnd {
    /// Starts serving the connections dealt to this core.
    pub fn serve(self, port: ServerPort) -> Server {
        let (front, sessions) = (Rc::new(self), Rc::<Sessions>::default());
        spawn(session::keep_up(front.clone(), sessions.clone()));
        port.open(move |connection| session::serve(front.clone(), sessions.clone(), connection))
    }
}
