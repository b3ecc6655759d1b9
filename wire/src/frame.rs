//! Framing: `u32 length of the rest | u8 encoding | u24 header length | header | body`.

use crate::header::{self, Encoding, Fields, Head, MAX_HEADER_BYTES, Scratch};
use crate::{FrameError, code};

/// The most that the Java client accepts, length prefix included.
pub const MAX_FRAME_BYTES: usize = 16 << 20;
const PREFIX_BYTES: usize = 8;

/// A request or reply, borrowed from the bytes it arrived in.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    pub head: Head,
    pub remark: &'a [u8],
    pub fields: Fields<'a>,
    pub body: &'a [u8],
    /// How many bytes of the input the frame took.
    pub length: usize,
}

impl Frame<'_> {
    pub fn is_success(&self) -> bool {
        self.head.code == code::response::SUCCESS
    }

    /// Its sender's, as Java names it.
    pub fn language(&self) -> &'static str {
        header::language(self.head.encoding, self.fields)
    }

    pub fn remark_text(&self) -> String {
        String::from_utf8_lossy(self.remark).into_owned()
    }
}

/// The whole length of the frame that `input` starts with, once four bytes of it have arrived.
pub fn frame_length(input: &[u8]) -> Result<Option<usize>, FrameError> {
    let Some(prefix) = input.first_chunk() else { return Ok(None) };
    let length = u64::from(u32::from_be_bytes(*prefix)) + 4;
    if !(PREFIX_BYTES as u64..=MAX_FRAME_BYTES as u64).contains(&length) {
        return Err(FrameError::Length(length));
    }
    Ok(Some(length as usize))
}

/// Parses frames in place. Its buffers are reused, so decoding does not allocate.
#[derive(Default)]
pub struct Decoder {
    scratch: Scratch,
}

impl Decoder {
    /// The frame that `input` starts with, or `None` until all of it has arrived.
    pub fn decode<'a>(&'a mut self, input: &'a [u8]) -> Result<Option<Frame<'a>>, FrameError> {
        let Some(length) = frame_length(input)? else { return Ok(None) };
        let Some(&[_, _, _, _, encoding, high, middle, low]) = input.first_chunk() else {
            return Ok(None);
        };
        let encoding = match encoding {
            0 => Encoding::Json,
            1 => Encoding::Binary,
            other => return Err(FrameError::Encoding(other)),
        };
        let header_length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if header_length > MAX_HEADER_BYTES.min(length - PREFIX_BYTES) {
            return Err(FrameError::HeaderLength(header_length));
        }
        let Some(frame) = input.get(PREFIX_BYTES..length) else { return Ok(None) };
        let (header, body) = frame.split_at(header_length);
        let (head, remark, fields) =
            header::parse(encoding, header, &mut self.scratch).ok_or(FrameError::Header)?;
        Ok(Some(Frame { head, remark, fields, body, length }))
    }
}
