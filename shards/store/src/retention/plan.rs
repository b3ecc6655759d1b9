//! Chooses the segments to delete or clean.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::cleaning::{Cleaning, Input, Wanted};
use super::{Ages, Tally, Usage};
use crate::files::Home;
use crate::lore::Gone;
use crate::segment::{Segment, Segments};
use crate::{IdMap, IdSet, QueueId};

/// A segment that expiry is still working through will soon be deleted, and is not worth cleaning.
/// It must have been left alone for this long, or this part of its age.
const SETTLING: (u64, u64) = (10_000, 16);
/// Deletions wait while a plan is carried out, so it reads only about this many segments' worth.
const PLAN_SEGMENTS: u64 = 4;
/// A copy, with its headers and tables, takes about three bytes for every two of records.
const COPY_SHARE: (u64, u64) = (3, 2);
/// A cleaning holds its rows and keys in memory, so files are merged only up to this.
const MERGED_BYTES: u64 = 64 << 20;

pub struct Plan {
    /// It may be carried out once a snapshot at or after this position is durable.
    pub after: u64,
    pub cleanings: VecDeque<Cleaning>,
    /// About how much disk it frees.
    pub gain_bytes: u64,
    /// And how much it takes first.
    pub needed_bytes: u64,
}

pub struct Planner<'a> {
    pub segments: &'a Segments,
    pub usage: &'a Usage,
    pub ages: &'a Ages,
    /// The numbers of the messages that are still held.
    pub held: RoaringTreemap,
    /// The first positions of segments that could not be cleaned.
    pub spoiled: &'a IdSet<u64>,
    /// Where the log ends.
    pub end: u64,
    /// From where slaves have yet to copy it. They are not waited for when room is short.
    pub needed_from: u64,
    pub uptime_ms: u64,
    pub segment_bytes: u64,
    pub free_bytes: u64,
    pub is_short_of_room: bool,
    pub is_slave: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// An empty file stands for it already.
    Gone,
    Dead,
    MostlyDead,
    /// It has been cleaned, and may be merged with a neighbour.
    Compact,
    Kept,
}

struct Assessed<'a> {
    segment: &'a Arc<Segment>,
    positions: Range<u64>,
    tally: &'a Tally,
    held_messages: u64,
    /// With an estimate for the held messages.
    live_bytes: u64,
    state: State,
}

impl<'a> Planner<'a> {
    /// Whether to end the segment that is being written, so that it can be deleted or cleaned.
    pub fn wants_roll(&self) -> bool {
        let Some(last) = self.assess_all().last() else { return false };
        let is_large = self.is_large(last.positions.end - last.positions.start);
        self.is_mostly_dead(&last) && (is_large || self.is_settled(&last))
    }

    /// `starts` gives where each queue that has messages starts.
    pub fn plan(
        &self,
        home: &Home,
        lineage: u64,
        starts: impl FnOnce() -> IdMap<QueueId, (u64, Gone)>,
    ) -> Option<Plan> {
        let mut all: Vec<_> = self.assess_all().collect();
        // Only blocks say which log this is, and a slave's snapshots are not blocks.
        if all.pop().is_some_and(|last| last.positions.is_empty() && self.is_slave) {
            all.pop();
        }
        all.retain(|it| it.positions.end <= self.needed_from || self.is_short_of_room);

        let mut groups = deletions(&mut all);
        let deletes = groups.len();
        groups.extend(self.cleanings(&mut all));

        let mut wanted = Wanted::default();
        if groups.len() > deletes {
            wanted = Wanted { starts: starts(), held: self.held.clone() };
        }
        let members = || groups.iter().flat_map(|group| &all[group.clone()]);
        let gain_bytes =
            members().map(|member| member.file_bytes().saturating_sub(member.live_bytes)).sum();
        let live_bytes = groups
            .iter()
            .map(|group| all[group.clone()].iter().map(|member| member.live_bytes).sum::<u64>());
        let needed_bytes = live_bytes.max().unwrap_or(0) / COPY_SHARE.1 * COPY_SHARE.0;
        let wanted = Arc::new(wanted);
        let cleaning = |group: &Range<usize>| {
            Cleaning::new(
                home.clone(),
                lineage,
                all[group.clone()].iter().map(Assessed::input).collect(),
                wanted.clone(),
            )
        };
        let cleanings: VecDeque<_> = groups.iter().map(cleaning).collect();
        (!cleanings.is_empty()).then_some(Plan {
            after: self.end,
            cleanings,
            gain_bytes,
            needed_bytes,
        })
    }

    /// Each starts at a mostly dead segment. It takes in earlier cleaned ones that are not much larger,
    /// so that files stay few and no message is copied often.
    fn cleanings(&self, all: &mut [Assessed]) -> Vec<Range<usize>> {
        let fitting_bytes = self.free_bytes / COPY_SHARE.0 * COPY_SHARE.1;
        let most_bytes = (self.segment_bytes / 2).min(fitting_bytes).min(MERGED_BYTES);
        let (mut groups, mut read_bytes) = (Vec::new(), 0);
        for first in 0..all.len() {
            let mut live_bytes = all[first].live_bytes;
            if all[first].state != State::MostlyDead || live_bytes > fitting_bytes {
                continue;
            }
            let (mut group, budget) =
                (first..first + 1, PLAN_SEGMENTS * self.segment_bytes.max(64 << 20));
            read_bytes += all[first].file_bytes();
            while let Some(next) = all.get(group.end)
                && matches!(next.state, State::MostlyDead | State::Gone)
                && live_bytes + next.live_bytes <= most_bytes
                && read_bytes < budget
            {
                (live_bytes, read_bytes, group.end) =
                    (live_bytes + next.live_bytes, read_bytes + next.file_bytes(), group.end + 1);
            }
            while let Some(before) = group.start.checked_sub(1).map(|before| &all[before])
                && matches!(before.state, State::Compact | State::Gone)
                && before.live_bytes <= 2 * live_bytes
                && live_bytes + before.live_bytes <= most_bytes
            {
                (live_bytes, group.start) = (live_bytes + before.live_bytes, group.start - 1);
            }
            all[group.clone()].iter_mut().for_each(|member| member.state = State::Kept);
            groups.push(group);
            if read_bytes >= budget {
                break;
            }
        }
        groups
    }

    fn assess_all(&self) -> impl Iterator<Item = Assessed<'a>> {
        self.segments.spans().zip(&self.usage.0).map(|((segment, positions, numbers), tally)| {
            assert_eq!(segment.base, tally.base, "there is a tally for each segment");
            let held_messages =
                if tally.held_messages == 0 { 0 } else { self.held.range_cardinality(numbers) };
            let held_bytes = tally.held_bytes / tally.held_messages.max(1) * held_messages;
            let (positions, live_bytes) =
                (positions.start..positions.end.min(self.end), tally.live_bytes + held_bytes);
            let assessed = Assessed {
                segment,
                positions,
                tally,
                held_messages,
                live_bytes,
                state: State::Kept,
            };
            let state = match () {
                _ if segment.is_gone() => State::Gone,
                _ if tally.live_bytes == 0 && held_messages == 0 => State::Dead,
                _ if self.spoiled.contains(&segment.base) => State::Kept,
                _ if self.is_mostly_dead(&assessed) && self.is_settled(&assessed) => {
                    State::MostlyDead
                }
                _ if segment.is_whole() => State::Kept,
                _ => State::Compact,
            };
            Assessed { state, ..assessed }
        })
    }

    /// Notes and ended holds alone make a segment worth cleaning only if they come to a lot.
    fn is_mostly_dead(&self, assessed: &Assessed) -> bool {
        let (stored, live, file) =
            (assessed.tally.stored_bytes, assessed.live_bytes, assessed.file_bytes());
        let dead = stored.saturating_sub(live);
        let is_enough = dead >= stored.div_ceil(if self.is_short_of_room { 8 } else { 2 });
        let matters = assessed.tally.has_expired_some()
            || !assessed.segment.is_whole()
            || self.is_large(dead);
        is_enough && matters && dead > 0 || self.is_large(file) && live <= file / 8
    }

    fn is_large(&self, bytes: u64) -> bool {
        bytes >= (16 << 20).min(self.segment_bytes / 2)
    }

    fn is_settled(&self, assessed: &Assessed) -> bool {
        let age_ms = self.ages.age_ms(assessed.positions.start, self.uptime_ms);
        let quiet_ms = self.uptime_ms.saturating_sub(assessed.tally.expired_ms);
        self.is_short_of_room || quiet_ms >= SETTLING.0.max(age_ms / SETTLING.1)
    }
}

/// Each stretch in which nothing is live becomes one empty file.
fn deletions(all: &mut [Assessed]) -> Vec<Range<usize>> {
    let is_empty = |assessed: &Assessed| matches!(assessed.state, State::Gone | State::Dead);
    let (mut groups, mut start) = (Vec::new(), 0);
    for stretch in all.chunk_by_mut(|before, after| is_empty(before) && is_empty(after)) {
        if stretch.len() > 1 || stretch[0].state == State::Dead {
            stretch.iter_mut().for_each(|member| member.state = State::Kept);
            groups.push(start..start + stretch.len());
        }
        start += stretch.len();
    }
    groups
}

impl Assessed<'_> {
    fn file_bytes(&self) -> u64 {
        if self.segment.is_whole() {
            self.positions.end - self.positions.start
        } else {
            self.tally.stored_bytes
        }
    }

    fn input(&self) -> Input {
        let (live_bytes, held_messages) = (self.tally.live_bytes, self.held_messages);
        Input { segment: self.segment.clone(), end: self.positions.end, live_bytes, held_messages }
    }
}
