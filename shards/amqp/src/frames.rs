//! Frames in and out. Methods are the library's, and bodies and properties are passed on as they are.

use amq_protocol::frame::{WriteContext, frame_len};
use amq_protocol::protocol::constants::{
    FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD,
};
use amq_protocol::protocol::{AMQPClass, basic, gen_class, parse_class};
use kerolox_broker::post::Letter;
use kerolox_runtime::net::{Connection, Part};

use crate::fault::{Code, Fault, require};

/// A type, a channel and a length before the payload, and a byte after.
const HEAD_BYTES: usize = 7;
const OVERHEAD_BYTES: usize = HEAD_BYTES + 1;
const NO_ROUTE: u16 = 312;
/// A longer body is sent from where it is.
const COPIED_BODY_BYTES: usize = 4 << 10;

/// Makes a method of the library's, as `method!(basic::Ack { .. })`.
macro_rules! method {
    ($class:ident :: $name:ident $fields:tt) => {
        $crate::frames::Class::from(amq_protocol::protocol::$class::AMQPMethod::$name(
            amq_protocol::protocol::$class::$name $fields,
        ))
        .0
    };
}
pub(crate) use method;

pub struct Class(pub AMQPClass);

macro_rules! classes {
    ($($module:ident $variant:ident)*) => {$(
        impl From<amq_protocol::protocol::$module::AMQPMethod> for Class {
            fn from(method: amq_protocol::protocol::$module::AMQPMethod) -> Self {
                Self(AMQPClass::$variant(method))
            }
        }
    )*};
}
classes!(access Access basic Basic channel Channel confirm Confirm connection Connection exchange Exchange queue Queue tx Tx);

pub enum Payload<'a> {
    Method(AMQPClass),
    Header { body_bytes: u64, properties: &'a [u8] },
    Body(&'a [u8]),
    Heartbeat,
}

/// That of the frame which `input` starts with, once its head has come.
pub fn length(input: &[u8], limit: usize) -> Result<Option<usize>, Fault> {
    match frame_len(input).ok().map(|length| length as usize) {
        // Some clients do not count a frame's own bytes.
        Some(length) if length > limit + OVERHEAD_BYTES => Err(Fault::new(
            Code::FrameError,
            format!("a frame has {length} bytes, and the limit is {limit}"),
        )),
        length => Ok(length),
    }
}

/// A whole frame's channel and payload.
#[inline]
pub fn parse(frame: &[u8]) -> Result<(u16, Payload<'_>), Fault> {
    let malformed = |what| Fault::new(Code::FrameError, format_args!("{what} is malformed"));
    let &[kind, high, low, _, _, _, _, ref payload @ .., FRAME_END] = frame else {
        return Err(malformed("a frame"));
    };
    let channel = u16::from_be_bytes([high, low]);
    let payload = match kind {
        // The library drops this field of `basic.qos`.
        FRAME_METHOD if matches!(*payload, [0, 60, 0, 10, a, b, c, d, ..] if [a, b, c, d] != [0; 4]) =>
        {
            return Err(Fault::new(Code::NotImplemented, "prefetch_size!=0").about((60, 10)));
        }
        FRAME_METHOD => match parse_class(payload) {
            Ok(([], method)) => Payload::Method(method),
            _ => return Err(malformed("a method, or a table in it,")),
        },
        FRAME_HEADER => {
            let (&[0, 60, _, _, ref size @ ..], properties) =
                payload.split_first_chunk::<12>().ok_or_else(|| malformed("a content header"))?
            else {
                return Err(Fault::new(Code::UnexpectedFrame, "only the class basic has content"));
            };
            Payload::Header { body_bytes: u64::from_be_bytes(*size), properties }
        }
        FRAME_BODY => Payload::Body(payload),
        FRAME_HEARTBEAT => {
            require(channel == 0, Code::UnexpectedFrame, "a heartbeat is for channel 0")?;
            Payload::Heartbeat
        }
        _ => return Err(malformed("a frame's type")),
    };
    Ok((channel, payload))
}

/// The method before a letter. The library would allocate for each field, and refuse some routing keys.
#[derive(Clone, Copy)]
pub enum Lead<'a> {
    Deliver { consumer: &'a str, tag: u64, is_repeat: bool },
    GetOk { left: u32, tag: u64, is_repeat: bool },
    Return,
}

impl Lead<'_> {
    #[inline]
    fn write(self, letter: &Letter, out: &mut Vec<u8>) {
        let text = |out: &mut Vec<u8>, text: &str| {
            out.push(text.len() as u8);
            out.extend_from_slice(text.as_bytes());
        };
        out.extend(basic::CLASS_ID.to_be_bytes());
        match self {
            Self::Deliver { consumer, .. } => {
                out.extend(basic::Deliver::METHOD_ID.to_be_bytes());
                text(out, consumer);
            }
            Self::GetOk { .. } => out.extend(basic::GetOk::METHOD_ID.to_be_bytes()),
            Self::Return => {
                out.extend(
                    [basic::Return::METHOD_ID, NO_ROUTE].map(u16::to_be_bytes).as_flattened(),
                );
                text(out, "NO_ROUTE");
            }
        }
        if let Self::Deliver { tag, is_repeat, .. } | Self::GetOk { tag, is_repeat, .. } = self {
            out.extend(tag.to_be_bytes());
            out.push(is_repeat.into());
        }
        text(out, letter.exchange);
        text(out, letter.key);
        if let Self::GetOk { left, .. } = self {
            out.extend(left.to_be_bytes());
        }
    }
}

/// Writes to one connection.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub connection: &'a Connection,
    pub frame_bytes: usize,
    pub channel: u16,
}

impl Writer<'_> {
    pub fn heartbeat(self) {
        self.connection.write(|out| self.frame(FRAME_HEARTBEAT, out, |_| {}));
    }

    /// The library writes no name with a zero byte in it, so a client that uses one is cut off.
    pub fn method(self, method: AMQPClass) {
        match gen_class(&method)(WriteContext::from(Vec::new())) {
            Ok(it) => self
                .connection
                .write(|out| self.frame(FRAME_METHOD, out, |out| out.extend(it.write))),
            Err(_) => self.connection.close(),
        }
    }

    /// With a `record` that ends with the letter's body, a long one is not copied.
    pub fn content(self, lead: Lead, letter: &Letter, record: Option<&Part>) {
        let piece_bytes = self.frame_bytes - OVERHEAD_BYTES;
        let record = record.filter(|_| letter.body.len() > COPIED_BODY_BYTES);
        self.connection.write(|out| {
            self.frame(FRAME_METHOD, out, |out| lead.write(letter, out));
            self.frame(FRAME_HEADER, out, |out| {
                out.extend_from_slice(&(u32::from(basic::CLASS_ID) << 16).to_be_bytes());
                out.extend_from_slice(&(letter.body.len() as u64).to_be_bytes());
                out.extend_from_slice(letter.properties);
            });
            for piece in letter.body.chunks(piece_bytes).filter(|_| record.is_none()) {
                self.frame(FRAME_BODY, out, |out| out.extend_from_slice(piece));
            }
        });
        let Some(record) = record else { return };
        let end = record.bytes().len();
        for start in (end - letter.body.len()..end).step_by(piece_bytes) {
            let piece = start..end.min(start + piece_bytes);
            self.connection.write(|out| out.extend_from_slice(&self.head(FRAME_BODY, piece.len())));
            self.connection.write_parts(vec![record.slice(piece)]);
            self.connection.write(|out| out.push(FRAME_END));
        }
    }

    fn head(self, kind: u8, length: usize) -> [u8; HEAD_BYTES] {
        let ([high, low], [a, b, c, d]) =
            (self.channel.to_be_bytes(), (length as u32).to_be_bytes());
        [kind, high, low, a, b, c, d]
    }

    #[inline]
    fn frame(self, kind: u8, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        out.extend_from_slice(&[0; HEAD_BYTES]);
        write(out);
        let head = self.head(kind, out.len() - start - HEAD_BYTES);
        out[start..start + HEAD_BYTES].copy_from_slice(&head);
        out.push(FRAME_END);
    }
}
