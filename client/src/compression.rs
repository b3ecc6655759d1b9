//! Compressed bodies, in the three forms that Java writes.

use std::io::{self, Read, Write};

use kerolox_wire::compression::{LZ4, ZLIB, ZSTD, decompress};
use kerolox_wire::record::sys_flag;

/// Far above any broker's limit on a compressed body, but still a bound.
const MAX_INFLATED_BYTES: u64 = 256 << 20;
/// Java's. Less is seldom worth it.
const LEAST_BYTES: usize = 4 << 10;

/// For bodies of 4 KiB or more that it makes smaller.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Compression {
    None,
    /// The only one that Go's and C++'s consumers can read.
    #[default]
    Zlib,
    Lz4,
    Zstd,
}

impl Compression {
    /// With the bits for the record's `sys_flag`.
    pub(crate) fn apply(self, body: &[u8]) -> Option<(Vec<u8>, i32)> {
        let compress = || {
            io::Result::Ok(match self {
                _ if body.len() < LEAST_BYTES || body.len() as u64 >= MAX_INFLATED_BYTES => None,
                Self::None => None,
                Self::Zlib => {
                    let mut encoder =
                        flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
                    encoder.write_all(body)?;
                    Some((encoder.finish()?, ZLIB))
                }
                Self::Lz4 => {
                    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                    encoder.write_all(body)?;
                    Some((encoder.finish()?, LZ4))
                }
                Self::Zstd => {
                    Some((zstd::bulk::compress(body, zstd::DEFAULT_COMPRESSION_LEVEL)?, ZSTD))
                }
            })
        };
        let (compressed, codec) = compress().ok()??;
        (compressed.len() < body.len()).then_some((compressed, codec | sys_flag::COMPRESSED))
    }
}

/// An error finishes a sentence about the body.
pub(crate) fn inflate(body: &[u8], flags: i32) -> Result<Vec<u8>, &'static str> {
    let invalid = |error: io::Error| match error.kind() {
        io::ErrorKind::Unsupported => "is compressed in an unknown way",
        _ => "cannot be decompressed",
    };
    let decoder = decompress(body, flags).map_err(invalid)?;
    let (mut inflated, mut decoder) = (Vec::new(), decoder.take(MAX_INFLATED_BYTES));
    decoder.read_to_end(&mut inflated).map_err(invalid)?;
    if decoder.limit() == 0 { Err("inflates to over 256 MiB") } else { Ok(inflated) }
}

#[test]
fn only_what_gains_is_compressed_and_damage_is_an_error() {
    let (text, noise) =
        (b"order ".repeat(1_000), Vec::from_iter((0..6_000).map(|_| fastrand::u8(..))));
    for compression in [Compression::Zlib, Compression::Lz4, Compression::Zstd] {
        let (compressed, flags) = compression.apply(&text).unwrap();
        assert_eq!(inflate(&compressed, flags).unwrap(), text);
        assert!(inflate(&compressed[3..], flags).is_err());
        assert!(compression.apply(&text[..100]).is_none() && compression.apply(&noise).is_none());
    }
}
