//! A core's sends on their way to the logs: gathered into one batch for each, and matched with
//! their senders when the batch comes back.

use std::cell::Cell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use kerolox_runtime::steady_us;
use kerolox_store::{Batch, FormatId, LogId, Placed, WriteError};

use crate::{Error, Hold, Latencies, Place};

/// A core stops taking sends while this much of them is unanswered.
const CREDIT_BYTES: usize = 16 << 20;
const FULL_BATCH_BYTES: usize = 256 << 10;
const SPARE_BATCHES: usize = 16;
const SPARE_BATCH_BYTES: usize = 4 * FULL_BATCH_BYTES;

/// Hears how its sends ended. It must not call the broker from here.
pub trait Sender {
    /// `request` is whatever it gave to [`crate::Broker::append`].
    fn appended(&self, request: u64, result: Result<Placed, &Error>);
}

#[derive(Default)]
pub(crate) struct Awaited {
    result: Cell<Option<Result<Placed, Error>>>,
    waiter: Cell<Option<Waker>>,
}

impl Sender for Awaited {
    fn appended(&self, _: u64, result: Result<Placed, &Error>) {
        self.result.set(Some(result.map_err(Error::clone)));
        self.waiter.take().into_iter().for_each(Waker::wake);
    }
}

/// An append that is on its way.
pub struct Storing(pub(crate) Rc<Awaited>);

impl Future for Storing {
    type Output = Result<Placed, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.0.result.take().map_or_else(
            || {
                self.0.waiter.set(Some(context.waker().clone()));
                Poll::Pending
            },
            Poll::Ready,
        )
    }
}

/// Where an append goes, and how.
#[derive(Clone, Copy)]
pub struct Destination {
    pub place: Place,
    pub format: FormatId,
    /// With one, the append is a single record, which joins its queue when the hold ends.
    pub hold: Option<Hold>,
}

type Tickets = Vec<(Rc<dyn Sender>, u64)>;

#[derive(Default)]
struct Lane {
    batch: Batch,
    tickets: Tickets,
    opened_us: u64,
    /// The length of the last batch, up to that of a full one.
    last_bytes: usize,
    /// For the batches that are away, with when each was opened. A log returns them in order.
    away: VecDeque<(Tickets, u64)>,
}

pub(crate) struct Appends {
    /// By log id.
    lanes: Vec<Lane>,
    unsent: Vec<LogId>,
    spare: Vec<(Batch, Tickets)>,
    unanswered_bytes: usize,
    pub latencies: Latencies,
}

impl Appends {
    pub fn new(logs: u16) -> Self {
        let lanes = (0..=logs).map(|_| Lane::default()).collect();
        Self {
            lanes,
            unsent: Vec::new(),
            spare: Vec::new(),
            unanswered_bytes: 0,
            latencies: Latencies::default(),
        }
    }

    pub fn has_credit(&self) -> bool {
        self.unanswered_bytes < CREDIT_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.unanswered_bytes == 0
    }

    /// Returns whether the batch is now full, and should go without waiting for more.
    #[inline]
    pub fn push<E>(
        &mut self,
        Destination { place, format, hold }: Destination,
        ticket: (Rc<dyn Sender>, u64),
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let lane = &mut self.lanes[usize::from(place.log.0)];
        if lane.tickets.is_empty() && lane.batch.capacity_bytes() == 0 {
            // Growing by doubling would copy it all once more.
            let new = || (Batch::with_capacity(lane.last_bytes + lane.last_bytes / 4), Vec::new());
            (lane.batch, lane.tickets) = self.spare.pop().unwrap_or_else(new);
        }
        let before = lane.batch.length_bytes();
        lane.batch.push(place.queue, format, hold.map(Hold::encode), write)?;
        if before == 0 {
            self.unsent.push(place.log);
            lane.opened_us = steady_us();
        }
        lane.tickets.push(ticket);
        self.unanswered_bytes += lane.batch.length_bytes() - before;
        Ok(lane.batch.length_bytes() >= FULL_BATCH_BYTES)
    }

    pub fn poll_batch(&mut self) -> Option<(LogId, Batch)> {
        let log = self.unsent.pop()?;
        let lane = &mut self.lanes[usize::from(log.0)];
        lane.last_bytes = lane.batch.length_bytes().min(FULL_BATCH_BYTES);
        lane.away.push_back((std::mem::take(&mut lane.tickets), lane.opened_us));
        Some((log, std::mem::take(&mut lane.batch)))
    }

    pub fn handle_appended(
        &mut self,
        log: LogId,
        mut batch: Batch,
        result: Result<(), WriteError>,
    ) {
        let (mut tickets, opened_us) =
            self.lanes[usize::from(log.0)].away.pop_front().expect("a batch was sent");
        let failure = result.err().map(Error::Write);
        self.latencies.record(steady_us() - opened_us, tickets.len() as u64, failure.is_some());
        for ((sender, request), outcome) in tickets.drain(..).zip(batch.outcomes()) {
            match (&failure, outcome) {
                (None, Ok(placed)) => sender.appended(request, Ok(placed)),
                (Some(error), _) => sender.appended(request, Err(error)),
                (None, Err(why)) => {
                    sender.appended(request, Err(&why.map_or(Error::Deleted, Error::Rejected)))
                }
            }
        }
        self.unanswered_bytes -= batch.length_bytes();
        if self.spare.len() < SPARE_BATCHES && batch.capacity_bytes() <= SPARE_BATCH_BYTES {
            batch.clear();
            self.spare.push((batch, tickets));
        }
    }
}
