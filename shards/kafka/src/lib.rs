//! The front end for Kafka's protocol. To its clients a broker is a cluster of one node, whichever replica that is.
//!
//! Replies go in the order of their requests. Produces are under way together, so that they share a flush, and
//! any other request has its connection to itself.

mod allotments;
mod attendance;
mod batch;
mod configs;
mod counted;
mod fault;
mod fetch;
mod format;
mod groups;
mod listings;
mod mapping;
mod metadata;
mod offsets;
mod positions;
mod produce;
mod reach;
mod repacking;
mod requests;
mod sasl;
mod session;
mod shares;
mod topic_settings;
mod topics;
mod transactions;

use std::rc::Rc;

use kerolox_messaging::Messaging;
use kerolox_runtime::net::{Server, ServerPort};

pub use format::KafkaFormat;

#[derive(Clone)]
pub struct Settings {
    /// What clients are told to connect to. Without it, that is the address that each has used.
    pub host: Option<String>,
    pub is_replicated: bool,
    /// How many replicas have a message before it is acknowledged, at least.
    pub least_copies: u64,
    /// Whether it is on disk by then.
    pub is_durable: bool,
}

/// One core's share of the front end.
pub struct FrontEnd {
    pub messaging: Rc<Messaging>,
    pub settings: Settings,
}

impl FrontEnd {
    /// Starts serving the connections dealt to this core.
    pub fn serve(self, port: ServerPort) -> Server {
        let front = Rc::new(self);
        port.open(move |connection| session::serve(front.clone(), connection))
    }
}
