//! Where the load goes, and the few requests that prepare for it.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kerolox_tls::ClientTls;
use kerolox_wire::body::permission;
use kerolox_wire::code::request;
use kerolox_wire::signature::Credentials;
use kerolox_wire::{Decoder, Encoding, Frame, FrameWriter, Head, names};

use crate::Fault;
use crate::socket::Socket;

/// Seldom enough that the asking costs the broker next to nothing.
const ARRIVAL_POLL: Duration = Duration::from_millis(100);

/// The producer group and the consumer group.
pub(crate) const GROUP: &str = "loadgen";

#[derive(Debug, Clone)]
pub struct Target {
    /// A broker, not a name server.
    pub address: SocketAddr,
    pub topic: String,
    pub queues: u32,
    /// For producers, and as many again for consumers.
    pub connections: usize,
    /// Each reads every message, on connections of its own.
    pub groups: usize,
    pub encoding: Encoding,
    /// How long to wait for a reply, or for a message that should be there.
    pub timeout: Duration,
    /// Whether an open loop spins until its next send is due, which is the most punctual. One that
    /// sleeps instead can share its CPU, since waking puts it ahead of threads of lower priority.
    pub spins: bool,
    /// One delayed message in this many has its recall handle kept.
    pub recall_sampling: u64,
    /// Sign every request.
    pub credentials: Option<Credentials>,
    pub tls: Option<ClientTls>,
}

impl Target {
    /// 16 queues, 4 connections, one group and JSON headers.
    pub fn new(address: SocketAddr, topic: &str) -> Self {
        Self {
            address,
            topic: topic.to_owned(),
            queues: 16,
            connections: 4,
            groups: 1,
            encoding: Encoding::Json,
            timeout: Duration::from_secs(30),
            spins: true,
            recall_sampling: 50_000,
            credentials: None,
            tls: None,
        }
    }

    /// Creates the topic, or sets its number of queues if it exists.
    pub fn create_topic(&self) -> Result<()> {
        self.put_topic(&mut self.connect()?, &self.topic, "")
    }

    /// Has Kerolox expire the topic's messages at this age, those that it holds now included.
    pub fn limit_age(&self, age: Duration) -> Result<()> {
        let attributes = format!("+retention.ms={}", age.as_millis());
        self.put_topic(&mut self.connect()?, &self.topic, &attributes)
    }

    pub(crate) fn put_topic(
        &self,
        socket: &mut Socket,
        topic: &str,
        attributes: &str,
    ) -> Result<()> {
        let mut request = Vec::new();
        self.request(&mut request, request::UPDATE_AND_CREATE_TOPIC, 0)
            .text("topic", topic)
            .text("defaultTopic", names::AUTO_CREATE_TOPIC)
            .number("readQueueNums", self.queues)
            .number("writeQueueNums", self.queues)
            .number("perm", permission::READ | permission::WRITE)
            .text("topicFilterType", "SINGLE_TAG")
            .number("topicSysFlag", 0)
            .boolean("order", false)
            .text("attributes", attributes)
            .finish(&[]);
        call(socket, &request, |_| Ok(()))
            .with_context(|| format!("cannot create or change the topic {topic}"))
    }

    /// The offsets that each queue holds.
    pub fn offsets(&self) -> Result<Vec<Range<u64>>> {
        let mut socket = self.connect()?;
        let mut ask = |code, queue: u32| {
            let mut request = Vec::new();
            let frame = self.request(&mut request, code, 0);
            frame.text("topic", &self.topic).number("queueId", queue).finish(&[]);
            call(&mut socket, &request, |reply| Ok(reply.fields.value("offset")?))
                .with_context(|| format!("cannot get the offsets of {} queue {queue}", self.topic))
        };
        let range =
            |queue| Ok(ask(request::GET_MIN_OFFSET, queue)?..ask(request::GET_MAX_OFFSET, queue)?);
        (0..self.queues).map(range).collect()
    }

    /// Waits until the queues have had so many messages between them, for as long as more arrive.
    pub fn wait_until_holding(&self, messages: u64) -> Result<()> {
        let (mut count, mut advanced_at) = (messages, Instant::now());
        loop {
            let held = self.offsets()?.iter().map(|held| held.end).sum();
            match messages.saturating_sub(held) {
                0 => return Ok(()),
                missing if missing < count => (count, advanced_at) = (missing, Instant::now()),
                _ => ensure!(advanced_at.elapsed() < self.timeout, Fault::Missing { count }),
            }
            std::thread::sleep(ARRIVAL_POLL);
        }
    }

    pub(crate) fn request<'out>(
        &self,
        out: &'out mut Vec<u8>,
        code: i32,
        opaque: i32,
    ) -> FrameWriter<'out> {
        FrameWriter::new(out, Head::request(self.encoding, code, opaque))
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.queues > 0, "there must be at least one queue");
        ensure!(self.connections > 0, "there must be at least one connection");
        ensure!(self.groups > 0, "there must be at least one group");
        Ok(names::check_topic(&self.topic)?)
    }

    pub(crate) fn connect(&self) -> Result<Socket> {
        self.check()?;
        Socket::connect(self).with_context(|| format!("cannot connect to {}", self.address))
    }
}

/// Makes one blocking request, which must succeed.
pub(crate) fn call<T>(
    socket: &mut Socket,
    request: &[u8],
    parse: impl FnOnce(&Frame) -> Result<T>,
) -> Result<T> {
    ask(socket, request, |reply| require_success(reply).and_then(|()| parse(reply)))
}

pub(crate) fn require_success(reply: &Frame) -> Result<()> {
    ensure!(reply.is_success(), "code {}: {}", reply.head.code, reply.remark_text());
    Ok(())
}

/// Makes one blocking request.
pub(crate) fn ask<T>(
    socket: &mut Socket,
    request: &[u8],
    parse: impl FnOnce(&Frame) -> Result<T>,
) -> Result<T> {
    socket.send(request)?;
    await_reply(socket, parse)
}

/// Blocks until the only reply that is owed arrives. The broker's own requests are passed over.
pub(crate) fn await_reply<T>(
    socket: &mut Socket,
    parse: impl FnOnce(&Frame) -> Result<T>,
) -> Result<T> {
    let (mut decoder, mut input) = (Decoder::default(), Vec::new());
    loop {
        while let Some(frame) = decoder.decode(&input)? {
            if frame.head.is_reply() {
                return parse(&frame);
            }
            let length = frame.length;
            input.drain(..length);
        }
        let is_open = socket.receive(&mut input, 1024).context("no reply")?;
        ensure!(is_open, "the broker closed the connection");
    }
}
