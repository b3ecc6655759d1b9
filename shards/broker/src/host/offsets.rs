//! How far each group has read the queues of one log. They are kept as notes in that log, so an
//! offset is never durable before the messages that it counts.

use kerolox_store::{IdMap, QueueId, QueueSpan};

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Error, GroupId};

/// Pairs of queue and group. All are kept in memory, and written in every snapshot.
pub(super) const MAX_OFFSETS: usize = 1_000_000;
/// How long a commit that nobody is waiting for may go unwritten, gathering others.
const COALESCE_MS: u64 = 250;
/// A group that is new to a queue reads it from the start if its first message is younger than this.
const YOUNG_QUEUE_MS: u64 = 10 * 60 * 1_000;

pub(super) type Commit = (QueueId, GroupId, Position);

#[derive(Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Position {
    offset: u64,
    /// An operator set it, and the consumer has yet to hear. Its own commits are stale until then.
    reset: bool,
}

#[derive(Default)]
pub(super) struct Offsets {
    by_queue: IdMap<QueueId, IdMap<GroupId, Position>>,
    count: usize,
    unwritten: IdMap<(QueueId, GroupId), Position>,
    write_due_ms: u64,
}

impl Offsets {
    pub fn get(&self, queue: QueueId, group: GroupId) -> Option<u64> {
        Some(self.position(queue, group)?.offset)
    }

    /// Refuses to let the group have its first offset on the queue if the log has no room for one.
    pub fn admit(&self, queue: QueueId, group: GroupId) -> Result<(), Error> {
        if self.count >= MAX_OFFSETS && self.position(queue, group).is_none() {
            return Err(Error::TooMany { what: "group offsets in each log", limit: MAX_OFFSETS });
        }
        Ok(())
    }

    /// A consumer's own commit.
    pub fn commit(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        if !self.position(queue, group).is_some_and(|position| position.reset) {
            self.set(queue, group, offset, now_ms);
        }
    }

    pub fn set(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        self.store((queue, group, Position { offset, reset: false }), now_ms);
    }

    pub fn reset(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        self.store((queue, group, Position { offset, reset: true }), now_ms);
    }

    /// The offset of a reset that the caller is about to tell the consumer of.
    pub fn take_reset(&mut self, queue: QueueId, group: GroupId, now_ms: u64) -> Option<u64> {
        let offset = self.position(queue, group).filter(|position| position.reset)?.offset;
        self.set(queue, group, offset, now_ms);
        Some(offset)
    }

    /// The unwritten commits, if it is time to write them or the caller is in a `hurry`.
    pub fn poll_unwritten(&mut self, hurry: bool, now_ms: u64) -> Option<Vec<Commit>> {
        (!self.unwritten.is_empty() && (hurry || now_ms >= self.write_due_ms)).then(|| {
            self.unwritten
                .drain()
                .map(|((queue, group), position)| (queue, group, position))
                .collect()
        })
    }

    pub fn save(&self) -> Vec<Commit> {
        let commits = self.by_queue.iter().flat_map(|(&queue, groups)| {
            groups.iter().map(move |(&group, &position)| (queue, group, position))
        });
        commits.collect()
    }

    pub fn restore(&mut self, commits: Vec<Commit>) {
        commits.into_iter().for_each(|commit| _ = self.insert(commit));
    }

    pub fn forget_queue(&mut self, queue: QueueId) {
        self.count -= self.by_queue.remove(&queue).map_or(0, |groups| groups.len());
    }

    pub fn retain(&mut self, keep: impl Fn(QueueId, GroupId) -> bool) {
        self.by_queue.retain(|&queue, groups| {
            groups.retain(|&group, _| keep(queue, group));
            !groups.is_empty()
        });
        self.count = self.by_queue.values().map(IdMap::len).sum();
    }

    fn position(&self, queue: QueueId, group: GroupId) -> Option<Position> {
        self.by_queue.get(&queue)?.get(&group).copied()
    }

    fn insert(&mut self, (queue, group, position): Commit) -> Option<Position> {
        let old = self.by_queue.entry(queue).or_default().insert(group, position);
        self.count += usize::from(old.is_none());
        old
    }

    fn store(&mut self, (queue, group, position): Commit, now_ms: u64) {
        if self.insert((queue, group, position)) != Some(position) {
            if self.unwritten.is_empty() {
                self.write_due_ms = now_ms + COALESCE_MS;
            }
            self.unwritten.insert((queue, group), position);
        }
    }
}

/// Applications start a producer and a consumer together and expect every message to arrive, even
/// though the consumer's default is to start at the end.
pub(crate) fn is_young(span: &QueueSpan, wall_ms: u64) -> bool {
    span.first_stored_ms.is_none_or(|first_ms| wall_ms < first_ms + YOUNG_QUEUE_MS)
}
