//! A blocking connection, with the few requests that load and tests of bad input need.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::BufMut;
use kerolox_wire::Cursor;

use super::Sequence;

const PATIENCE: Duration = Duration::from_secs(60);
const MALFORMED: &str = "a reply is malformed";

pub struct Connection {
    stream: BufReader<TcpStream>,
    reply: Vec<u8>,
}

/// A request's fields, so far.
#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn text(self, text: &str) -> Self {
        self.i16(text.len() as i16).raw(text.as_bytes())
    }

    pub fn i16(self, number: i16) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn i32(self, number: i32) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn i64(self, number: i64) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.put_slice(bytes);
        self
    }

    /// They start with the header of a version that has no tagged fields.
    pub fn of(key: i16, version: i16) -> Self {
        Self::default().i32(0).i16(key).i16(version).i32(0).text("loadgen")
    }

    pub fn frame(mut self) -> Vec<u8> {
        let length = self.0.len() as u32 - 4;
        self.0[..4].copy_from_slice(&length.to_be_bytes());
        self.0
    }

    pub fn produce(topic: &str, acks: i16, batches: &[(i32, &[u8])]) -> Self {
        let head = Self::of(0, 8)
            .i16(-1)
            .i16(acks)
            .i32(30_000)
            .i32(1)
            .text(topic)
            .i32(batches.len() as i32);
        batches.iter().fold(head, |fields, (index, batch)| {
            fields.i32(*index).i32(batch.len() as i32).raw(batch)
        })
    }
}

/// One partition of a fetch's reply.
#[derive(Debug)]
pub struct Fetched {
    pub code: i16,
    pub end: i64,
    pub stable_end: i64,
    /// The offsets of each whole batch.
    pub batches: Vec<Range<i64>>,
}

impl Connection {
    pub fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { stream: BufReader::new(stream), reply: Vec::new() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.get_mut().write_all(bytes)?)
    }

    /// After its correlation id.
    pub fn reply(&mut self) -> Result<Cursor<'_>> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        self.reply.resize(self.reply.len().max(length), 0);
        self.stream.read_exact(&mut self.reply[..length])?;
        Ok(Cursor(self.reply.get(4..length).context(MALFORMED)?))
    }

    pub fn call(&mut self, request: Fields) -> Result<Cursor<'_>> {
        self.write(&request.frame())?;
        self.reply()
    }

    /// Returns the error code.
    pub fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<i16> {
        let head = Fields::of(19, 2)
            .i32(1)
            .text(name)
            .i32(partitions)
            .i16(1)
            .i32(0)
            .i32(settings.len() as i32);
        let request =
            settings.iter().fold(head, |fields, (name, value)| fields.text(name).text(value));
        let mut reply = self.call(request.i32(30_000).raw(&[0]))?;
        reply.bytes(10 + name.len()).and_then(|_| reply.i16()).context(MALFORMED)
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        self.call(Fields::of(20, 1).i32(1).text(name).i32(30_000)).map(drop)
    }

    /// `None` while the broker is not ready to give one.
    pub fn start_producer(
        &mut self,
        transactional_id: Option<(&str, i32)>,
    ) -> Result<Option<Sequence>> {
        let request = match transactional_id {
            Some((id, timeout_ms)) => Fields::of(22, 1).text(id).i32(timeout_ms),
            None => Fields::of(22, 1).i16(-1).i32(0),
        };
        let mut reply = self.call(request)?;
        let mut read = || Some((reply.i32()?, reply.i16()?, reply.i64()?, reply.i16()?));
        let (_throttle, code, producer_id, epoch) = read().context(MALFORMED)?;
        Ok((code == 0).then_some(Sequence { producer_id, epoch, first: 0 }))
    }

    /// Each partition's error code and offset, in the reply to a produce of one topic.
    pub fn produced(&mut self) -> Result<Vec<(i16, i64)>> {
        let mut reply = self.reply()?;
        let count = reply.i32().and(reply.short_bytes()).and(reply.i32()).context(MALFORMED)?;
        let one = |_| {
            let (_index, code, offset) = (reply.i32()?, reply.i16()?, reply.i64()?);
            reply.bytes(16)?;
            (reply.i32()? == 0).then_some(())?;
            let reason_bytes = reply.i16()?.max(0);
            reply.bytes(reason_bytes as usize).map(|_| (code, offset))
        };
        (0..count).map(one).collect::<Option<_>>().context(MALFORMED)
    }

    pub fn produce(&mut self, topic: &str, batch: &[u8]) -> Result<(i16, i64)> {
        self.write(&Fields::produce(topic, -1, &[(0, batch)]).frame())?;
        self.produced()?.pop().context(MALFORMED)
    }

    /// Committed messages of the first partitions, from these offsets, with the Java client's limits.
    pub fn fetch(
        &mut self,
        topic: &str,
        offsets: &[i64],
        (wait_ms, least_bytes): (i32, i32),
    ) -> Result<Vec<Fetched>> {
        let head = Fields::of(1, 11)
            .i32(-1)
            .i32(wait_ms)
            .i32(least_bytes)
            .i32(50 << 20)
            .raw(&[1])
            .i32(0)
            .i32(-1);
        let head = head.i32(1).text(topic).i32(offsets.len() as i32);
        let request = offsets.iter().zip(0..).fold(head, |it, (&offset, index)| {
            it.i32(index).i32(-1).i64(offset).i64(-1).i32(1 << 20)
        });
        let mut reply = self.call(request.i32(0).text(""))?;
        let count = reply.bytes(14).and(reply.short_bytes()).and(reply.i32());
        ensure!(count == Some(offsets.len() as i32), MALFORMED);
        let one = |_| {
            let (_index, code, end, stable_end, _start) =
                (reply.i32()?, reply.i16()?, reply.i64()?, reply.i64()?, reply.i64()?);
            let aborted = reply.i32()?.max(0) as usize;
            reply.bytes(16 * aborted + 4)?;
            let mut records = Cursor(reply.long_bytes()?);
            let batches = std::iter::from_fn(|| {
                let (first, mut batch) = (records.i64()?, Cursor(records.long_bytes()?));
                batch.bytes(11)?;
                Some(first..first + i64::from(batch.i32()?) + 1)
            });
            Some(Fetched { code, end, stable_end, batches: batches.collect() })
        };
        offsets.iter().map(one).collect::<Option<_>>().context(MALFORMED)
    }
}
