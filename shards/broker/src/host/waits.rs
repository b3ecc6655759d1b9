//! Reads of one log that are waiting: for a message to arrive, or for the disk.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use kerolox_store::{Found, Limits, Log, QueueId, TagFilter};

use super::handouts::Handouts;
use crate::message::{Outbox, Reply};
use crate::{Error, GroupId, PeerId, Tally};

const MAX_WAITING: usize = 200_000;
/// Bounds how long a read outlives a client that has gone.
pub const MAX_WAIT_MS: u64 = 60_000;

pub struct Pull {
    pub peer: PeerId,
    pub group: GroupId,
    pub offset: i64,
    pub filter: TagFilter,
    pub limits: Limits,
    /// How long to wait for a match at the end of the queue.
    pub wait_ms: u64,
}

pub struct Pulled {
    /// The queue's.
    pub offsets: Range<u64>,
    /// Or where to read instead: the offset is outside the queue, or the group's has been reset.
    pub found: Result<Found, u64>,
    /// Whether the pull started at the end of the queue.
    pub waited: bool,
}

struct Waiter {
    pull: Pull,
    deadline_ms: u64,
    /// It has waited at the end of the queue, and goes on waiting as unwanted messages arrive.
    caught_up: bool,
    reply: Reply<Pulled>,
}

#[derive(Default)]
pub(crate) struct Waits {
    /// With the earliest deadline that has yet to pass.
    by_queue: HashMap<QueueId, (Vec<Waiter>, u64)>,
    deadlines: BTreeSet<(u64, QueueId)>,
    waiting: usize,
    /// Nothing waits for a message once the broker is stopping.
    released: bool,
    pub(super) handouts: Handouts,
}

impl Waits {
    pub fn handle_pull<T>(
        &mut self,
        log: &mut Log<T>,
        queue: QueueId,
        (pull, reply): (Pull, Reply<Pulled>),
        now_ms: u64,
        out: &mut Outbox,
    ) {
        if self.waiting == MAX_WAITING {
            return out.answer(reply, Err(Error::TooManyWaits));
        }
        // The clock is cut to whole milliseconds, and a wait must not end early.
        let wait_ms = if pull.wait_ms == 0 { 0 } else { pull.wait_ms.min(MAX_WAIT_MS) + 1 };
        self.try_answer(
            log,
            queue,
            Waiter { pull, deadline_ms: now_ms + wait_ms, caught_up: false, reply },
            now_ms,
            out,
        );
    }

    /// Tries every read of the queue again.
    pub fn wake<T>(&mut self, log: &mut Log<T>, queue: QueueId, now_ms: u64, out: &mut Outbox) {
        let Some((waiters, deadline_ms)) = self.by_queue.remove(&queue) else { return };
        self.deadlines.remove(&(deadline_ms, queue));
        self.waiting -= waiters.len();
        waiters.into_iter().for_each(|waiter| self.try_answer(log, queue, waiter, now_ms, out));
    }

    pub fn handle_tick<T>(&mut self, log: &mut Log<T>, now_ms: u64, out: &mut Outbox) {
        while let Some(&(deadline_ms, queue)) = self.deadlines.first()
            && deadline_ms <= now_ms
        {
            self.wake(log, queue, now_ms, out);
        }
    }

    pub fn release<T>(&mut self, log: &mut Log<T>, now_ms: u64, out: &mut Outbox) {
        self.released = true;
        self.end(log, |_| true, now_ms, out);
    }

    /// Brings the deadlines of some reads forward to now.
    pub fn end<T>(
        &mut self,
        log: &mut Log<T>,
        chosen: impl Fn(&Pull) -> bool,
        now_ms: u64,
        out: &mut Outbox,
    ) {
        let affected = self
            .by_queue
            .iter()
            .filter(|(_, (waiters, _))| waiters.iter().any(|waiter| chosen(&waiter.pull)));
        for queue in Vec::from_iter(affected.map(|(&queue, _)| queue)) {
            self.end_in(log, queue, &chosen, now_ms, out);
        }
    }

    pub fn end_in<T>(
        &mut self,
        log: &mut Log<T>,
        queue: QueueId,
        chosen: impl Fn(&Pull) -> bool,
        now_ms: u64,
        out: &mut Outbox,
    ) {
        let waiters = self.by_queue.get_mut(&queue).into_iter().flat_map(|(waiters, _)| waiters);
        waiters
            .filter(|waiter| chosen(&waiter.pull))
            .for_each(|waiter| waiter.deadline_ms = now_ms);
        self.wake(log, queue, now_ms, out);
    }

    fn try_answer<T>(
        &mut self,
        log: &mut Log<T>,
        queue: QueueId,
        mut waiter: Waiter,
        now_ms: u64,
        out: &mut Outbox,
    ) {
        let patient = now_ms < waiter.deadline_ms && !self.released;
        if let Some(answer) = read(log, queue, &mut waiter, patient).transpose() {
            if let Ok(Pulled { found: Ok(found), .. }) = &answer
                && !found.records.is_empty()
            {
                let (messages, bytes) = (found.records.len() as u64, found.length_bytes as u64);
                let key = (queue, waiter.pull.group);
                self.handouts.handle_given(
                    key,
                    found.next_offset,
                    Tally { messages, bytes },
                    now_ms,
                );
            }
            return out.answer(waiter.reply, answer);
        }
        let (waiters, earliest_ms) = self.by_queue.entry(queue).or_insert((Vec::new(), u64::MAX));
        // A read with no patience left is waiting for the disk, which always answers.
        if patient && waiter.deadline_ms < *earliest_ms {
            self.deadlines.remove(&(*earliest_ms, queue));
            *earliest_ms = waiter.deadline_ms;
            self.deadlines.insert((*earliest_ms, queue));
        }
        waiters.push(waiter);
        self.waiting += 1;
    }
}

/// `None` if the pull is to wait. It then skips what it has looked at and does not want.
fn read<T>(
    log: &mut Log<T>,
    queue: QueueId,
    waiter: &mut Waiter,
    patient: bool,
) -> Result<Option<Pulled>, Error> {
    let pull = &mut waiter.pull;
    let offsets = log.span(queue).ok_or(Error::Deleted)?.offsets;
    let offset = (pull.offset.max(0) as u64).clamp(offsets.start, offsets.end);
    // The master, or this one's successor, may have that offset. Moving the consumer back would repeat messages.
    if pull.offset > offsets.end as i64 && !log.is_surely_newest() {
        return Err(Error::CatchingUp);
    }
    if offset as i64 != pull.offset {
        return Ok(Some(Pulled { offsets, found: Err(offset), waited: false }));
    }
    let Some(found) = log.read(queue, offset, &pull.filter, pull.limits)? else {
        return Ok(None);
    };
    // One that skipped messages to get here is answered, so that its client can commit past them.
    waiter.caught_up |= offset == offsets.end;
    if patient && waiter.caught_up && found.parts.is_empty() && found.next_offset == offsets.end {
        pull.offset = found.next_offset as i64;
        return Ok(None);
    }
    Ok(Some(Pulled { offsets, found: Ok(found), waited: waiter.caught_up }))
}
