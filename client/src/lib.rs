//! A client for Kerolox and for Apache RocketMQ, on tokio.
//!
//! ```no_run
//! use kerolox_client::{Client, Delivery, Filter, Message};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("127.0.0.1:9876");
//! let producer = client.producer().build();
//! producer.send(Message::new("orders", "2 lamps").tag("paid")).await?;
//!
//! let consumer = client
//!     .consumer("billing")
//!     .subscribe("orders", Filter::tags("paid"))
//!     .handle(async |order: Delivery| {
//!         println!("{}", str::from_utf8(order.body())?);
//!         Ok(())
//!     })
//!     .await?;
//! consumer.stop().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Send, with retries, batching and compression | [`Producer`], [`Message`] |
//! | Send only if a database transaction commits | [`ProducerBuilder::transactions`] |
//! | Have a function called for each message | [`ConsumerBuilder::handle`] |
//! | Take messages as a stream, seek and commit | [`ConsumerBuilder::stream`] |
//! | Sign requests, or use TLS | [`Client::credentials`], [`Client::tls`] |
//! | Do each message's work once | [`once`] |
//!
//! Delivery is at least once. Whatever is tried again in the background is logged through `tracing`.

mod access;
mod admin;
mod client;
mod compression;
mod connection;
mod consumer;
mod delivery;
mod error;
mod filter;
mod idempotence;
mod ids;
mod input;
mod java;
mod message;
mod name_servers;
mod pool;
mod producer;
mod reader;
mod route;
mod source;

use std::time::SystemTime;

pub use admin::Admin;
pub use client::Client;
pub use compression::Compression;
pub use consumer::{Allocation, Consumer, ConsumerBuilder, Deliveries, HandlerError};
pub use delivery::Delivery;
pub use error::{Error, SendError};
pub use filter::Filter;
pub use idempotence::{Ledger, once};
pub use java::OrderKey;
pub use kerolox_tls::{ClientTls as Tls, Error as TlsError};
pub use kerolox_wire::Refusal;
pub use message::Message;
pub use producer::{
    Pending, Producer, ProducerBuilder, QueueChoice, Receipt, Transaction, Verdict,
};
pub use reader::Reader;
pub use route::Queue;
pub use source::Position;

fn epoch_ms(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
