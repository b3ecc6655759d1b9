//! A master's blocks on their way to its slaves. A block is sent while it is being written. One that is
//! no longer in memory is read by a helper.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use kerolox_runtime::Now;

use super::job::Outcome;
use super::sparing::Sparing;
use super::{Job, Log};
use crate::replication::Epochs;
use crate::{
    Excerpting, FeedError, FeedId, Feeding, Progress, ReadError, ReplicaId, Seed, Shipment,
    Standing, Verdict,
};

/// The most that a slave is sent ahead of what it has stored, and that is kept in memory for slaves.
pub(super) const WINDOW_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Feeds {
    open: BTreeMap<ReplicaId, Feed>,
    opened: u64,
    required: Option<BTreeSet<ReplicaId>>,
    /// The newest blocks that some feed has yet to send, by position.
    recent: VecDeque<(u64, Bytes)>,
    pub sparing: Sparing,
}

struct Feed {
    serial: u64,
    /// The positions that it started at, that have been sent, and that the replica has stored.
    start: u64,
    sent: u64,
    stored: u64,
    told_confirmed: u64,
    is_reading: bool,
    read: Option<Result<Bytes, FeedError>>,
    /// Where the log ended at some moment, and when. Storing that much shows how far behind it is.
    goal: (u64, u64),
    reached_ms: Option<u64>,
}

impl Feed {
    fn has_window(&self) -> bool {
        self.sent - self.needed_from() < WINDOW_BYTES
    }

    fn needed_from(&self) -> u64 {
        self.stored.max(self.start)
    }
}

impl Feeds {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn has_had_any(&self) -> bool {
        self.opened > 0
    }

    pub fn handle_sealed(&mut self, position: u64, block: &Bytes) {
        if !self.is_empty() {
            self.recent.push_back((position, block.clone()));
            self.forget_before(position.saturating_sub(WINDOW_BYTES));
        }
    }

    pub fn has_all_required(&self) -> bool {
        self.required
            .as_ref()
            .is_some_and(|all| all.iter().all(|replica| self.open.contains_key(replica)))
    }

    /// From where some slave has yet to copy the log.
    pub fn needed_from(&self) -> u64 {
        self.open
            .values()
            .map(Feed::needed_from)
            .chain(self.sparing.positions())
            .min()
            .unwrap_or(u64::MAX)
    }

    pub fn stored_by_all(&self) -> u64 {
        let stored = |replica| self.open.get(replica).map_or(0, |feed| feed.stored);
        self.required.as_ref().map_or(0, |all| all.iter().map(stored).min().unwrap_or(u64::MAX))
    }

    fn get(&mut self, id: FeedId) -> Option<&mut Feed> {
        self.open.get_mut(&id.replica).filter(|feed| feed.serial == id.serial)
    }

    fn forget_before(&mut self, position: u64) {
        let needed = self.open.values().map(|feed| feed.sent).min().unwrap_or(u64::MAX);
        while self.recent.pop_front_if(|(start, _)| *start < position.max(needed)).is_some() {}
    }
}

fn recent_at(recent: &VecDeque<(u64, Bytes)>, position: u64) -> Option<&Bytes> {
    Some(&recent[recent.binary_search_by_key(&position, |&(start, _)| start).ok()?].1)
}

impl<T> Feeding for Log<T> {
    fn end(&self) -> u64 {
        self.end.tip.position
    }

    fn judge(&self, standing: &Standing) -> Verdict {
        let own = (&self.epochs, self.end.tip.position);
        let shared = Epochs::shared_bytes(own, (&standing.epochs, standing.end));
        match standing.end {
            0 => Verdict::Replace,
            _ if standing.lineage != self.files.lineage => Verdict::Unrelated,
            _ if shared < standing.confirmed => Verdict::DivergedAt(shared),
            _ if shared < standing.snapshot_position.max(self.segments.whole_from()) => {
                Verdict::Replace
            }
            end if shared < end => Verdict::CutAt(shared),
            _ => Verdict::Follow(self.end.tip.position),
        }
    }

    fn poll_seed(&mut self, checks_first: bool) -> Option<Seed> {
        let last = self.snapshots.last.clone();
        self.snapshots.is_requested |= last.is_empty() && !self.is_snapshot_next();
        (!last.is_empty() && last.end <= self.durability.durable).then(|| {
            let claim = self.feeds.sparing.add(last.start, None);
            Seed::new(self.files.clone(), (&self.segments, last), claim, checks_first)
        })
    }

    fn excerpt(&self, position: u64) -> Excerpting {
        let segments = self.segments.from(position);
        let end = segments.get(1).map_or(self.durability.written, |next| next.base);
        Excerpting { files: self.files.clone(), segment: segments[0].clone(), position, end }
    }

    fn open_feed(&mut self, replica: ReplicaId, standing: &Standing) -> FeedId {
        self.feeds.opened += 1;
        self.feeds.sparing.handle_back(replica);
        let feed = Feed {
            serial: self.feeds.opened,
            start: standing.end,
            sent: standing.end,
            stored: 0,
            told_confirmed: 0,
            is_reading: false,
            read: None,
            goal: (0, 0),
            reached_ms: None,
        };
        self.feeds.open.insert(replica, feed);
        FeedId { replica, serial: self.feeds.opened }
    }

    fn close_feed(&mut self, id: FeedId) {
        if let Some(position) = self.feeds.get(id).map(|feed| feed.needed_from()) {
            self.feeds.open.remove(&id.replica);
            self.feeds.sparing.add(position, Some(id.replica));
        }
        self.feeds.forget_before(0);
    }

    fn poll_shipment(&mut self, id: FeedId) -> Result<Option<Shipment>, FeedError> {
        if self.failure.is_some() {
            return Err(FeedError::Failed);
        }
        let (confirmed, Feeds { open, recent, .. }) = (self.settled(), &mut self.feeds);
        let feed = open.get_mut(&id.replica).filter(|feed| feed.serial == id.serial);
        let feed = feed.ok_or(FeedError::Superseded)?;
        let position = feed.sent;
        let in_memory =
            recent_at(recent, position).filter(|_| feed.has_window() && !feed.is_reading);
        let blocks = feed.read.take().transpose()?.or(in_memory.cloned()).unwrap_or_default();
        if blocks.is_empty() && confirmed <= feed.told_confirmed {
            return Ok(None);
        }
        (feed.sent, feed.told_confirmed) = (position + blocks.len() as u64, confirmed);
        self.feeds.forget_before(0);
        let starts_segment = self.segments.from(position)[0].base == position;
        Ok(Some(Shipment { confirmed, position, starts_segment, blocks }))
    }

    fn handle_stored(&mut self, id: FeedId, position: u64, now: Now) {
        let end = self.end.tip.position;
        let Some(feed) = self.feeds.get(id) else { return };
        feed.stored = feed.stored.max(position.min(feed.sent));
        if feed.stored >= feed.goal.0 {
            let reached_ms = if feed.stored == end {
                Some(now.steady_ms)
            } else {
                (feed.goal.0 > 0).then_some(feed.goal.1)
            };
            (feed.reached_ms, feed.goal) = (reached_ms, (end, now.steady_ms));
        }
        self.commit_confirmed();
    }

    fn require(&mut self, replicas: BTreeSet<ReplicaId>) {
        self.feeds.required = Some(replicas);
        self.commit_confirmed();
    }

    fn progress(&self, now: Now) -> Vec<(ReplicaId, Progress)> {
        let progress = |(&replica, feed): (_, &Feed)| {
            let lag_ms = now.steady_ms.saturating_sub(feed.reached_ms?);
            let behind_bytes = self.durability.written.saturating_sub(feed.stored);
            Some((
                replica,
                Progress { lag_ms, behind_bytes, has_all_confirmed: feed.stored >= self.settled() },
            ))
        };
        self.feeds.open.iter().filter_map(progress).collect()
    }
}

impl<T> Log<T> {
    pub(super) fn poll_feed_read(&mut self) -> Option<Job> {
        let (written, Feeds { open, recent, .. }) = (self.durability.written, &mut self.feeds);
        let (&replica, feed) = open.iter_mut().find(|(_, feed)| {
            feed.sent < written
                && !feed.is_reading
                && feed.read.is_none()
                && feed.has_window()
                && recent_at(recent, feed.sent).is_none()
        })?;
        feed.is_reading = true;
        let (id, position) = (FeedId { replica, serial: feed.serial }, feed.sent);
        let excerpting = self.excerpt(position);
        Some(Job::new(move || {
            let segment = &excerpting.segment;
            let read = match excerpting.blocks() {
                _ if !segment.is_whole() => Err(FeedError::Overtaken),
                Ok(blocks) if blocks.is_empty() => {
                    let damage = segment.damage(position - segment.base, "no block starts here");
                    Err(ReadError::from(damage).into())
                }
                read => read.map(Bytes::from).map_err(Into::into),
            };
            Outcome::Fed(id, read)
        }))
    }

    pub(super) fn handle_fed(&mut self, id: FeedId, read: Result<Bytes, FeedError>) {
        if let Err(FeedError::Read(ReadError::Damaged(damage))) = &read {
            self.damage = Some(damage.clone());
        }
        if let Some(feed) = self.feeds.get(id) {
            (feed.is_reading, feed.read) = (false, Some(read));
        }
    }
}
