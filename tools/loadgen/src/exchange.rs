//! A closed loop of requests, for workloads that only have to say what to ask and check the answer.

use anyhow::{Context, Result, ensure};
use kerolox_wire::Frame;
use slab::Slab;

use crate::driver::{Workload, drive, nanoseconds};
use crate::report::Tally;
use crate::{Fault, Report, Target};

/// Requests that await replies on one connection.
const WINDOW: usize = 256;

pub(crate) trait Exchange {
    /// What has to be remembered of a request until its reply.
    type Call;

    /// Appends one request, if there is one to make.
    fn write(&mut self, connection: usize, opaque: i32, out: &mut Vec<u8>) -> Option<Self::Call>;

    fn handle(&mut self, call: Self::Call, reply: &Frame) -> Result<Step>;
}

pub(crate) enum Step {
    /// A message has been dealt with.
    Done { body_bytes: usize },
    /// A message has been given up on.
    Refused,
    /// The reply only leads to more requests.
    Continued,
}

impl Step {
    /// For a reply that says nothing but whether the request succeeded.
    pub fn of(reply: &Frame) -> Self {
        if reply.is_success() { Self::Done { body_bytes: 0 } } else { Self::Refused }
    }
}

/// Runs until so many messages are done or refused.
pub(crate) fn run(target: &Target, messages: u64, exchange: &mut impl Exchange) -> Result<Report> {
    let in_flight = (0..target.connections).map(|_| Slab::with_capacity(WINDOW)).collect();
    let timeout = nanoseconds(target.timeout);
    let tally = Tally::new();
    let mut calls = Calls { exchange, in_flight, left: messages, timeout, advanced_at: 0, tally };
    drive(target, &mut calls)?;
    Ok(calls.tally.report())
}

struct Calls<'a, E: Exchange> {
    exchange: &'a mut E,
    /// For each connection and by opaque, when a call was made.
    in_flight: Vec<Slab<(u64, E::Call)>>,
    left: u64,
    timeout: u64,
    advanced_at: u64,
    tally: Tally,
}

impl<E: Exchange> Workload for Calls<'_, E> {
    fn connections(&self) -> usize {
        self.in_flight.len()
    }

    fn write_requests(&mut self, connection: usize, now: u64, out: &mut Vec<u8>) {
        let in_flight = &mut self.in_flight[connection];
        while in_flight.len() < WINDOW
            && let Some(call) = self.exchange.write(connection, in_flight.vacant_key() as i32, out)
        {
            in_flight.insert((now, call));
        }
    }

    fn handle_reply(&mut self, connection: usize, now: u64, reply: &Frame) -> Result<()> {
        let (started, call) = self.in_flight[connection]
            .try_remove(reply.head.opaque as usize)
            .context("the broker answered a request that was not awaiting an answer")?;
        match self.exchange.handle(call, reply)? {
            Step::Done { body_bytes } => {
                self.tally.add_message(body_bytes, now);
                self.tally.add_latency(started, now);
            }
            Step::Refused => self.tally.add_refusal(reply),
            Step::Continued => return Ok(()),
        }
        (self.left, self.advanced_at) = (self.left.saturating_sub(1), now);
        Ok(())
    }

    fn poll_finished(&mut self, now: u64) -> Result<bool> {
        ensure!(now - self.advanced_at < self.timeout, Fault::Missing { count: self.left });
        Ok(self.left == 0)
    }

    fn progress(&self) -> (u64, u64) {
        self.tally.progress()
    }
}
