//! TCP servers: connections are accepted on the first core, dealt to all cores in turn, and then
//! stay where they are.

mod accept;
mod budget;
mod connection;
mod greeting;
mod inbox;
mod link;
mod outbox;
mod parting;
mod patience;
mod relay;
mod seat;
mod server;
mod session;
mod splicing;
mod unsent;

pub use connection::Connection;
pub use inbox::Inbox;
pub use link::Link;
pub use outbox::Part;
pub use server::{Server, ServerPort, listen, server};
