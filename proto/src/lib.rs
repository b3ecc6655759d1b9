//! The parts of `apache.rocketmq.v2` that Kerolox uses, by their field numbers. An enumeration is an `i32`, with
//! a module of its values.

pub mod code;
mod common;
mod consuming;
pub mod framing;
mod message;
mod producing;
mod route;
mod telemetry;

pub use common::*;
pub use consuming::*;
pub use message::*;
pub use producing::*;
pub use route::*;
pub use telemetry::*;

/// Goes before a method's name, to make its path.
pub const SERVICE_PATH: &str = "/apache.rocketmq.v2.MessagingService/";
