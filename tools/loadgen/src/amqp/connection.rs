//! A blocking connection with one channel. What it is given to send goes in one write, when it has to wait for input.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::time::Duration;

use amq_protocol::frame::{WriteContext, frame_len};
use amq_protocol::protocol::constants::{FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_METHOD};
use amq_protocol::protocol::{AMQPClass, channel, connection, gen_class, parse_class};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::BufMut;

const PATIENCE: Duration = Duration::from_secs(60);
const CHANNEL: u16 = 1;
const MOST_FRAME_BYTES: usize = 128 << 10;
/// A type, a channel and a length.
const HEAD_BYTES: usize = 7;
/// The class `basic`, and a weight of 0.
const CONTENT_CLASS: [u8; 4] = [0, 60, 0, 0];
/// The flag for a delivery mode, and that mode.
const PERSISTENT: [u8; 3] = [0x10, 0, 2];

/// Makes or matches a method, as `method!(Basic, basic::Ack { .. })`.
macro_rules! method {
    ($variant:ident, $class:ident :: $name:ident $fields:tt) => {
        amq_protocol::protocol::AMQPClass::$variant($class::AMQPMethod::$name($class::$name $fields))
    };
}
pub(super) use method;

pub struct Connection {
    stream: TcpStream,
    output: Vec<u8>,
    input: Vec<u8>,
    unread: Range<usize>,
}

impl Connection {
    /// As `guest`, with no heartbeats.
    pub fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let (output, input) = (b"AMQP\0\0\x09\x01".into(), vec![0; 2 * MOST_FRAME_BYTES]);
        let mut this = Self { stream, output, input, unread: 0..0 };
        this.method()?;
        this.call(method!(
            Connection,
            connection::StartOk {
                client_properties: Default::default(),
                mechanism: "PLAIN".into(),
                response: "\0guest\0guest".into(),
                locale: "en_US".into(),
            }
        ))?;
        let frame_max = MOST_FRAME_BYTES as u32;
        this.send(&method!(
            Connection,
            connection::TuneOk { channel_max: CHANNEL, frame_max, heartbeat: 0 }
        ))?;
        this.call(method!(Connection, connection::Open { virtual_host: "/".into() }))?;
        this.call(method!(Channel, channel::Open {}))?;
        Ok(this)
    }

    /// Returns once the broker has taken back whatever was not acknowledged.
    pub fn close_channel(&mut self) -> Result<()> {
        let close = method!(
            Channel,
            channel::Close { reply_code: 200, reply_text: "".into(), class_id: 0, method_id: 0 }
        );
        match self.call(close)? {
            method!(Channel, channel::CloseOk {}) => Ok(()),
            other => bail!("the channel's close is answered with {other:?}"),
        }
    }

    pub fn call(&mut self, method: AMQPClass) -> Result<AMQPClass> {
        self.send(&method)?;
        self.method()
    }

    pub fn send(&mut self, method: &AMQPClass) -> Result<()> {
        let channel = if matches!(method, AMQPClass::Connection(_)) { 0 } else { CHANNEL };
        let method = encode(method)?;
        self.frame(FRAME_METHOD, channel, |out| out.put_slice(&method));
        Ok(())
    }

    /// A persistent message, after a method from [`encode`]. Its body must fit a frame.
    pub fn send_content(
        &mut self,
        method: &[u8],
        body_bytes: usize,
        write_body: impl FnOnce(&mut Vec<u8>),
    ) {
        self.frame(FRAME_METHOD, CHANNEL, |out| out.put_slice(method));
        self.frame(FRAME_HEADER, CHANNEL, |out| {
            out.put_slice(&CONTENT_CLASS);
            out.put_u64(body_bytes as u64);
            out.put_slice(&PERSISTENT);
        });
        self.frame(FRAME_BODY, CHANNEL, write_body);
    }

    fn frame(&mut self, kind: u8, channel: u16, write: impl FnOnce(&mut Vec<u8>)) {
        self.output.put_u8(kind);
        self.output.put_u16(channel);
        self.output.put_u32(0);
        let start = self.output.len();
        write(&mut self.output);
        let length = (self.output.len() - start) as u32;
        self.output[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
        self.output.push(FRAME_END);
    }

    /// The broker's next one. It is an error if that closes the channel or the connection.
    pub fn method(&mut self) -> Result<AMQPClass> {
        match parse_class(self.payload(FRAME_METHOD)?).ok().context("a method is malformed")?.1 {
            method!(Channel, channel::Close { reply_text, .. })
            | method!(Connection, connection::Close { reply_text, .. }) => {
                bail!("the broker refuses: {reply_text}")
            }
            method => Ok(method),
        }
    }

    /// Of the delivery that [`Self::method`] has just returned.
    pub fn body(&mut self) -> Result<&[u8]> {
        self.payload(FRAME_HEADER)?;
        self.payload(FRAME_BODY)
    }

    fn payload(&mut self, kind: u8) -> Result<&[u8]> {
        let length = loop {
            match frame_len(&self.input[self.unread.clone()]).map(|length| length as usize) {
                Ok(length) if length <= self.unread.len() => break length,
                Ok(length) if length > MOST_FRAME_BYTES => bail!("a frame has {length} bytes"),
                _ => self.exchange()?,
            }
        };
        let frame = &self.input[self.unread.start..][..length];
        self.unread.start += length;
        ensure!(frame[0] == kind, "expected a frame of type {kind}, and got {}", frame[0]);
        frame[HEAD_BYTES..].strip_suffix(&[FRAME_END]).context("a frame is malformed")
    }

    fn exchange(&mut self) -> Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        self.input.copy_within(self.unread.clone(), 0);
        let kept = self.unread.len();
        let read =
            self.stream.read(&mut self.input[kept..]).context("the broker does not answer")?;
        ensure!(read > 0, "the broker has closed the connection");
        self.unread = 0..kept + read;
        Ok(())
    }
}

pub fn encode(method: &AMQPClass) -> Result<Vec<u8>> {
    let written = gen_class(method)(WriteContext::from(Vec::new()));
    Ok(written.map_err(|error| anyhow!("cannot encode {method:?}: {error}"))?.write)
}
