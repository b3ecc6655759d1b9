//! Compressed bodies, in the three forms that Java writes.

use std::io::{self, Read};

use crate::record::sys_flag;

/// Values of a record's codec bits. Old clients write none, and mean zlib.
pub const LZ4: i32 = 0x100;
pub const ZSTD: i32 = 0x200;
pub const ZLIB: i32 = 0x300;

/// The body as its application gave it. It may be of any length, so the caller takes only so much.
pub fn decompress(body: &[u8], flags: i32) -> io::Result<Box<dyn Read + '_>> {
    Ok(match flags & sys_flag::CODEC {
        _ if flags & sys_flag::COMPRESSED == 0 => Box::new(body),
        0 | ZLIB => Box::new(flate2::read::ZlibDecoder::new(body)),
        LZ4 => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
        ZSTD => Box::new(zstd::Decoder::with_buffer(body)?),
        _ => return Err(io::ErrorKind::Unsupported.into()),
    })
}
