//! Frame headers, in JSON or binary.

mod binary;
mod fields;
mod json;
mod language;
mod writer;

pub use fields::{Fields, MAX_FIELDS};
pub(crate) use fields::{Scratch, required, value};
pub use language::known_language;
pub(crate) use language::language;
pub use writer::FrameWriter;

/// The protocol version we claim: RocketMQ 5.5.1.
pub const VERSION: i32 = 515;
/// Room for the largest properties (32,767 bytes) with every byte escaped to six.
pub const MAX_HEADER_BYTES: usize = 256 << 10;

const REPLY_FLAG: i32 = 1;
const ONE_WAY_FLAG: i32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Binary,
}

/// The fixed part of a header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub encoding: Encoding,
    pub code: i32,
    pub version: i32,
    /// Chosen by the sender of a request, and echoed by its reply.
    pub opaque: i32,
    pub flag: i32,
}

impl Head {
    pub fn request(encoding: Encoding, code: i32, opaque: i32) -> Self {
        Self { encoding, code, version: VERSION, opaque, flag: 0 }
    }

    /// The same request, asking for no reply.
    pub fn one_way(self) -> Self {
        Self { flag: self.flag | ONE_WAY_FLAG, ..self }
    }

    /// The head of a reply to this request.
    pub fn reply(self, code: i32) -> Self {
        Self { code, version: VERSION, flag: REPLY_FLAG, ..self }
    }

    pub fn is_reply(self) -> bool {
        self.flag & REPLY_FLAG != 0
    }

    pub fn is_one_way(self) -> bool {
        self.flag & ONE_WAY_FLAG != 0
    }
}

/// The head, remark and fields of a header, or `None` if it is malformed.
pub(crate) fn parse<'a>(
    encoding: Encoding,
    header: &'a [u8],
    scratch: &'a mut Scratch,
) -> Option<(Head, &'a [u8], Fields<'a>)> {
    scratch.clear();
    let (head, remark) = match encoding {
        Encoding::Json => json::parse(header, scratch)?,
        Encoding::Binary => binary::parse(header, scratch)?,
    };
    let fields = Fields::new(header, scratch);
    Some((head, fields.resolve(remark), fields))
}
