//! Leases: how several consumers of a group share one queue. Each message is lent to one of them
//! until a deadline, and is lent again after that unless it has been acknowledged.
//!
//! Nothing is copied. A group has a cursor in the queue, and a lease for each message before the
//! cursor that it has not finished with. Deadlines are by the log's clock, which outlasts a restart
//! and never jumps.

use std::collections::{BTreeMap, BTreeSet};

use kerolox_runtime::net::Part;
use kerolox_store::{IdMap, Limits, Log, QueueId, ReadError, TagFilter};
use rkyv::{Archive, Deserialize, Serialize};

use crate::GroupId;

/// A group with this many unacknowledged in a queue is lent nothing new.
const MAX_LEASES: usize = 20_000;
const ONE: Limits = Limits { records: 1, bytes: 0 };

pub(crate) type ShareKey = (QueueId, GroupId);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Lease {
    /// Chosen by the borrower, who needs it to change the lease.
    pub token: u64,
    pub until_ms: u64,
    /// How many times the message has been lent, this time included.
    pub deliveries: u32,
    /// It has been acknowledged out of turn, so it ends with those before it, or is lent again with them.
    pub is_done: bool,
}

#[derive(Clone)]
pub struct Borrow {
    pub group: GroupId,
    pub filter: TagFilter,
    pub limits: Limits,
    pub token: u64,
    /// A borrower that hands back a message it does not want gives the lease this token, and is not
    /// lent it again. Borrowers that want the same messages have the same one.
    pub declined_token: u64,
    pub duration_ms: u64,
    /// Nothing is lent while an earlier message of the queue is out.
    pub ordered: bool,
    pub start: Start,
}

/// Where a group with no offset starts.
#[derive(Clone, Copy)]
pub enum Start {
    First,
    Last,
    LastUnlessYoung,
}

/// Whole records, and for each its offset and how many times it has now been lent.
#[derive(Default)]
pub struct Lent {
    pub parts: Vec<Part>,
    pub messages: Vec<(u64, u32)>,
}

/// Why nothing could be lent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lack {
    Messages,
    Disk,
}

/// A share's cursor, and some of its leases: `None` for one that has ended.
pub(super) type ShareChange = (ShareKey, u64, Vec<(u64, Option<Lease>)>);

#[derive(Default)]
pub(super) struct Share {
    cursor: u64,
    leases: BTreeMap<u64, Lease>,
    /// Deadline and offset.
    deadlines: BTreeSet<(u64, u64)>,
    unwritten: Vec<(u64, Option<Lease>)>,
}

impl Share {
    /// Everything before this has been acknowledged.
    pub fn finished_to(&self) -> u64 {
        self.leases.first_key_value().map_or(self.cursor, |(&offset, _)| offset)
    }

    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    pub fn lent_count(&self) -> u64 {
        self.leases.len() as u64
    }

    pub fn ran_out_between(&self, since_ms: u64, until_ms: u64) -> bool {
        self.deadlines
            .range((since_ms, 0)..)
            .next()
            .is_some_and(|&(deadline_ms, _)| deadline_ms <= until_ms)
    }

    /// Messages whose leases have run out come first.
    pub fn lend<T>(
        &mut self,
        log: &mut Log<T>,
        queue: QueueId,
        borrow: &Borrow,
        uptime_ms: u64,
    ) -> Result<Result<Lent, Lack>, ReadError> {
        let (mut lent, mut bytes, most) =
            (Lent::default(), 0, borrow.limits.records.max(1) as usize);
        let wanted = |offset: &u64| self.leases[offset].token != borrow.declined_token;
        let overdue: Vec<_> = if borrow.ordered {
            let all_overdue =
                self.deadlines.last().is_none_or(|&(until_ms, _)| until_ms <= uptime_ms);
            self.leases
                .keys()
                .copied()
                .take_while(wanted)
                .take(if all_overdue { most } else { 0 })
                .collect()
        } else {
            self.deadlines
                .range(..(uptime_ms + 1, 0))
                .map(|&(_, offset)| offset)
                .filter(wanted)
                .take(most)
                .collect()
        };
        let (mut lack, mut skipped) = (Lack::Messages, false);
        for offset in overdue {
            match log.read(queue, offset, &TagFilter::default(), ONE)? {
                // A repair has removed the message.
                Some(found) if found.records.first().is_none_or(|&(first, _)| first != offset) => {
                    self.change(offset, None);
                    skipped = true;
                }
                Some(found) if bytes == 0 || bytes + found.length_bytes <= borrow.limits.bytes => {
                    bytes += found.length_bytes;
                    lent.parts.extend(found.parts);
                    let Lease { deliveries, is_done, .. } = self.leases[&offset];
                    lent.messages.push((offset, deliveries.saturating_add((!is_done).into())));
                }
                found => {
                    lack = if found.is_none() { Lack::Disk } else { lack };
                    break;
                }
            }
        }
        let room = self.leases.len() < if borrow.ordered { 1 } else { MAX_LEASES };
        if lent.messages.is_empty() && room {
            let Some(found) = log.read(queue, self.cursor, &borrow.filter, borrow.limits)? else {
                return Ok(Err(Lack::Disk));
            };
            skipped |= std::mem::replace(&mut self.cursor, found.next_offset) < found.next_offset;
            lent = Lent {
                parts: found.parts,
                messages: found.records.into_iter().map(|(offset, _)| (offset, 1)).collect(),
            };
        }
        // Even with no match, there may be more to look at.
        if skipped && lent.messages.is_empty() {
            return Ok(Ok(lent));
        }
        for &(offset, deliveries) in &lent.messages {
            self.change(
                offset,
                Some(Lease {
                    token: borrow.token,
                    until_ms: uptime_ms + borrow.duration_ms,
                    deliveries,
                    is_done: false,
                }),
            );
        }
        Ok(if lent.messages.is_empty() { Err(lack) } else { Ok(lent) })
    }

    /// Returns whether that has changed anything.
    pub fn acknowledge(&mut self, offset: u64, in_order: bool) -> bool {
        let Some(lease) = self.get(offset) else { return false };
        let waits = in_order && offset != self.finished_to();
        self.change(offset, waits.then_some(Lease { until_ms: 0, is_done: true, ..lease }));
        while let Some((&first, Lease { is_done: true, .. })) = self.leases.first_key_value() {
            self.change(first, None);
        }
        true
    }

    pub fn get(&self, offset: u64) -> Option<Lease> {
        self.leases.get(&offset).copied()
    }

    pub fn change(&mut self, offset: u64, lease: Option<Lease>) {
        self.set(offset, lease);
        self.unwritten.push((offset, lease));
    }

    /// Lets go of the messages before `start`, which have expired.
    pub fn expire(&mut self, start: u64) {
        while let Some(offset) = self.leases.keys().next().copied().filter(|&offset| offset < start)
        {
            self.change(offset, None);
        }
        self.cursor = self.cursor.max(start);
    }

    /// Ends every lease, and goes on from `offset`.
    pub fn reset(&mut self, offset: u64) {
        Vec::from_iter(self.leases.keys().copied())
            .into_iter()
            .for_each(|offset| self.change(offset, None));
        self.cursor = offset;
    }

    fn set(&mut self, offset: u64, lease: Option<Lease>) {
        if let Some(old) = self.leases.remove(&offset) {
            self.deadlines.remove(&(old.until_ms, offset));
        }
        if let Some(lease) = lease {
            self.leases.insert(offset, lease);
            self.deadlines.insert((lease.until_ms, offset));
        }
    }
}

#[derive(Default)]
pub(super) struct Shares(pub IdMap<ShareKey, Share>);

impl Shares {
    /// A group that has since read further by pulling goes on from there.
    pub fn open(&mut self, key: ShareKey, group_offset: u64) -> &mut Share {
        let share = self.0.entry(key).or_default();
        if share.leases.is_empty() {
            share.cursor = group_offset;
        }
        share
    }

    pub fn take_unwritten(&mut self, key: ShareKey) -> Option<ShareChange> {
        let share = self.0.get_mut(&key)?;
        Some((key, share.cursor, std::mem::take(&mut share.unwritten)))
    }

    pub fn save(&self) -> Vec<ShareChange> {
        let leases = |share: &Share| {
            share.leases.iter().map(|(&offset, &lease)| (offset, Some(lease))).collect()
        };
        self.0.iter().map(|(&key, share)| (key, share.cursor, leases(share))).collect()
    }

    pub fn restore(&mut self, (key, cursor, leases): ShareChange) {
        let share = self.0.entry(key).or_default();
        share.cursor = cursor;
        leases.into_iter().for_each(|(offset, lease)| share.set(offset, lease));
    }
}
