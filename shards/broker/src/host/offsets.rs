//! How far each group has read the queues of one log. They are kept as notes in that log, so an
//! offset is never durable before the messages that it counts.

use foldhash::HashMap;
use kerolox_store::{QueueId, QueueSpan};

use crate::GroupId;

/// How long a commit that nobody is waiting for may go unwritten, gathering others.
const COALESCE_MS: u64 = 250;
/// A group that is new to a queue reads it from the start if its first message is younger than this.
const YOUNG_QUEUE_MS: u64 = 10 * 60 * 1_000;

pub(super) type Commit = (QueueId, GroupId, u64);

#[derive(Default)]
pub(crate) struct Offsets {
    by_queue: HashMap<QueueId, HashMap<GroupId, u64>>,
    unwritten: HashMap<(QueueId, GroupId), u64>,
    write_due_ms: u64,
}

impl Offsets {
    pub fn get(&self, queue: QueueId, group: GroupId) -> Option<u64> {
        self.by_queue.get(&queue)?.get(&group).copied()
    }

    pub fn commit(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        if self.by_queue.entry(queue).or_default().insert(group, offset) != Some(offset) {
            if self.unwritten.is_empty() {
                self.write_due_ms = now_ms + COALESCE_MS;
            }
            self.unwritten.insert((queue, group), offset);
        }
    }

    /// The unwritten commits, if it is time to write them or the caller is in a `hurry`.
    pub(super) fn poll_unwritten(&mut self, hurry: bool, now_ms: u64) -> Option<Vec<Commit>> {
        (!self.unwritten.is_empty() && (hurry || now_ms >= self.write_due_ms)).then(|| {
            let commits =
                self.unwritten.drain().map(|((queue, group), offset)| (queue, group, offset));
            commits.collect()
        })
    }

    pub(super) fn save(&self) -> Vec<Commit> {
        let commits = self.by_queue.iter().flat_map(|(&queue, groups)| {
            groups.iter().map(move |(&group, &offset)| (queue, group, offset))
        });
        commits.collect()
    }

    pub(super) fn restore(&mut self, commits: Vec<Commit>) {
        for (queue, group, offset) in commits {
            self.by_queue.entry(queue).or_default().insert(group, offset);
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
}

/// Applications start a producer and a consumer together and expect every message to arrive, even
/// though the consumer's default is to start at the end.
pub(crate) fn is_young(span: &QueueSpan, wall_ms: u64) -> bool {
    span.first_stored_ms.is_none_or(|first_ms| wall_ms < first_ms + YOUNG_QUEUE_MS)
}
