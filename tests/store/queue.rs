//! One queue as a client sees it, and what the broker has promised about it.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use kerolox_harness::{RawClient, Reply, assert_mentions, eventually};
use kerolox_wire::code::{request, response};

use crate::message::{Message, body, label};
use crate::rig::Rig;

pub const GROUP: &str = "raw";

pub struct Queue {
    pub client: RawClient,
    pub topic: &'static str,
    id: u32,
    sent: u64,
    /// In the order of sending.
    pub acknowledged: Vec<Message>,
    /// The numbers of the sends whose refusals said that they may have been stored.
    pub in_doubt: Vec<u64>,
}

impl Queue {
    /// The only queue of a new topic.
    pub fn create(rig: &Rig, topic: &'static str, attributes: &str) -> Result<Self> {
        rig.put_topic(topic, 1, attributes)?.success()?;
        Self::open(rig, topic, 0)
    }

    pub fn open(rig: &Rig, topic: &'static str, id: u32) -> Result<Self> {
        let (acknowledged, in_doubt) = Default::default();
        Ok(Self { client: rig.connect()?, topic, id, sent: 0, acknowledged, in_doubt })
    }

    pub fn reconnect(&mut self, rig: &Rig) -> Result<()> {
        self.client = rig.connect()?;
        Ok(())
    }

    /// Pipelines sends, and returns the refusals.
    pub fn offer(&mut self, count: usize, body_bytes: usize) -> Result<Vec<Reply>> {
        let (first_number, first_opaque) = (self.sent, self.client.next_opaque());
        self.sent += count as u64;
        for number in first_number..self.sent {
            let properties = format!("KEYS\x01{}", label(self.topic, number));
            let body = body(self.topic, number, body_bytes);
            self.client.send(self.topic, self.id as i32, &properties, &body);
        }
        let mut refusals = Vec::new();
        for _ in 0..count {
            let reply = self.client.reply()?;
            let number = first_number + (reply.head.opaque - first_opaque) as u64;
            if reply.head.code == response::SUCCESS {
                let at = self.acknowledged.partition_point(|earlier| earlier.number < number);
                self.acknowledged.insert(at, Message::acknowledged_by(&reply, number)?);
            } else {
                self.in_doubt.extend(reply.remark.contains("may have kept this").then_some(number));
                refusals.push(reply);
            }
        }
        Ok(refusals)
    }

    /// Pipelines sends that must all succeed.
    pub fn send(&mut self, count: usize, body_bytes: usize) -> Result<()> {
        let refusals = self.offer(count, body_bytes)?;
        ensure!(refusals.is_empty(), "a send to {} was refused: {:?}", self.topic, refusals[0]);
        Ok(())
    }

    /// Sends one at a time, so that each message has a block to itself.
    pub fn send_singly(&mut self, count: usize, body_bytes: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.send(1, body_bytes))
    }

    /// Tries until a send succeeds. Refusals until then must mention `reasons`.
    pub fn send_when_possible(&mut self, body_bytes: usize, reasons: &[&str]) -> Result<()> {
        eventually("sends resume", || {
            let refusals = self.offer(1, body_bytes)?;
            assert_unavailable(&refusals, reasons);
            Ok(refusals.is_empty())
        })
    }

    pub fn pull(&mut self, offset: u64) -> Result<Reply> {
        self.client.pull(self.topic, self.id, offset as i64, |_| {});
        self.client.reply()
    }

    /// Everything that has not expired, following the broker's next offsets as a consumer does.
    pub fn read(&mut self) -> Result<Vec<Message>> {
        let (mut messages, mut offset) = (Vec::new(), 0);
        loop {
            let reply = self.pull(offset)?;
            match reply.head.code {
                response::SUCCESS => {
                    for record in reply.records()? {
                        messages.push(Message::read_from(&record)?);
                    }
                }
                response::PULL_NOT_FOUND => return Ok(messages),
                response::PULL_RETRY_IMMEDIATELY => {}
                // Expiry may overtake us.
                response::PULL_OFFSET_MOVED if offset < reply.number("minOffset")? => {
                    messages.clear()
                }
                response::PULL_OFFSET_MOVED => {}
                code => {
                    bail!("a pull at {offset} of {} got code {code}: {}", self.topic, reply.remark)
                }
            }
            let next = reply.number("nextBeginOffset")?;
            ensure!(next > offset, "a pull at {offset} of {} was sent to {next}", self.topic);
            offset = next;
        }
    }

    /// All that was acknowledged is there, and nothing else.
    pub fn assert_intact(&mut self) -> Result<()> {
        let stored = self.read()?;
        assert_same(self.topic, &stored, &self.acknowledged);
        Ok(())
    }

    /// The queue holds the newest of what was acknowledged, and nothing else. Returns how many.
    pub fn assert_newest_intact(&mut self) -> Result<usize> {
        let stored = self.read()?;
        let gone = self.acknowledged.len().saturating_sub(stored.len());
        assert_same(self.topic, &stored, &self.acknowledged[gone..]);
        Ok(stored.len())
    }

    pub fn offsets(&mut self) -> Result<Range<u64>> {
        let start = self.ask(request::GET_MIN_OFFSET, &[])?.number("offset")?;
        Ok(start..self.ask(request::GET_MAX_OFFSET, &[])?.number("offset")?)
    }

    pub fn wait_until_all_expired(&mut self) -> Result<()> {
        let end = self.acknowledged.len() as u64;
        eventually(&format!("all of {} expires", self.topic), || Ok(self.offsets()? == (end..end)))
    }

    pub fn commit(&mut self, offset: u64) -> Result<()> {
        let offset = offset.to_string();
        self.ask(request::UPDATE_CONSUMER_OFFSET, &[("commitOffset", &offset)]).map(drop)
    }

    pub fn committed(&mut self) -> Result<u64> {
        self.ask(request::QUERY_CONSUMER_OFFSET, &[])?.number("offset")
    }

    pub fn find_by_key(&mut self, message: Message) -> Result<Option<Message>> {
        let fields = [
            ("topic", self.topic),
            ("key", &label(self.topic, message.number)),
            ("maxNum", "9"),
            ("beginTimestamp", "0"),
            ("endTimestamp", &i64::MAX.to_string()),
        ];
        found(&self.client.call(request::QUERY_MESSAGE, &fields, b"")?)
    }

    pub fn find_by_id(&mut self, message: Message) -> Result<Option<Message>> {
        let fields = [("offset", &*message.handle.to_string())];
        found(&self.client.call(request::VIEW_MESSAGE_BY_ID, &fields, b"")?)
    }

    /// Every acknowledged message is found by offset, by key and by id.
    pub fn assert_found_every_way(&mut self) -> Result<()> {
        for message in self.acknowledged.clone() {
            assert_eq!(self.find_by_key(message)?, Some(message), "by key in {}", self.topic);
            assert_eq!(self.find_by_id(message)?, Some(message), "by id in {}", self.topic);
        }
        self.assert_intact()
    }

    fn ask(&mut self, code: i32, fields: &[(&'static str, &str)]) -> Result<Reply> {
        let id = self.id.to_string();
        let queue = [("consumerGroup", GROUP), ("topic", self.topic), ("queueId", &id)];
        self.client.call(code, &[&queue, fields].concat(), b"")?.success()
    }
}

fn found(reply: &Reply) -> Result<Option<Message>> {
    reply.records()?.first().map(Message::read_from).transpose()
}

/// Shows only the first difference, since the lists are long.
#[track_caller]
pub fn assert_same(topic: &str, stored: &[Message], expected: &[Message]) {
    for at in 0..stored.len().max(expected.len()) {
        assert_eq!(stored.get(at), expected.get(at), "stored and expected in {topic}");
    }
}

#[track_caller]
pub fn assert_unavailable(refusals: &[Reply], reasons: &[&str]) {
    for refusal in refusals {
        assert_eq!(refusal.head.code, response::SERVICE_NOT_AVAILABLE, "{}", refusal.remark);
        assert_mentions(&refusal.remark, reasons);
    }
}
