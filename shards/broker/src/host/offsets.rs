//! How far each group has read the queues of one log. They are kept as notes in that log, so an
//! offset is never durable before the messages that it counts.

use kerolox_store::{IdMap, QueueId, QueueSpan};

use rkyv::{Archive, Deserialize, Serialize};

use crate::GroupId;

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
    unwritten: IdMap<(QueueId, GroupId), Position>,
    write_due_ms: u64,
}

impl Offsets {
    pub fn get(&self, queue: QueueId, group: GroupId) -> Option<u64> {
        Some(self.position(queue, group)?.offset)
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
        for (queue, group, position) in commits {
            self.by_queue.entry(queue).or_default().insert(group, position);
        }
    }

    pub fn forget_queue(&mut self, queue: QueueId) {
        self.by_queue.remove(&queue);
    }

    pub fn retain(&mut self, keep: impl Fn(QueueId, GroupId) -> bool) {
        self.by_queue.retain(|&queue, groups| {
            groups.retain(|&group, _| keep(queue, group));
            !groups.is_empty()
        });
    }

    fn position(&self, queue: QueueId, group: GroupId) -> Option<Position> {
        self.by_queue.get(&queue)?.get(&group).copied()
    }

    fn store(&mut self, (queue, group, position): Commit, now_ms: u64) {
        if self.by_queue.entry(queue).or_default().insert(group, position) != Some(position) {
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
