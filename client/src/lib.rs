//! A client for Kerolox and for Apache RocketMQ, on tokio.
//!
//! ```no_run
//! use kerolox_client::{Client, Message, Start};
//!
//! # async fn example() -> Result<(), kerolox_client::Error> {
//! let client = Client::new("127.0.0.1:9876");
//! let queues = client.writable_queues("orders").await?;
//! client.send(&queues[0], &[Message::new("order 1")]).await?;
//!
//! let mut reader = client.reader(queues[0].clone(), None, "*", Start::Beginning).await?;
//! for delivery in reader.next(false).await? {
//!     println!("{}", String::from_utf8_lossy(&delivery.body));
//! }
//! # Ok(())
//! # }
//! ```

mod client;
mod connection;
mod error;
mod message;
mod reader;
mod send;

pub use client::{Client, Queue};
pub use error::Error;
pub use message::{Delivery, Message};
pub use reader::{Reader, Start};
pub use send::Receipt;
