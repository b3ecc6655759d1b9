//! Gives dead segments' disk back: makes a plan, waits for its snapshot, and carries it out.

use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_runtime::disk::{Disk, Space};
use roaring::RoaringTreemap;

use super::job::Outcome;
use super::room::Roll;
use super::{Job, Log};
use crate::batch::Demand;
use crate::retention::{Cleaning, Plan, Planner, Tally};
use crate::segment::Segment;
use crate::{IdSet, OpenError, Role};

const PLAN_MS: u64 = 1_000;
const RETRY_MS: u64 = 5_000;
/// A plan must be worth its snapshot, unless that is as small as this.
const CHEAP_SNAPSHOT_BYTES: u64 = 64 << 10;
/// Cleaning reads this much in a step and so much in a tick, plus twice what the log writes meanwhile.
const STEP_BYTES: u64 = 256 << 10;
const TICK_BYTES: u64 = 2 << 20;
/// Deletion frees this much in a job, gently. It must free twice what the log writes meanwhile, and
/// catches up at once if it falls behind that by the second amount.
const DELETION_STEP_BYTES: u64 = 16 << 20;
const HURRIED_DELETION_BYTES: u64 = 64 << 20;
/// How long other logs may take to see the room that this one has made.
const SETTLING_MS: u64 = 1_500;
/// After this long, a reader that still holds a replaced segment is not waited for to make room.
const READER_PATIENCE_MS: u64 = 7_000;

#[derive(Default)]
pub(super) struct Reclaiming {
    plan_ms: u64,
    is_plan_due: bool,
    plan: Option<Plan>,
    is_cleaning: bool,
    /// Until a plan is next due.
    is_paused: bool,
    credit_bytes: u64,
    spoiled: IdSet<u64>,
    /// Replaced, and to be deleted once nobody is reading them.
    retired: Vec<Arc<Segment>>,
    replaced_ms: u64,
    unused: Vec<Arc<Segment>>,
    is_deleting: bool,
    deletion_credit_bytes: u64,
    deleted_ms: Option<u64>,
}

impl Reclaiming {
    pub fn handle_written(&mut self, bytes: usize) {
        self.credit_bytes += 2 * bytes as u64;
        self.deletion_credit_bytes += 2 * bytes as u64;
    }

    /// How much to free next, and whether at once.
    fn take_deletion_step(&mut self, is_short: bool) -> (u64, bool) {
        let (bytes, is_hurried) = match self.deletion_credit_bytes {
            _ if is_short => (u64::MAX, true),
            owed_bytes @ HURRIED_DELETION_BYTES.. => (owed_bytes, true),
            _ => (DELETION_STEP_BYTES, false),
        };
        self.deletion_credit_bytes = self.deletion_credit_bytes.saturating_sub(bytes);
        (bytes, is_hurried)
    }

    fn is_busy(&self, now_ms: u64) -> bool {
        let is_awaited = !self.retired.is_empty() && now_ms < self.replaced_ms + READER_PATIENCE_MS;
        let is_deleting = self.is_deleting || is_awaited || !self.unused.is_empty();
        self.plan.is_some()
            || is_deleting
            || self.deleted_ms.is_some_and(|ms| now_ms < ms + SETTLING_MS)
    }
}

impl<T> Log<T> {
    pub(super) fn tick_reclaiming(&mut self, now: Now) {
        let reclaiming = &mut self.reclaiming;
        reclaiming.credit_bytes = reclaiming.credit_bytes.min(4 * TICK_BYTES) + TICK_BYTES;
        if reclaiming.unused.is_empty() && !reclaiming.is_deleting {
            reclaiming.deletion_credit_bytes = 0;
        }
        reclaiming.unused.extend(reclaiming.retired.extract_if(.., |segment| segment.is_unused()));
        if now.steady_ms >= reclaiming.plan_ms {
            (reclaiming.plan_ms, reclaiming.is_plan_due) = (now.steady_ms + PLAN_MS, true);
            reclaiming.is_paused = false;
        }
    }

    /// Calls `held` if the log needs to know which messages are still held. It returns their numbers,
    /// with the effect of every batch committed so far.
    pub fn offer_holds(&mut self, now: Now, held: impl FnOnce() -> RoaringTreemap) {
        // A snapshot that is on its way may be older than the plan.
        // Nor does the owner know of the holds in blocks that are not committed.
        if !self.reclaiming.is_plan_due
            || !self.committed.is_empty()
            || self.has_uncommitted_segment()
            || self.is_snapshot_next()
        {
            return;
        }
        self.reclaiming.is_plan_due = false;
        if self.reclaiming.plan.is_none() && self.failure.is_none() && !self.stopping {
            let has_holds = self.usage.0.iter().any(|tally| tally.held_messages > 0);
            let held = has_holds.then(held).unwrap_or_default();
            // Planning takes time on the core, in proportion to these.
            self.reclaiming.plan_ms +=
                (held.serialized_size() / 2_000 + self.usage.0.len() / 10) as u64;
            self.volume.clone().promise(self.files.home.log, self.room.space, |free_bytes| {
                self.make_plan(held, free_bytes, now);
                self.reclaiming.plan.as_ref().map_or(0, |plan| plan.needed_bytes)
            });
        }
        if self.volume.policy.deletes_unexpired {
            self.give_way(now);
        }
    }

    fn has_uncommitted_segment(&self) -> bool {
        let last = self.segments.last().base;
        !self.inflow.changes.is_empty()
            || self.unconfirmed.front().is_some_and(|flight| flight.position < last)
    }

    fn make_plan(&mut self, held: RoaringTreemap, free_bytes: u64, now: Now) {
        let end = self.end.tip.position;
        let planner = Planner {
            segments: &self.segments,
            usage: &self.usage,
            ages: &self.ages,
            held,
            spoiled: &self.reclaiming.spoiled,
            end,
            needed_from: self.feeds.needed_from(),
            uptime_ms: self.uptime_ms(now),
            segment_bytes: self.options.segment_bytes,
            free_bytes,
            is_short_of_room: self.volume.is_short(self.room.space),
            is_slave: self.role() == Role::Slave,
        };
        let is_worthwhile =
            |gain_bytes| gain_bytes + CHEAP_SNAPSHOT_BYTES >= 2 * self.snapshots.last_length();
        let mut plan = planner.plan(&self.files.home, self.files.lineage, || self.queues.starts());
        if plan.take_if(|plan| !is_worthwhile(plan.gain_bytes)).is_some() {
            self.reclaiming.plan_ms += RETRY_MS;
        }
        // A roll gives up the margin, which the plan's snapshot may need.
        let may_roll = self.room.roll == Roll::No
            && self.role() != Role::Slave
            && (plan.is_none() || self.refusal(Demand::Delivery).is_none());
        // Rolling for the sake of the snapshot that the last roll led to would never end.
        let gain_bytes =
            (end - self.segments.last().base).saturating_sub(self.snapshots.last_length());
        let has_messages = self.usage.0.last().is_some_and(|tally| tally.stored_bytes > 0);
        if (has_messages || gain_bytes >= 16 << 20)
            && is_worthwhile(gain_bytes)
            && may_roll
            && planner.wants_roll()
        {
            self.room.roll = Roll::Wanted;
        }

        self.snapshots.is_requested |= plan.is_some();
        self.reclaiming.plan = plan;
    }

    /// On a disk that is short of room, the log with the oldest messages gives up its oldest segment.
    /// The others wait to see whether that was enough.
    fn give_way(&mut self, now: Now) {
        let oldest =
            self.segments.spans().zip(&self.usage.0).find(|(_, tally)| tally.live_bytes > 0);
        let oldest =
            oldest.map(|((_, positions, _), _)| positions).filter(|_| self.failure.is_none());
        let is_forcing =
            oldest.as_ref().is_some_and(|oldest| oldest.end <= self.expiring.forced_to);
        let is_busy =
            is_forcing || self.room.roll != Roll::No || self.reclaiming.is_busy(now.steady_ms);
        let age_ms = match &oldest {
            _ if is_busy && self.failure.is_none() => u64::MAX,
            Some(oldest) => 1 + self.ages.age_ms(oldest.start, self.uptime_ms(now)),
            None => 0,
        };
        if self.volume.is_oldest(self.files.home.log, age_ms)
            && !is_busy
            && self.volume.is_short(self.room.space)
            && let Some(oldest) = oldest
        {
            if oldest.end == u64::MAX {
                // A slave's segments end where the master's do.
                if self.role() != Role::Slave {
                    self.room.roll = Roll::Wanted;
                }
            } else {
                let directory = &self.files.home.directory;
                tracing::warn!(
                    ?directory,
                    "the disk is nearly full; deleting the oldest messages, which have not expired. Add disk, or turn off cleanFileForciblyEnable"
                );
                self.expiring.forced_to = oldest.end;
            }
        }
    }

    pub(super) fn poll_cleaning(&mut self) -> Option<Job> {
        // An idle slave's snapshots are all at one position, and only its newest knows what the plan does.
        let has_newest = self.is_checkpointed() && !self.snapshots.is_requested;
        let (reclaiming, snapshots) = (&mut self.reclaiming, &self.snapshots);
        let plan = reclaiming
            .plan
            .as_mut()
            .filter(|_| !reclaiming.is_cleaning && !reclaiming.is_paused && !self.stopping)?;
        // Without the checkpoint, a crash would mean rebuilding the index. But that may take the room
        // that the plan is about to make.
        let is_durable = snapshots.last.start >= plan.after
            && snapshots.last.end <= self.durability.durable
            && self.options.role == Role::Master;
        let is_recorded = snapshots.checkpointed > plan.after
            || snapshots.checkpointed == plan.after && has_newest
            || is_durable && self.indexing.hindrance().is_some();
        let may_read =
            reclaiming.credit_bytes >= STEP_BYTES || self.volume.is_short(self.room.space);
        let mut cleaning = Box::new(plan.cleanings.pop_front_if(|_| is_recorded && may_read)?);
        (reclaiming.is_cleaning, reclaiming.credit_bytes) =
            (true, reclaiming.credit_bytes.saturating_sub(STEP_BYTES));
        Some(Job::new(move || {
            Outcome::Cleaned(match cleaning.step(STEP_BYTES) {
                Ok(()) => Ok(cleaning),
                Err(error) => Err((error, (cleaning.reading(), cleaning.abandon()).0)),
            })
        }))
    }

    pub(super) fn handle_cleaned(
        &mut self,
        result: Result<Box<Cleaning>, (OpenError, Option<u64>)>,
        now: Now,
    ) {
        self.reclaiming.is_cleaning = false;
        let plan = self.reclaiming.plan.as_mut().expect("a plan outlasts its cleanings");
        match result {
            Ok(cleaning) => match cleaning.result() {
                None => {
                    self.reclaiming.is_paused = cleaning.is_hindered();
                    plan.cleanings.push_front(*cleaning);
                }
                Some(segment) => {
                    self.reclaiming.replaced_ms = now.steady_ms;
                    self.replace(&cleaning, segment);
                }
            },
            Err((OpenError::Damaged(damage), Some(base))) => {
                tracing::error!(
                    "cannot clean a segment: {damage}. `kerolox store repair` can set that aside"
                );
                self.reclaiming.spoiled.insert(base);
                self.damage = Some(damage);
            }
            Err((error, _)) => {
                tracing::warn!(%error, "cannot clean a segment just now");
                self.reclaiming.plan_ms = now.steady_ms + RETRY_MS;
            }
        }
        if self.reclaiming.plan.take_if(|plan| plan.cleanings.is_empty()).is_some() {
            // The index lets go of the segments' entries at a snapshot. A busy log soon has one anyway.
            self.snapshots.is_requested |= self.snapshots.last_length() <= CHEAP_SNAPSHOT_BYTES;
        }
    }

    fn replace(&mut self, cleaning: &Cleaning, new: Arc<Segment>) {
        let (positions, segments) = (cleaning.positions(), Arc::make_mut(&mut self.segments.0));
        let [start, end] = [positions.start, positions.end]
            .map(|at| segments.partition_point(|segment| segment.base < at));
        let old = segments.splice(start..end, [new.clone()]);
        // Cleaning the same segment to the same runs gives the same file.
        self.reclaiming.retired.extend(old.filter(|old| old.path != new.path));
        self.reclaiming.spoiled.retain(|base| !positions.contains(base));
        let tally = self.usage.merge(positions, self.queues.next_number());
        let Tally { stored_bytes, held_bytes, held_messages, .. } = cleaning.kept;
        *tally = Tally { stored_bytes, held_bytes, held_messages, is_cleaned: true, ..*tally };
    }

    /// The file is cut down in steps, since freeing all its blocks at once holds up the disk.
    pub(super) fn poll_deletion(&mut self) -> Option<Job> {
        let (reclaiming, is_short) = (&mut self.reclaiming, self.volume.is_short(self.room.space));
        if reclaiming.is_deleting || reclaiming.unused.is_empty() {
            return None;
        }
        let (bytes, is_hurried) = reclaiming.take_deletion_step(is_short);
        reclaiming.is_deleting = true;
        let mut unused = std::mem::take(&mut reclaiming.unused);
        let files = self.files.clone();
        Some(Job::new(move || {
            delete(&*files.home.disk, &mut unused, bytes, is_hurried);
            Outcome::Deleted(unused, files.home.disk.space(&files.home.directory).ok())
        }))
    }

    pub(super) fn handle_deleted(
        &mut self,
        rest: Vec<Arc<Segment>>,
        space: Option<Space>,
        now: Now,
    ) {
        (self.reclaiming.is_deleting, self.reclaiming.deleted_ms) = (false, Some(now.steady_ms));
        self.reclaiming.unused.extend(rest);
        self.room.space = space.unwrap_or(self.room.space);
    }
}

/// Frees about `bytes`, from the last of the segments. Those that it is done with are taken out.
fn delete(disk: &dyn Disk, segments: &mut Vec<Arc<Segment>>, mut bytes: u64, is_hurried: bool) {
    while let Some(Segment { path, .. }) =
        segments.last().filter(|_| bytes > 0).map(|segment| &**segment)
    {
        let length = disk.open(path).and_then(|file| file.length()).unwrap_or(0);
        let is_cut = length > 0
            && disk.open_or_create(path).and_then(|file| file.free_end(bytes, is_hurried)).is_ok();
        if is_cut && length > bytes {
            return;
        }
        if let Err(error) = disk.remove(path) {
            tracing::warn!(?path, %error, "cannot delete a segment until the next start; check the store's permissions");
        }
        bytes = bytes.saturating_sub(length);
        segments.pop();
    }
}

#[test]
fn deletion_hurries_only_when_it_falls_behind_the_writes() {
    let mut reclaiming = Reclaiming::default();
    for _ in 0..100 {
        reclaiming.handle_written(4 << 20);
        assert_eq!(reclaiming.take_deletion_step(false), (DELETION_STEP_BYTES, false));
    }
    reclaiming.handle_written(50 << 20);
    assert_eq!(reclaiming.take_deletion_step(false), (100 << 20, true));
    assert_eq!(reclaiming.take_deletion_step(true), (u64::MAX, true));
}
