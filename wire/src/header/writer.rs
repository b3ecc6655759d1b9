//! Writes frames, in either header encoding.

use super::{Encoding, Head};

/// Clients know only the languages they were built with, and all of them know this one.
const JAVA: u8 = 0;
/// A remark may quote a request, and escaped it could outgrow a header, or even its length field.
const MAX_REMARK_BYTES: usize = 4 << 10;

/// Appends one frame to a buffer: add the fields, then end with a body or its length.
#[must_use = "the frame is incomplete until it is finished"]
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    encoding: Encoding,
    frame_start: usize,
    fields_start: usize,
}

impl<'a> FrameWriter<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, head: Head) -> Self {
        Self::with_remark(out, head, "")
    }

    /// A remark is cut to 4 KiB.
    #[inline]
    pub fn with_remark(out: &'a mut Vec<u8>, head: Head, remark: &str) -> Self {
        let remark = &remark[..remark.floor_char_boundary(MAX_REMARK_BYTES)];
        let frame_start = out.len();
        out.extend_from_slice(&[0; 8]);
        match head.encoding {
            Encoding::Json => json_head(out, head, remark),
            Encoding::Binary => binary_head(out, head, remark),
        }
        Self { encoding: head.encoding, frame_start, fields_start: out.len(), out }
    }

    /// Appends the same request, which asks for no reply. Its signature still holds.
    pub fn repeat_one_way(out: &'a mut Vec<u8>, request: &crate::Frame) {
        // In binary, no key or value needs escaping.
        let frame = Self::new(out, Head { encoding: Encoding::Binary, ..request.head.one_way() });
        for (key, value) in request.fields.iter() {
            let key = &key[..key.len().min(i16::MAX as usize)];
            let lengths = ((key.len() as u16).to_be_bytes(), (value.len() as u32).to_be_bytes());
            frame.out.extend([&lengths.0, key, &lengths.1, value].concat());
        }
        frame.finish(request.body);
    }

    /// For more fields in a frame that one of these wrote, and whose header `out` ends with. `fields_length` is what
    /// its fields take in binary.
    pub(crate) fn reopen(
        out: &'a mut Vec<u8>,
        encoding: Encoding,
        frame_start: usize,
        fields_length: usize,
    ) -> Self {
        let fields_start = match encoding {
            Encoding::Binary => out.len() - fields_length,
            Encoding::Json => {
                out.truncate(out.len() - b"}}".len());
                out.len() - usize::from(fields_length > 0)
            }
        };
        Self { out, encoding, frame_start, fields_start }
    }

    #[inline]
    pub fn text(self, key: &'static str, value: &str) -> Self {
        match self.encoding {
            Encoding::Json => self.field(key, |out| escape(out, value)),
            Encoding::Binary => self.field(key, |out| out.extend_from_slice(value.as_bytes())),
        }
    }

    #[inline]
    pub fn number(self, key: &'static str, value: impl itoa::Integer) -> Self {
        self.field(key, |out| decimal(out, value))
    }

    #[inline]
    pub fn boolean(self, key: &'static str, value: bool) -> Self {
        self.field(key, |out| out.extend_from_slice(if value { b"true" } else { b"false" }))
    }

    /// A field whose value `write` appends, and which must need no escaping.
    #[inline(always)]
    pub(crate) fn field(self, key: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let out = &mut *self.out;
        match self.encoding {
            Encoding::Json => {
                if out.len() > self.fields_start {
                    out.push(b',');
                }
                out.push(b'"');
                out.extend_from_slice(key.as_bytes());
                out.extend_from_slice(b"\":\"");
                write(out);
                out.push(b'"');
            }
            Encoding::Binary => {
                out.extend_from_slice(&(key.len() as u16).to_be_bytes());
                out.extend_from_slice(key.as_bytes());
                out.extend_from_slice(&[0; 4]);
                let value_start = out.len();
                write(out);
                put_length_before(out, value_start);
            }
        }
        self
    }

    #[inline]
    pub fn finish(self, body: &[u8]) {
        self.finish_header(body.len()).extend_from_slice(body);
    }

    /// Ends the header. The caller sends the body, which need not go through this buffer.
    #[inline]
    pub fn finish_header(self, body_length: usize) -> &'a mut Vec<u8> {
        let Self { out, encoding, frame_start, fields_start } = self;
        match encoding {
            Encoding::Json => out.extend_from_slice(b"}}"),
            Encoding::Binary => put_length_before(out, fields_start),
        }
        let header_length = (out.len() - frame_start - 8) as u64;
        let rest = 4 + header_length + body_length as u64;
        let prefix = rest << 32 | u64::from(encoding == Encoding::Binary) << 24 | header_length;
        out[frame_start..frame_start + 8].copy_from_slice(&prefix.to_be_bytes());
        out
    }
}

#[inline]
fn json_head(out: &mut Vec<u8>, head: Head, remark: &str) {
    out.extend_from_slice(b"{\"code\":");
    decimal(out, head.code);
    out.extend_from_slice(b",\"flag\":");
    decimal(out, head.flag);
    out.extend_from_slice(b",\"language\":\"JAVA\",\"opaque\":");
    decimal(out, head.opaque);
    if !remark.is_empty() {
        out.extend_from_slice(b",\"remark\":\"");
        escape(out, remark);
        out.push(b'"');
    }
    if !head.is_reply() {
        // Nobody needs this, but Java sends it, and load should cost a broker what Java's does.
        out.extend_from_slice(b",\"serializeTypeCurrentRPC\":\"JSON\"");
    }
    out.extend_from_slice(b",\"version\":");
    decimal(out, head.version);
    out.extend_from_slice(b",\"extFields\":{");
}

fn binary_head(out: &mut Vec<u8>, head: Head, remark: &str) {
    out.extend_from_slice(&(head.code as i16).to_be_bytes());
    out.push(JAVA);
    out.extend_from_slice(&(head.version as i16).to_be_bytes());
    out.extend_from_slice(&head.opaque.to_be_bytes());
    out.extend_from_slice(&head.flag.to_be_bytes());
    out.extend_from_slice(&(remark.len() as u32).to_be_bytes());
    out.extend_from_slice(remark.as_bytes());
    out.extend_from_slice(&[0; 4]);
}

/// Fills the four bytes before `start` with the length of what follows them.
fn put_length_before(out: &mut [u8], start: usize) {
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

#[inline]
fn decimal(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends the inside of a JSON string.
fn escape(out: &mut Vec<u8>, text: &str) {
    struct Unquoted;
    impl serde_json::ser::Formatter for Unquoted {
        fn begin_string<W: ?Sized>(&mut self, _: &mut W) -> std::io::Result<()> {
            Ok(())
        }
        fn end_string<W: ?Sized>(&mut self, _: &mut W) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut serializer = serde_json::Serializer::with_formatter(out, Unquoted);
    serde::Serialize::serialize(text, &mut serializer).expect("writing to a Vec cannot fail");
}
