//! A batch's records, decompressed in bounded memory.

use std::borrow::Cow;
use std::io::Read;

use kerolox_wire::Cursor;

use super::{Header, attribute};

pub const MAX_PLAIN_BYTES: usize = 32 << 20;
/// Java frames Snappy's blocks. This starts the frame, and two version numbers follow.
const SNAPPY_FRAME: &[u8] = b"\x82SNAPPY\0";

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Malformed,
    TooLong,
}

pub fn decompress<'a>(header: &Header, stored: &'a [u8]) -> Result<Cow<'a, [u8]>, Unreadable> {
    Ok(Cow::Owned(match header.attributes.get() & attribute::CODEC {
        0 => return Ok(Cow::Borrowed(stored)),
        1 => read(flate2::bufread::MultiGzDecoder::new(stored), stored.len())?,
        2 => snappy(stored)?,
        3 => read(lz4_flex::frame::FrameDecoder::new(stored), stored.len())?,
        4 => read(
            zstd::Decoder::with_buffer(stored).map_err(|_| Unreadable::Malformed)?,
            stored.len(),
        )?,
        _ => return Err(Unreadable::Malformed),
    }))
}

fn read(decoder: impl Read, stored_bytes: usize) -> Result<Vec<u8>, Unreadable> {
    let mut plain = Vec::with_capacity((4 * stored_bytes).min(MAX_PLAIN_BYTES));
    match decoder.take(MAX_PLAIN_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(..=MAX_PLAIN_BYTES) => Ok(plain),
        Ok(_) => Err(Unreadable::TooLong),
        Err(_) => Err(Unreadable::Malformed),
    }
}

fn snappy(stored: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let mut plain = Vec::new();
    let mut add = |block: &[u8]| {
        let (start, length) =
            (plain.len(), snap::raw::decompress_len(block).map_err(|_| Unreadable::Malformed)?);
        if start + length > MAX_PLAIN_BYTES {
            return Err(Unreadable::TooLong);
        }
        plain.resize(start + length, 0);
        snap::raw::Decoder::new()
            .decompress(block, &mut plain[start..])
            .map(drop)
            .map_err(|_| Unreadable::Malformed)
    };
    match stored.strip_prefix(SNAPPY_FRAME).and_then(|framed| framed.get(8..)).map(Cursor) {
        Some(mut blocks) => {
            while !blocks.0.is_empty() {
                add(blocks.long_bytes().ok_or(Unreadable::Malformed)?)?;
            }
        }
        None => add(stored)?,
    }
    Ok(plain)
}
