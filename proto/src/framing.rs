//! In a gRPC stream each message has a prefix: a byte that says whether it is compressed, and its length.

use prost::Message;

pub const CONTENT_TYPE: &str = "application/grpc";
pub const PREFIX_BYTES: usize = 5;

#[derive(Clone, Copy)]
pub struct Prefix {
    pub is_compressed: bool,
    pub length: usize,
}

impl Prefix {
    /// `None` if there is too little.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let &[flag, length @ ..] = bytes.first_chunk::<PREFIX_BYTES>()?;
        Some(Self { is_compressed: flag != 0, length: u32::from_be_bytes(length) as usize })
    }
}

pub fn push(message: &impl Message, out: &mut Vec<u8>) {
    let length = message.encoded_len();
    out.reserve(PREFIX_BYTES + length);
    out.push(0);
    out.extend_from_slice(&(length as u32).to_be_bytes());
    message.encode_raw(out);
}

pub fn frame(message: &impl Message) -> Vec<u8> {
    let mut out = Vec::new();
    push(message, &mut out);
    out
}
