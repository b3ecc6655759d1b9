//! A blocking connection that sends exactly the frames it is told to.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_wire::code::request;
use kerolox_wire::pull::{PullRequest, TAG_EXPRESSION};
use kerolox_wire::record::{self, Record};
use kerolox_wire::send::SendRequest;
use kerolox_wire::{Decoder, Encoding, FrameWriter, Head, frame_length, names};

pub struct RawClient {
    input: BufReader<TcpStream>,
    /// Goes out in one write, when a reply is next waited for.
    pub output: Vec<u8>,
    pub encoding: Encoding,
    requests: i32,
}

/// Any frame from the server.
#[derive(Debug)]
pub struct Reply {
    pub head: Head,
    pub remark: String,
    pub fields: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn success(self) -> Result<Self> {
        ensure!(self.head.code == 0, "code {}: {}", self.head.code, self.remark);
        Ok(self)
    }

    pub fn number(&self, field: &str) -> Result<u64> {
        Ok(self.fields.get(field).with_context(|| format!("no {field} in {self:?}"))?.parse()?)
    }

    pub fn records(&self) -> Result<Vec<Record<'_>>> {
        record::iter(&self.body).collect::<Option<_>>().context("a record is malformed")
    }
}

impl RawClient {
    pub fn connect(address: &str) -> Result<Self> {
        Self::connect_with_patience(address, Duration::from_secs(60))
    }

    /// A reply that takes longer is an error.
    pub fn connect_with_patience(address: &str, patience: Duration) -> Result<Self> {
        Self::over(TcpStream::connect(address)?, patience)
    }

    pub(crate) fn over(stream: TcpStream, patience: Duration) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(patience))?;
        stream.set_write_timeout(Some(patience))?;
        Ok(Self {
            input: BufReader::new(stream),
            output: Vec::new(),
            encoding: Encoding::Json,
            requests: 0,
        })
    }

    /// Starts a request. Their `opaque`s count up from 0.
    pub fn request(&mut self, code: i32) -> FrameWriter<'_> {
        self.requests += 1;
        FrameWriter::new(&mut self.output, Head::request(self.encoding, code, self.requests - 1))
    }

    /// The `opaque` that the next request will have.
    pub fn next_opaque(&self) -> i32 {
        self.requests
    }

    /// A request with text fields, and its reply.
    pub fn call(
        &mut self,
        code: i32,
        fields: &[(&'static str, &str)],
        body: &[u8],
    ) -> Result<Reply> {
        fields
            .iter()
            .fold(self.request(code), |frame, (key, value)| frame.text(key, value))
            .finish(body);
        self.reply()
    }

    /// A send to a topic that is created, with 16 queues at most, if it is missing.
    pub fn send(&mut self, topic: &str, queue_id: i32, properties: &str, body: &[u8]) {
        let send = SendRequest {
            producer_group: b"raw",
            topic,
            default_topic: names::AUTO_CREATE_TOPIC.as_bytes(),
            default_queues: 16,
            queue_id,
            properties: properties.as_bytes(),
            ..SendRequest::default()
        };
        send.write(self.request(request::SEND_MESSAGE_V2)).finish(body);
    }

    /// A short poll for up to 32 messages of any tag, as `adjust` leaves it.
    pub fn pull(
        &mut self,
        topic: &str,
        queue_id: u32,
        offset: i64,
        adjust: impl FnOnce(&mut PullRequest),
    ) {
        let mut pull = PullRequest {
            group: "raw",
            topic,
            queue_id,
            offset,
            max_messages: 32,
            max_bytes: None,
            commit_offset: None,
            wait_ms: 0,
            expression: Some("*"),
            expression_type: TAG_EXPRESSION,
            subscription_version: 0,
        };
        adjust(&mut pull);
        pull.write(self.request(request::PULL_MESSAGE)).finish(&[]);
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.input.get_ref().write_all(&std::mem::take(&mut self.output))?)
    }

    /// The next reply, passing over the server's own requests.
    pub fn reply(&mut self) -> Result<Reply> {
        loop {
            let frame = self.next_frame()?.context("the server closed the connection")?;
            if frame.head.is_reply() {
                return Ok(frame);
            }
        }
    }

    /// `None` once the server has closed the connection.
    pub fn next_frame(&mut self) -> Result<Option<Reply>> {
        use std::io::ErrorKind::{ConnectionReset, UnexpectedEof};

        self.flush()?;
        let mut bytes = vec![0; 4];
        match self.input.read_exact(&mut bytes) {
            Err(error) if [UnexpectedEof, ConnectionReset].contains(&error.kind()) => {
                return Ok(None);
            }
            read => read?,
        }
        bytes.resize(frame_length(&bytes)?.context("no length")?, 0);
        self.input.read_exact(&mut bytes[4..])?;
        let mut decoder = Decoder::default();
        let frame = decoder.decode(&bytes)?.context("no frame")?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let fields = frame.fields.iter().map(|(key, value)| (text(key), text(value))).collect();
        Ok(Some(Reply {
            head: frame.head,
            remark: frame.remark_text(),
            fields,
            body: frame.body.to_vec(),
        }))
    }
}
