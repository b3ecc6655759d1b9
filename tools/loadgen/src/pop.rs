//! POP consumers, one to a connection. Like Java's, each keeps one pop open on all the queues, and
//! acknowledges every message with a request of its own.

use std::collections::VecDeque;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_wire::code::{request, response};
use kerolox_wire::pull::TAG_EXPRESSION;
use kerolox_wire::{Frame, record};

use crate::exchange::{self, Exchange, Step};
use crate::membership::new_group;
use crate::target::ask;
use crate::template::{BROKER_NAME, wall_ms};
use crate::verify::Verifier;
use crate::{Receipt, Report, Target};

/// The least that the Java client allows. Apache does part of an acknowledgement's work when this
/// has passed, which should not be in the middle of some other measurement.
const INVISIBLE: Duration = Duration::from_secs(5);
/// Time for a broker to bring back a message whose invisible time has run out.
const REVIVAL: Duration = Duration::from_secs(3);
const LONG_POLL: Duration = Duration::from_secs(15);
const ANY_QUEUE: i32 = -1;
const FROM_START: u32 = 0;

/// A group that has popped a topic.
pub struct Popped {
    /// It counts acknowledgements.
    pub report: Report,
    group: String,
}

impl Popped {
    /// Waits until any message whose acknowledgement was lost would have come back.
    pub fn anything_returns(&self, target: &Target) -> Result<bool> {
        let mut request = Vec::new();
        write_pop(target, &self.group, INVISIBLE + REVIVAL, 0, &mut request);
        ask(&mut target.connect()?, &request, has_messages)
    }
}

/// Pops and acknowledges, as a new group, a topic that holds the messages of one run.
pub fn pop(target: &Target, receipt: &Receipt) -> Result<Popped> {
    let mut poppers = Poppers {
        target,
        group: new_group(),
        members: (0..target.connections).map(|_| Popper::default()).collect(),
        verifier: Verifier::new(target),
        extra_info: String::new(),
    };
    let report = exchange::run(target, receipt.messages(), &mut poppers)?;
    poppers.verifier.check_complete(receipt)?;
    Ok(Popped { report, group: poppers.group })
}

fn write_pop(target: &Target, group: &str, wait: Duration, opaque: i32, out: &mut Vec<u8>) {
    target
        .request(out, request::POP_MESSAGE, opaque)
        .text("consumerGroup", group)
        .text("topic", &target.topic)
        .number("queueId", ANY_QUEUE)
        .number("maxMsgNums", 32)
        .number("invisibleTime", INVISIBLE.as_millis())
        .number("pollTime", wait.as_millis())
        .number("bornTime", wall_ms())
        .number("initMode", FROM_START)
        .text("expType", TAG_EXPRESSION)
        .text("exp", "*")
        .boolean("order", false)
        .text("bname", BROKER_NAME)
        .finish(&[]);
}

fn has_messages(reply: &Frame) -> Result<bool> {
    let code = reply.head.code;
    let empty = [response::POLLING_TIMEOUT, response::PULL_NOT_FOUND].contains(&code);
    ensure!(empty || reply.is_success(), "a pop got code {code}: {}", reply.remark_text());
    Ok(!empty)
}

/// The first offset that a reply has from a queue, out of entries of `0 queue offset`.
fn start_offset(entries: &str, queue: u32) -> Option<u64> {
    entries.split(';').find_map(|entry| {
        let (listed, start) = entry.strip_prefix("0 ")?.split_once(' ')?;
        start.parse().ok().filter(|_| listed.parse() == Ok(queue))
    })
}

/// What an acknowledgement has to repeat.
struct Lease {
    start: u64,
    pop_ms: u64,
    revive_queue: u32,
    queue: u32,
    offset: u64,
}

#[derive(Default)]
struct Popper {
    popping: bool,
    unacknowledged: VecDeque<Lease>,
}

enum Call {
    Pop { member: usize },
    Acknowledge,
}

struct Poppers<'a> {
    target: &'a Target,
    group: String,
    members: Vec<Popper>,
    verifier: Verifier<'a>,
    /// Reused for each acknowledgement.
    extra_info: String,
}

impl Poppers<'_> {
    fn write_acknowledgement(&mut self, lease: Lease, opaque: i32, out: &mut Vec<u8>) {
        let Lease { start, pop_ms, revive_queue, queue, offset } = lease;
        let invisible_ms = INVISIBLE.as_millis();
        self.extra_info.clear();
        write!(
            self.extra_info,
            "{start} {pop_ms} {invisible_ms} {revive_queue} 0 {BROKER_NAME} {queue} {offset}"
        )
        .expect("a string takes any text");
        self.target
            .request(out, request::ACK_MESSAGE, opaque)
            .text("consumerGroup", &self.group)
            .text("topic", &self.target.topic)
            .number("queueId", queue)
            .text("extraInfo", &self.extra_info)
            .number("offset", offset)
            .text("bname", BROKER_NAME)
            .finish(&[]);
    }

    fn take_records(&mut self, member: usize, reply: &Frame) -> Result<()> {
        let fields = reply.fields;
        let (pop_ms, revive_queue) = (fields.value("popTime")?, fields.value("reviveQid")?);
        let starts = fields.text("startOffsetInfo")?;
        for record in record::iter(reply.body) {
            let record = record.context("a popped record is damaged")?;
            // Its acknowledgement was slow, and it counts only once.
            if record.reconsume_times > 0 {
                continue;
            }
            let (queue, offset) = (record.queue_id, record.queue_offset);
            self.verifier.check(queue, offset, &record)?;
            let start = start_offset(starts, queue).context("a popped queue has no start")?;
            let lease = Lease { start, pop_ms, revive_queue, queue, offset };
            self.members[member].unacknowledged.push_back(lease);
        }
        Ok(())
    }
}

impl Exchange for Poppers<'_> {
    type Call = Call;

    fn write(&mut self, member: usize, opaque: i32, out: &mut Vec<u8>) -> Option<Call> {
        if let Some(lease) = self.members[member].unacknowledged.pop_front() {
            self.write_acknowledgement(lease, opaque, out);
            return Some(Call::Acknowledge);
        }
        if std::mem::replace(&mut self.members[member].popping, true) {
            return None;
        }
        write_pop(self.target, &self.group, LONG_POLL, opaque, out);
        Some(Call::Pop { member })
    }

    fn handle(&mut self, call: Call, reply: &Frame) -> Result<Step> {
        let Call::Pop { member } = call else { return Ok(Step::of(reply)) };
        self.members[member].popping = false;
        if has_messages(reply)? {
            self.take_records(member, reply)?;
        }
        Ok(Step::Continued)
    }
}
