//! How far each group has read the queues of one log. They are kept as notes in that log, so an
//! offset is never durable before the messages that it counts.

use std::sync::Arc;

use kerolox_store::{IdMap, QueueId, QueueSpan};

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Discord, Error, GroupId};

/// Pairs of queue and group. All are kept in memory, and written in every snapshot.
pub(super) const MAX_OFFSETS: usize = 1_000_000;
const MAX_REMARK_BYTES: usize = 64 << 20;
/// How long a commit that nobody is waiting for may go unwritten, gathering others.
const COALESCE_MS: u64 = 250;
/// A group that is new to a queue reads it from the start if its first message is younger than this.
const YOUNG_QUEUE_MS: u64 = 10 * 60 * 1_000;

pub(super) type Commit = (QueueId, GroupId, Position);

/// An offset, with what its consumer wants to remember beside it.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Bookmark {
    pub offset: u64,
    pub remark: Option<Arc<str>>,
}

#[derive(Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Position {
    offset: u64,
    /// An operator set it, and the consumer has yet to hear. Its own commits are stale until then.
    reset: bool,
    remark: Option<Arc<str>>,
}

impl Position {
    fn remark_bytes(&self) -> usize {
        self.remark.as_ref().map_or(0, |remark| remark.len())
    }
}

#[derive(Default)]
pub(super) struct Offsets {
    by_queue: IdMap<QueueId, IdMap<GroupId, Position>>,
    count: usize,
    remark_bytes: usize,
    unwritten: IdMap<(QueueId, GroupId), Position>,
    write_due_ms: u64,
    last_reset_ms: IdMap<(QueueId, GroupId), u64>,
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

    /// A remark that replaces another is counted beside it.
    pub fn admit_remark(&self, bookmark: &Bookmark) -> Result<(), Error> {
        let is_over = bookmark
            .remark
            .as_ref()
            .is_some_and(|it| self.remark_bytes + it.len() > MAX_REMARK_BYTES);
        let refusal = Error::TooMany {
            what: "bytes of offsets' metadata in each log",
            limit: MAX_REMARK_BYTES,
        };
        if is_over { Err(refusal) } else { Ok(()) }
    }

    /// A reset dissolves the group, so a member's commit that was begun before it is stale.
    pub fn admit_member(
        &self,
        key: (QueueId, GroupId),
        begun_ms: Option<u64>,
    ) -> Result<(), Error> {
        match begun_ms.zip(self.last_reset_ms.get(&key)) {
            Some((begun_ms, &reset_ms)) if begun_ms <= reset_ms => Err(Discord::Stranger.into()),
            _ => Ok(()),
        }
    }

    pub fn bookmark(&self, queue: QueueId, group: GroupId) -> Option<Bookmark> {
        self.position(queue, group)
            .map(|it| Bookmark { offset: it.offset, remark: it.remark.clone() })
    }

    pub fn mark(
        &mut self,
        queue: QueueId,
        group: GroupId,
        Bookmark { offset, remark }: Bookmark,
        now_ms: u64,
    ) -> Commit {
        let commit = (queue, group, Position { offset, reset: false, remark });
        self.store(commit.clone(), now_ms);
        commit
    }

    pub fn forget(&mut self, queue: QueueId, group: GroupId) {
        self.unwritten.remove(&(queue, group));
        let old = self.by_queue.get_mut(&queue).and_then(|groups| groups.remove(&group));
        old.iter().for_each(|old| self.count_out(old));
    }

    /// A consumer's own commit.
    pub fn commit(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        if !self.position(queue, group).is_some_and(|position| position.reset) {
            self.set(queue, group, offset, now_ms);
        }
    }

    pub fn set(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        self.store((queue, group, Position { offset, reset: false, remark: None }), now_ms);
    }

    pub fn reset(&mut self, queue: QueueId, group: GroupId, offset: u64, now_ms: u64) {
        self.last_reset_ms.insert((queue, group), now_ms);
        self.store((queue, group, Position { offset, reset: true, remark: None }), now_ms);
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
            groups.iter().map(move |(&group, position)| (queue, group, position.clone()))
        });
        commits.collect()
    }

    pub fn restore(&mut self, commits: Vec<Commit>) {
        commits.into_iter().for_each(|commit| _ = self.insert(commit));
    }

    pub fn forget_queue(&mut self, queue: QueueId) {
        self.last_reset_ms.retain(|&(own, _), _| own != queue);
        self.by_queue
            .remove(&queue)
            .unwrap_or_default()
            .values()
            .for_each(|old| self.count_out(old));
    }

    pub fn retain(&mut self, keep: impl Fn(QueueId, GroupId) -> bool) {
        self.by_queue.retain(|&queue, groups| {
            groups.retain(|&group, _| keep(queue, group));
            !groups.is_empty()
        });
        self.last_reset_ms.retain(|&(queue, group), _| keep(queue, group));
        self.count = self.by_queue.values().map(IdMap::len).sum();
        self.remark_bytes =
            self.by_queue.values().flat_map(IdMap::values).map(Position::remark_bytes).sum();
    }

    fn position(&self, queue: QueueId, group: GroupId) -> Option<&Position> {
        self.by_queue.get(&queue)?.get(&group)
    }

    fn count_out(&mut self, old: &Position) {
        (self.count, self.remark_bytes) = (self.count - 1, self.remark_bytes - old.remark_bytes());
    }

    fn insert(&mut self, (queue, group, position): Commit) -> Option<Position> {
        (self.count, self.remark_bytes) =
            (self.count + 1, self.remark_bytes + position.remark_bytes());
        self.by_queue
            .entry(queue)
            .or_default()
            .insert(group, position)
            .inspect(|old| self.count_out(old))
    }

    fn store(&mut self, (queue, group, position): Commit, now_ms: u64) {
        if self.insert((queue, group, position.clone())).as_ref() != Some(&position) {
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
