//! The reading workload. Like Java's push consumer, it keeps one long poll open on each queue and
//! commits its progress with every pull.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use kerolox_wire::code::{request, response};
use kerolox_wire::pull::{PullReply, PullRequest, TAG_EXPRESSION};
use kerolox_wire::{Frame, record};

use crate::body::Stamp;
use crate::driver::{Workload, nanoseconds};
use crate::membership::SUBSCRIPTION_VERSION;
use crate::report::Tally;
use crate::target::GROUP;
use crate::template::BROKER_NAME;
use crate::verify::Verifier;
use crate::{Fault, Kind, Member, Receipt, Report, Target};

const LONG_POLL_MS: u64 = 15_000;

/// A stored message, as later requests name it.
#[derive(Debug, Clone, Copy)]
pub struct Listed {
    pub(crate) handle: u64,
    pub(crate) stamp: Stamp,
}

pub(crate) fn long_poll(
    topic: &str,
    queue_id: u32,
    offset: u64,
    max_messages: u32,
) -> PullRequest<'_> {
    PullRequest {
        group: GROUP,
        topic,
        queue_id,
        offset: offset as i64,
        max_messages,
        max_bytes: None,
        commit_offset: Some(offset),
        wait_ms: LONG_POLL_MS,
        // With the expression in each pull, there is no need for heartbeats.
        expression: Some("*"),
        expression_type: TAG_EXPRESSION,
        subscription_version: 0,
    }
}

/// As one group sees it.
struct Queue {
    /// The offsets still to be read.
    unread: Range<u64>,
    /// When the pull that is in flight was sent.
    pulled_at: Option<u64>,
}

struct Group<'a> {
    name: String,
    queues: Vec<Queue>,
    verifier: Verifier<'a>,
}

pub(crate) struct Consumer<'a> {
    target: &'a Target,
    messages_per_pull: u32,
    groups: Vec<Group<'a>>,
    /// The run whose messages are timed from send to arrival. Without one, pulls are timed.
    live_run: Option<u64>,
    /// How long the live run's messages are meant to take, which their latency leaves out.
    delay: u64,
    /// How many of them took less.
    pub early: u64,
    /// Whose subscription filters the pulls, and what it has to choose from.
    selection: Option<(&'a Member, Kind)>,
    /// Every message read, if they are wanted.
    pub listed: Option<Vec<Listed>>,
    /// When the last message arrived or, if later, when the end of the queues became known.
    advanced_at: u64,
    tally: Tally,
}

impl<'a> Consumer<'a> {
    pub fn of_backlog(
        target: &'a Target,
        messages_per_pull: u32,
        offsets: &[Range<u64>],
    ) -> Result<Self> {
        target.check()?;
        ensure!(messages_per_pull > 0, "a pull must ask for at least one message");
        let queue = |unread: &Range<u64>| Queue { unread: unread.clone(), pulled_at: None };
        let group = |number| Group {
            name: if number == 0 { GROUP.into() } else { format!("{GROUP}-{number}") },
            queues: offsets.iter().map(queue).collect(),
            verifier: Verifier::new(target),
        };
        Ok(Self {
            target,
            messages_per_pull,
            groups: (0..target.groups).map(group).collect(),
            live_run: None,
            delay: 0,
            early: 0,
            selection: None,
            listed: None,
            advanced_at: 0,
            tally: Tally::new(),
        })
    }

    /// Follows the queues from their present ends, until told where to [stop](Self::stop_after).
    pub fn of_live_run(target: &'a Target, messages_per_pull: u32, run: &Receipt) -> Result<Self> {
        let future: Vec<_> = target.offsets()?.iter().map(|held| held.end..u64::MAX).collect();
        let delay = if let Kind::Delayed(delay) = run.kind { nanoseconds(delay) } else { 0 };
        Ok(Self {
            live_run: Some(run.run),
            delay,
            ..Self::of_backlog(target, messages_per_pull, &future)?
        })
    }

    pub fn filtered(self, member: &'a Member, kind: Kind) -> Self {
        Self { selection: Some((member, kind)), ..self }
    }

    pub fn stop_after(&mut self, receipt: &Receipt, now: u64) {
        let groups = self.groups.iter_mut();
        for (queue, acknowledged) in
            groups.flat_map(|it| it.queues.iter_mut().zip(receipt.offsets()))
        {
            queue.unread.end = acknowledged.end;
        }
        self.advanced_at = now;
    }

    pub fn finish(self, receipt: Option<&Receipt>) -> Result<Report> {
        let (count, report) = (self.unread(), self.tally.report());
        let mut outcome = if count > 0 { Err(Fault::Missing { count }) } else { Ok(()) };
        if let Some(receipt) = receipt {
            outcome = self
                .groups
                .into_iter()
                .try_for_each(|it| it.verifier.check_complete(receipt))
                .and(outcome);
        }
        match report.refusals.first_key_value() {
            Some((code, refusal)) => outcome.with_context(|| {
                format!("pulls were refused with code {code}: {}", refusal.first_remark)
            })?,
            None => outcome?,
        }
        Ok(report)
    }

    fn unread(&self) -> u64 {
        self.queues().map(|queue| queue.unread.end.saturating_sub(queue.unread.start)).sum()
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.groups.iter().flat_map(|group| &group.queues)
    }

    fn connections_per_group(&self) -> usize {
        self.target.connections.min(self.groups[0].queues.len())
    }

    fn take_records(
        &mut self,
        (group, queue): (usize, u32),
        now: u64,
        records: &[u8],
    ) -> Result<(), Fault> {
        let Group { queues, verifier, .. } = &mut self.groups[group];
        let next = &mut queues[queue as usize].unread.start;
        for record in record::iter(records) {
            let record = record.ok_or(Fault::Corrupt { queue, offset: *next })?;
            if self.selection.is_some() {
                *next = record.queue_offset.max(*next);
            }
            let stamp = verifier.check(queue, *next, &record)?;
            if self
                .selection
                .is_some_and(|(_, kind)| !kind.matches(stamp.sequence, self.target.queues))
            {
                return Err(Fault::Unwanted { queue, offset: *next });
            }
            if let Some(listed) = &mut self.listed {
                listed.push(Listed { handle: record.handle, stamp });
            }
            *next += 1;
            self.advanced_at = now;
            match self.live_run {
                Some(run) if run != stamp.run => continue,
                Some(_) => {
                    let due = stamp.started + self.delay;
                    self.early += u64::from(now < due);
                    self.tally.add_latency(due, now);
                }
                None => {}
            }
            self.tally.add_message(record.body.len(), now);
        }
        Ok(())
    }
}

impl Workload for Consumer<'_> {
    fn connections(&self) -> usize {
        self.groups.len() * self.connections_per_group()
    }

    fn write_requests(&mut self, connection: usize, now: u64, out: &mut Vec<u8>) {
        let each = self.connections_per_group();
        let Group { name, queues, .. } = &mut self.groups[connection / each];
        for (id, queue) in queues.iter_mut().enumerate().skip(connection % each).step_by(each) {
            if queue.pulled_at.is_some() || queue.unread.is_empty() {
                continue;
            }
            queue.pulled_at = Some(now);
            let Range { start, end } = queue.unread;
            let max_messages = (end - start).min(self.messages_per_pull.into()) as u32;
            let usual = long_poll(&self.target.topic, id as u32, start, max_messages);
            let mut pull = PullRequest { group: name, ..usual };
            // A filter goes by heartbeat, or Apache would compile it for every pull.
            if let Some((member, _)) = self.selection {
                (pull.group, pull.expression) = (&member.group, None);
                pull.expression_type = member.filter.expression_type();
                pull.subscription_version = SUBSCRIPTION_VERSION;
            }
            let frame = self.target.request(out, request::PULL_MESSAGE, id as i32);
            pull.write(frame).text("bname", BROKER_NAME).finish(&[]);
        }
    }

    fn handle_reply(&mut self, connection: usize, now: u64, reply: &Frame) -> Result<()> {
        let (group, queue) = (connection / self.connections_per_group(), reply.head.opaque as u32);
        let pulled_at = self.groups[group]
            .queues
            .get_mut(queue as usize)
            .and_then(|queue| queue.pulled_at.take());
        let pulled_at =
            pulled_at.context("the broker answered a pull that was not awaiting an answer")?;
        match reply.head.code {
            response::SUCCESS => {
                self.take_records((group, queue), now, reply.body)?;
                if self.live_run.is_none() {
                    self.tally.add_latency(pulled_at, now);
                }
            }
            response::PULL_NOT_FOUND
            | response::PULL_RETRY_IMMEDIATELY
            | response::PULL_OFFSET_MOVED => {}
            _ => {
                self.tally.add_refusal(reply);
                return Ok(());
            }
        }
        // Real clients go on from the broker's figure, so a wrong one skips or repeats messages.
        let next = &mut self.groups[group].queues[queue as usize].unread.start;
        let found = PullReply::parse(reply.fields)?.next_offset;
        if self.selection.is_some() {
            *next = found.max(*next);
        }
        let expected = *next;
        ensure!(found == expected, Fault::NotDense { queue, expected, found });
        Ok(())
    }

    /// Gives up quietly, and leaves it to [`Consumer::finish`] to say what is missing.
    fn poll_finished(&mut self, now: u64) -> Result<bool> {
        let is_all_read = self.queues().all(|queue| queue.unread.is_empty());
        Ok(is_all_read || now - self.advanced_at >= nanoseconds(self.target.timeout))
    }

    fn progress(&self) -> (u64, u64) {
        self.tally.progress()
    }
}
