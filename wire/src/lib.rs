//! The RocketMQ remoting protocol, without I/O. The server, the client and the load generator all
//! speak it through this crate.
//!
//! A [`Decoder`] finds [`Frame`]s in received bytes and a [`FrameWriter`] appends them to a buffer.
//! No input can make either panic.

pub mod batch;
pub mod body;
pub mod code;
pub mod compression;
mod cursor;
mod error;
mod frame;
mod header;
pub mod names;
mod nesting;
pub mod operation;
pub mod properties;
pub mod pull;
pub mod record;
mod refusal;
pub mod send;
pub mod signature;

pub use cursor::Cursor;
pub use error::{FieldError, FrameError};
pub use frame::{Decoder, Frame, MAX_FRAME_BYTES, frame_length};
pub use header::{
    Encoding, Fields, FrameWriter, Head, MAX_FIELDS, MAX_HEADER_BYTES, VERSION, known_language,
};
pub use nesting::MAX_JSON_DEPTH;
pub use refusal::Refusal;
