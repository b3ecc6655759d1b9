//! A peer's mistakes, as values.

use crate::{MAX_FIELDS, MAX_FRAME_BYTES, MAX_HEADER_BYTES, MAX_JSON_DEPTH};

/// The byte stream makes no sense, so the connection cannot go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {0} bytes is outside the limits of 8 to {MAX_FRAME_BYTES}")]
    Length(u64),
    #[error("a header of {0} bytes is longer than its frame or than {MAX_HEADER_BYTES}")]
    HeaderLength(usize),
    #[error("header encoding {0} is neither JSON (0) nor binary (1)")]
    Encoding(u8),
    #[error("the header is malformed, or has over {MAX_FIELDS} fields or {MAX_JSON_DEPTH} levels")]
    Header,
}

/// One request or reply cannot be used, but the connection can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    #[error("the header field {0} is missing")]
    Missing(&'static str),
    #[error("the header field {0} has an invalid value")]
    Invalid(&'static str),
}
