//! The front end for RocketMQ's remoting protocol: turns requests into calls on the broker.
//!
//! A connection's task handles its requests in order, but waits only for room, or for a topic or group
//! that a request creates. Everything else is answered later, so that one slow queue holds up nothing.

mod acknowledgements;
mod admin;
mod answering;
mod assignment;
mod clients;
mod enrolment;
mod group_settings;
mod groups;
mod json;
mod listings;
mod locks;
mod login;
mod notices;
mod offsets;
mod pop;
mod progress;
mod pull;
mod relay;
mod replies;
mod requests;
mod retry;
mod rights;
mod send;
mod session;
mod statistics;
mod stored;
mod timed;
mod transactions;
mod tunables;
mod users;

use std::rc::Rc;
use std::sync::Arc;

use kerolox_admin::Operator;
use kerolox_messaging::Messaging;
use kerolox_runtime::net::{Server, ServerPort};

pub use clients::Questions;
pub use login::admit_to_name_server;
pub use tunables::{parse_permission, warn_of_overrides};

/// One core's share of the front end.
pub struct FrontEnd {
    pub messaging: Rc<Messaging>,
    pub operator: Rc<Operator>,
    pub questions: Arc<Questions>,
}

impl FrontEnd {
    /// Starts serving the connections dealt to this core.
    pub fn serve(self, port: ServerPort) -> Server {
        let front = Rc::new(self);
        port.open(move |connection| session::serve(front.clone(), connection))
    }
}
