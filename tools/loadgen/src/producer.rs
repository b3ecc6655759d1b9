//! The sending workload.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kerolox_wire::send::SendReply;
use kerolox_wire::{Frame, MAX_FRAME_BYTES};
use slab::Slab;

use crate::body::{Bodies, MIN_BODY_BYTES, Stamp};
use crate::driver::{Workload, nanoseconds};
use crate::held::write_commit;
use crate::report::Tally;
use crate::template::{BornTime, FIRST_OPAQUE, Template};
use crate::{Fault, Kind, Receipt, Sent, Target};

/// Enough for a write's fixed cost to vanish, and little enough that replies are read in between.
const WRITE_BYTES: usize = 128 << 10;
/// The Java client's own limit. An open loop that reaches it falls behind, which its latency shows.
const MAX_IN_FLIGHT: usize = 65_535;

#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub body_bytes: usize,
    pub pace: Pace,
    pub limit: Limit,
}

#[derive(Debug, Clone, Copy)]
pub enum Pace {
    /// A closed loop: this many sends await replies, over all connections.
    InFlight(usize),
    /// An open loop: sends start on schedule however the broker is doing.
    PerSecond(u64),
}

/// Sending stops at whichever comes first. Refused sends count towards it, and are not retried.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub sends: u64,
    pub duration: Duration,
}

impl Limit {
    pub fn sends(sends: u64) -> Self {
        Self { sends, duration: Duration::MAX }
    }

    pub fn duration(duration: Duration) -> Self {
        Self { sends: u64::MAX, duration }
    }
}

/// The reply to one send.
#[derive(Debug, Clone, Copy)]
pub struct Answer {
    /// When the send started, or should have.
    pub due: Instant,
    pub latency: Duration,
}

/// Is told of each reply as it comes. Sending stops once the receiver has been dropped.
pub type Watcher = Sender<Answer>;

/// One connection's share of the load.
struct Lane {
    window: usize,
    in_flight: Slab<Stamp>,
    /// In an open loop, the place of this lane's next send in the schedule that all lanes share.
    turn: u64,
    /// One-way requests that have yet to be written.
    commits: Vec<u8>,
}

pub(crate) struct Producer<'a> {
    target: &'a Target,
    load: Load,
    deadline: u64,
    /// For each queue: of a message that no filter selects, and of one that they do.
    templates: Vec<[Template; 2]>,
    bodies: Bodies,
    lanes: Vec<Lane>,
    next_sequence: u64,
    /// The last reply, or the last moment at which none was owed.
    heard_at: u64,
    tally: Tally,
    watcher: Option<Watcher>,
    pub receipt: Receipt,
}

impl<'a> Producer<'a> {
    pub fn new(target: &'a Target, load: &Load, kind: Kind) -> Result<Self> {
        target.check()?;
        let in_flight = match load.pace {
            Pace::InFlight(in_flight) => in_flight,
            Pace::PerSecond(rate) => {
                ensure!(rate > 0, "the rate must be at least 1");
                MAX_IN_FLIGHT
            }
        };
        ensure!((1..=MAX_IN_FLIGHT).contains(&in_flight), "1 to {MAX_IN_FLIGHT} can be in flight");
        let longest_header = Template::new(target, target.queues, 0, 0, kind, true).header_bytes();
        let sizes = MIN_BODY_BYTES..=MAX_FRAME_BYTES - longest_header;
        ensure!(
            sizes.contains(&load.body_bytes),
            "a body is {} to {} bytes",
            sizes.start(),
            sizes.end()
        );

        let receipt = Receipt::new(target, kind)?;
        let template = |queue| {
            [false, true].map(|matching| {
                Template::new(target, queue, receipt.run, load.body_bytes, kind, matching)
            })
        };
        let lanes = target.connections.min(in_flight);
        let lane = |index: usize| {
            let window = (in_flight + index) / lanes;
            Lane {
                window,
                in_flight: Slab::with_capacity(window),
                turn: index as u64,
                commits: Vec::new(),
            }
        };
        let mut bodies = Bodies::default();
        bodies.prepare(load.body_bytes);
        Ok(Self {
            target,
            load: *load,
            deadline: nanoseconds(load.limit.duration),
            templates: (0..target.queues).map(template).collect(),
            bodies,
            lanes: (0..lanes).map(lane).collect(),
            next_sequence: 0,
            heard_at: 0,
            tally: Tally::new(),
            watcher: None,
            receipt,
        })
    }

    pub fn watched_by(self, watcher: Watcher) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    fn tell_watcher(&mut self, started: u64, now: u64) {
        let Some(watcher) = &self.watcher else { return };
        let latency = Duration::from_nanos(now - started);
        if watcher.send(Answer { due: Instant::now() - latency, latency }).is_err() {
            self.deadline = 0;
        }
    }

    pub fn finish(self) -> Sent {
        Sent { report: self.tally.report(), receipt: self.receipt }
    }

    /// When the lane's next send should start, unless the lane is full or the run is over.
    fn next_start(&self, lane: &Lane, now: u64) -> Option<u64> {
        let start = match self.load.pace {
            Pace::InFlight(_) => now,
            Pace::PerSecond(rate) => {
                (u128::from(lane.turn) * 1_000_000_000 / u128::from(rate)) as u64
            }
        };
        let within_limit = self.next_sequence < self.load.limit.sends && start < self.deadline;
        (within_limit && lane.in_flight.len() < lane.window).then_some(start)
    }
}

impl Workload for Producer<'_> {
    fn connections(&self) -> usize {
        self.lanes.len()
    }

    fn write_requests(&mut self, connection: usize, now: u64, out: &mut Vec<u8>) {
        out.append(&mut self.lanes[connection].commits);
        let (lanes, mut born) = (self.lanes.len() as u64, None);
        while out.len() < WRITE_BYTES
            && let Some(started) = self.next_start(&self.lanes[connection], now)
            && started <= now
        {
            let stamp = Stamp { run: self.receipt.run, sequence: self.next_sequence, started };
            let lane = &mut self.lanes[connection];
            let opaque = FIRST_OPAQUE + lane.in_flight.insert(stamp) as i32;
            let matching = self.receipt.kind.matches(stamp.sequence, self.target.queues);
            let template =
                &self.templates[stamp.queue(self.target.queues) as usize][usize::from(matching)];
            template.write(opaque, *born.get_or_insert_with(BornTime::now), stamp, out);
            self.bodies.write(stamp, self.load.body_bytes, out);
            lane.turn += lanes;
            self.next_sequence += 1;
        }
    }

    fn handle_reply(&mut self, connection: usize, now: u64, reply: &Frame) -> Result<()> {
        let slot = reply.head.opaque.wrapping_sub(FIRST_OPAQUE) as usize;
        let stamp = self.lanes[connection].in_flight.try_remove(slot);
        let stamp = stamp.context("the broker answered a send that was not awaiting an answer")?;
        self.heard_at = now;
        self.tell_watcher(stamp.started, now);
        if !reply.is_success() {
            self.tally.add_refusal(reply);
            return Ok(());
        }
        let stored = SendReply::parse(reply.fields)?;
        let (queue, offset) = (stored.queue_id, stored.first_offset);
        ensure!(queue == stamp.queue(self.target.queues), Fault::WrongQueue { queue, offset });
        match self.receipt.kind {
            Kind::Transactional => {
                write_commit(self.target, stamp, &stored, &mut self.lanes[connection].commits)?;
            }
            Kind::Delayed(_)
                if (stamp.sequence + 1).is_multiple_of(self.target.recall_sampling) =>
            {
                let handle = reply.fields.optional_text("recallHandle")?;
                self.receipt.recall_sample.extend(handle.map(str::to_owned));
            }
            _ => {}
        }
        self.receipt.add(stamp.sequence, queue, offset);
        self.tally.add_message(self.load.body_bytes, now);
        self.tally.add_latency(stamp.started, now);
        Ok(())
    }

    fn next_due(&self, connection: usize) -> Option<u64> {
        let scheduled = matches!(self.load.pace, Pace::PerSecond(_));
        self.next_start(&self.lanes[connection], 0).filter(|_| scheduled)
    }

    fn poll_finished(&mut self, now: u64) -> Result<bool> {
        let owed: usize = self.lanes.iter().map(|lane| lane.in_flight.len()).sum();
        if owed == 0 {
            self.heard_at = now;
            let is_done =
                |lane: &Lane| lane.commits.is_empty() && self.next_start(lane, now).is_none();
            return Ok(self.lanes.iter().all(is_done));
        }
        let timeout = self.target.timeout;
        ensure!(
            now - self.heard_at < nanoseconds(timeout),
            "no reply to {owed} sends for {timeout:?}"
        );
        Ok(false)
    }

    fn progress(&self) -> (u64, u64) {
        self.tally.progress()
    }
}
