//! Produces. They are read here and not by `kafka-protocol`, which would copy each batch.
//!
//! A reply is written out as its request is read, and each partition's outcome is filled in when it is known.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use bytes::BufMut;
use kerolox_broker::{Actions, Destination, Error, Placed, Sender, Topic};
use kerolox_messaging::MAX_MESSAGE_BYTES;
use kerolox_runtime::{Condition, Now, next_moment};
use kerolox_wire::Cursor;

use crate::batch::{
    HEADER_BYTES, Header, MAX_PLAIN_BYTES, Record, Unreadable, attribute, decompress,
};
use crate::fault::{Code, Fault, code_of, require};
use crate::format::{FORMAT, MAX_RECORDS};
use crate::reach::place_in;
use crate::requests::{Head, MAX_PARTITIONS};
use crate::session::{Closing, Session};

/// A connection's next request waits while its unsent replies take this much.
const MAX_REPLY_BYTES: usize = 1 << 20;
/// Once it has looked through this much, it lets the core's other connections go on.
const CHECKED_PER_TURN_BYTES: usize = 16 << 20;
/// After so many turns, the rest of a request's batches are left for a retry.
const MAX_TURNS: u32 = 16;

#[derive(Default)]
pub(crate) struct Produces {
    replies: RefCell<VecDeque<Reply>>,
    /// The number of the first of them. It wraps.
    first: Cell<u32>,
    reply_bytes: Cell<usize>,
    checked_bytes: Cell<usize>,
    has_had_any: Cell<bool>,
    answered: Condition,
}

struct Reply {
    frame: Vec<u8>,
    /// Its appends that have yet to end, and one more while its request is being read.
    awaited: usize,
    is_wanted: bool,
    has_fault: bool,
}

/// One partition's batch, which may be stored.
struct Checked<'a> {
    batch: &'a [u8],
    /// If its own is not right.
    header: Option<Header>,
    dated_ms: i64,
}

impl Produces {
    pub fn has_had_any(&self) -> bool {
        self.has_had_any.get()
    }

    pub async fn until_answered(&self) {
        self.answered.until(|| self.replies.borrow().is_empty()).await;
    }

    fn with_reply<R>(&self, number: u32, change: impl FnOnce(&mut Reply) -> R) -> R {
        change(&mut self.replies.borrow_mut()[number.wrapping_sub(self.first.get()) as usize])
    }
}

/// Each topic's name and its partitions' batches, in turn.
enum Item<'a> {
    Topic(&'a str, usize),
    Partition(i32, &'a [u8]),
}

/// Returns `acks`, the number of topics, and the items.
fn parse(frame: &[u8]) -> Option<(i16, usize, Vec<Item<'_>>)> {
    let (mut cursor, mut items) = (Cursor(frame.get(8..)?), Vec::new());
    // The client's id, and the transaction's. A batch names its producer itself.
    for _ in 0..2 {
        let length = cursor.i16()?.max(0);
        cursor.bytes(length as usize)?;
    }
    let (acks, _timeout_ms, topics) =
        (cursor.i16()?, cursor.i32()?, usize::try_from(cursor.i32()?).ok()?);
    for _ in 0..topics {
        let (name, count) =
            (str::from_utf8(cursor.short_bytes()?).ok()?, usize::try_from(cursor.i32()?).ok()?);
        (items.len() + count < MAX_PARTITIONS).then(|| items.push(Item::Topic(name, count)))?;
        for _ in 0..count {
            let (index, length) = (cursor.i32()?, cursor.i32()?.max(0));
            items.push(Item::Partition(index, cursor.bytes(length as usize)?));
        }
    }
    cursor.0.is_empty().then_some((acks, topics, items))
}

fn too_much() -> Fault {
    Fault::new(
        Code::RequestTimedOut,
        "the request's other batches have decompressed to 256 MiB; send this again",
    )
}

impl Session {
    pub async fn produce(self: &Rc<Self>, head: Head, frame: &[u8]) -> Result<(), Closing> {
        let produces = &self.produces;
        if !(3..=8).contains(&head.version) || !self.login.borrow().is_done() {
            return Err(Closing::because(
                "it produces before it has logged in, or in a version other than 3 to 8",
            ));
        }
        let (acks, topics, items) =
            parse(frame).ok_or_else(|| Closing::because("a produce is malformed"))?;
        // Nothing showed that this connection sends until it had been read.
        if !produces.has_had_any.replace(true) {
            self.messaging.broker.credit().await;
        }
        produces.answered.until(|| produces.reply_bytes.get() < MAX_REPLY_BYTES).await;
        let number = produces.first.get().wrapping_add(produces.replies.borrow().len() as u32);
        let mut frame = Vec::with_capacity(128);
        [0, head.correlation_id, topics as i32].into_iter().for_each(|it| frame.put_i32(it));
        produces.replies.borrow_mut().push_back(Reply {
            frame,
            awaited: 1,
            is_wanted: acks != 0,
            has_fault: false,
        });
        let (mut topic, mut has_left_a_gap) = (Err(Fault::new(Code::InvalidRequest, "")), false);
        let mut turns = 0;
        for item in items {
            match item {
                Item::Topic(name, count) => {
                    topic = if turns < MAX_TURNS {
                        self.writable_topic(name, acks)
                    } else {
                        Err(too_much())
                    };
                    produces.with_reply(number, |Reply { frame, .. }| {
                        put_text(name, frame);
                        frame.put_i32(count as i32);
                    });
                }
                Item::Partition(index, batch) => {
                    let is_first =
                        || Header::split(batch).is_some_and(|(it, _)| it.base_sequence == 0);
                    let fault = self.store((&topic, index), batch, (number, head.version));
                    has_left_a_gap |= fault.is_some_and(|code| code.is_retriable() && is_first());
                }
            }
            if produces.checked_bytes.get() >= CHECKED_PER_TURN_BYTES {
                produces.checked_bytes.set(0);
                turns += 1;
                topic =
                    topic.and_then(|it| if turns < MAX_TURNS { Ok(it) } else { Err(too_much()) });
                next_moment().await;
            }
        }
        produces.with_reply(number, |Reply { frame, .. }| {
            // The throttle's time.
            frame.put_i32(0);
            let length = frame.len() as u32 - 4;
            frame[..4].copy_from_slice(&length.to_be_bytes());
            produces.reply_bytes.update(|bytes| bytes + frame.len());
        });
        self.count_down(number);
        // A new producer may start at any sequence, so its second batch would be stored ahead of its first.
        if has_left_a_gap { Err(Closing(None)) } else { Ok(()) }
    }

    fn writable_topic(&self, name: &str, acks: i16) -> Result<Arc<Topic>, Fault> {
        require((-1..=1).contains(&acks), Code::InvalidRequiredAcks, "acks is 0, 1 or all")?;
        let topic = self.topic(name, Actions::PUB)?;
        let may_write = topic.settings.writable && self.messaging.allows_writes();
        require(
            may_write,
            Code::TopicAuthorizationFailed,
            "the topic or the broker is closed to writes",
        )?;
        Ok(topic)
    }

    /// Adds the partition to its reply, and returns the code that it was refused with.
    fn store(
        self: &Rc<Self>,
        (topic, index): (&Result<Arc<Topic>, Fault>, i32),
        batch: &[u8],
        (number, version): (u32, i16),
    ) -> Option<Code> {
        let at = self.produces.with_reply(number, |reply| reply.frame.len() + 4);
        let stored = place_in(topic, index).and_then(|place| {
            let topic = topic.as_deref().map_err(Fault::clone)?;
            // An operator is draining it, and will then hide it.
            require(
                (index as u32) < topic.settings.write_queues,
                Code::PolicyViolation,
                "the partition is past writeQueueNums",
            )?;
            let Checked { batch, header, dated_ms } = self.check_batch(topic, batch)?;
            let ticket = (self.clone() as Rc<dyn Sender>, u64::from(number) << 32 | at as u64);
            self.messaging.broker.append(
                Destination { place, format: FORMAT, hold: None },
                ticket,
                |out| {
                    match header {
                        Some(header) => header.write(&batch[HEADER_BYTES..], out),
                        None => out.extend_from_slice(batch),
                    }
                    Ok::<_, Fault>(())
                },
            )?;
            Ok(dated_ms)
        });
        let (dated_ms, fault) =
            stored.map_or_else(|fault| (-1, Some(fault)), |dated_ms| (dated_ms, None));
        self.produces.with_reply(number, |reply| {
            reply.awaited += usize::from(fault.is_none());
            reply.has_fault |= fault.is_some();
            let frame = &mut reply.frame;
            frame.put_i32(index);
            frame.put_i16(fault.as_ref().map_or(0, |it| it.code.code()));
            // Its offset, its date, and the partition's first offset.
            [-1, dated_ms, -1]
                .into_iter()
                .take(if version >= 5 { 3 } else { 2 })
                .for_each(|it| frame.put_i64(it));
            if version >= 8 {
                frame.put_i32(0);
                match &fault {
                    Some(fault) => put_text(&fault.reason, frame),
                    None => frame.put_i16(-1),
                }
            }
        });
        fault.map(|fault| fault.code)
    }

    fn check_batch<'a>(&self, topic: &Topic, batch: &'a [u8]) -> Result<Checked<'a>, Fault> {
        let invalid = |reason| Fault::new(Code::InvalidRecord, reason);
        let whole =
            Header::split(batch).filter(|(_, stored)| HEADER_BYTES + stored.len() == batch.len());
        let (&sent, stored) =
            whole.ok_or_else(|| invalid("a partition takes one whole batch of format 2"))?;
        let limit = topic
            .settings
            .max_bundle_bytes
            .map_or(self.messaging.settings.max_message_bytes, |it| it as usize);
        let reason = format_args!("a batch has at most {limit} bytes and {MAX_RECORDS} records");
        require(
            batch.len() <= limit && sent.records <= MAX_RECORDS,
            Code::MessageTooLarge,
            reason,
        )?;
        require(sent.is_intact(batch), Code::CorruptMessage, "the batch fails its checksum")?;
        let is_marked =
            sent.producer_id >= 0 && sent.producer_epoch >= 0 && sent.base_sequence >= 0;
        let is_unmarked = sent.producer_id < 0 && !sent.has(attribute::TRANSACTIONAL);
        let is_sound = (is_marked || is_unmarked)
            && !sent.has(!attribute::ALL | attribute::CONTROL | attribute::DATED_BY_BROKER);
        require(is_sound, Code::InvalidRecord, "the batch's attributes or producer make no sense")?;
        if sent.has(attribute::TRANSACTIONAL) {
            let name = self
                .messaging
                .broker
                .catalog()
                .transactions
                .name_of(sent.producer_id.get())
                .cloned();
            name.map_or(Ok(()), |name| self.check_transactional_id(&name))?;
        }

        let plain = decompress(&sent, stored);
        self.produces
            .checked_bytes
            .update(|it| it + plain.as_ref().map_or(MAX_PLAIN_BYTES, |it| it.len()));
        let plain = plain.map_err(|unreadable| match unreadable {
            Unreadable::Malformed => invalid("the batch cannot be decompressed"),
            Unreadable::TooLong => {
                Fault::new(Code::MessageTooLarge, "a batch decompresses to at most 32 MiB")
            }
        })?;
        let (mut rest, mut latest_ms, needs_keys) =
            (&*plain, i64::MIN, topic.settings.retention.compaction.is_some());
        for delta in 0..=sent.last_offset_delta.get() {
            let before = rest.len();
            let record = Record::parse(&mut rest).filter(|it| it.offset_delta == i64::from(delta));
            let record =
                record.ok_or_else(|| invalid("a record is malformed, missing or out of order"))?;
            require(
                record.key.is_some() || !needs_keys,
                Code::InvalidRecord,
                "a compacted topic takes only records with keys",
            )?;
            // RocketMQ's consumers are given it alone and decompressed, and may have it stored again.
            require(
                before - rest.len() <= MAX_MESSAGE_BYTES,
                Code::MessageTooLarge,
                "a record has at most 15 MiB",
            )?;
            latest_ms = latest_ms.max(sent.time_of(&record));
        }
        let is_counted = rest.is_empty()
            && u64::from(sent.records.get()) == u64::from(sent.last_offset_delta.get()) + 1;
        require(
            is_counted,
            Code::InvalidRecord,
            "the batch does not have as many records as it says",
        )?;

        let (mut header, mut dated_ms) = (sent, -1);
        if topic.settings.dates_bundles {
            dated_ms = Now::read().wall_ms as i64;
            latest_ms = dated_ms;
            header.attributes |= attribute::DATED_BY_BROKER;
        }
        // Some clients leave it out, and a search by time goes by it.
        header.latest_ms.set(latest_ms);
        Ok(Checked {
            batch,
            header: (dated_ms >= 0 || sent.latest_ms != latest_ms).then_some(header),
            dated_ms,
        })
    }

    fn count_down(&self, number: u32) {
        let produces = &self.produces;
        produces.with_reply(number, |reply| reply.awaited -= 1);
        while let Some(reply) =
            produces.replies.borrow_mut().pop_front_if(|reply| reply.awaited == 0)
        {
            produces.first.update(|first| first.wrapping_add(1));
            produces.reply_bytes.update(|bytes| bytes - reply.frame.len());
            match (reply.is_wanted, reply.has_fault) {
                (true, _) => self.connection.write(|out| out.extend_from_slice(&reply.frame)),
                // It is the only way to tell such a producer.
                (false, true) => self.connection.finish(),
                (false, false) => {}
            }
            produces.answered.changed();
        }
    }
}

impl Sender for Session {
    fn appended(&self, ticket: u64, result: Result<Placed, &Error>) {
        let (number, at) = ((ticket >> 32) as u32, ticket as u32 as usize);
        self.produces.with_reply(number, |reply| {
            let mut outcome = &mut reply.frame[at..];
            outcome.put_i16(result.err().map_or(0, |error| code_of(error).code()));
            outcome.put_i64(result.map_or(-1, |placed| placed.first_offset as i64));
            reply.has_fault |= result.is_err();
        });
        self.count_down(number);
    }
}

pub(crate) fn put_text(text: &str, out: &mut Vec<u8>) {
    out.put_i16(text.len() as i16);
    out.put_slice(text.as_bytes());
}
