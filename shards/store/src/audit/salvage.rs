//! What a log's sound runs add up to.

use std::sync::Arc;

use roaring::RoaringTreemap;

use super::{Progress, Survey};
use crate::block::{BLOCK_HEADER_BYTES, RUN_HEADER_BYTES, Run};
use crate::index::entries_of;
use crate::lore::Lore;
use crate::retention::{Ages, REPLACED, Usage};
use crate::segment::{Segment, Sight, Walk};
use crate::snapshot::{QueueSummary, Snapshot};
use crate::{Damage, FormatId, IdMap, IdSet, OpenError, QueueId, Replay};

/// Bounds the offsets that are given up for messages that nothing tells the number of.
pub const MAX_SKIPPED_OFFSETS: u64 = 1 << 20;

pub struct Salvage {
    pub(super) survey: Survey,
    /// The position of the last sound snapshot's run, or 0.
    snapshot: u64,
    pub(super) queues: IdMap<QueueId, Salvaged>,
    pub(super) lore: IdMap<QueueId, Lore>,
    pub(super) usage: Usage,
    pub(super) ages: Ages,
    /// The positions of runs that are sound but out of place.
    pub(super) rejected: IdSet<u64>,
    /// The numbers of the held records that are still there, whether or not their holds have ended.
    pub held: RoaringTreemap,
    /// Their queues.
    holding: IdSet<QueueId>,
    /// How many messages since the snapshot are missing, and how many of those left a gap in their queue.
    missing: (u64, u64),
}

#[derive(Default)]
pub(super) struct Salvaged {
    pub summary: QueueSummary,
    /// Where its last live run is, and the offset after it.
    last: Option<(u64, u64)>,
    /// Of its last run.
    format: Option<FormatId>,
}

impl Survey {
    /// Replays what is sound into `state`. With `everything` it reads the whole log, which a repair needs,
    /// and otherwise only from the last snapshot.
    pub fn salvage(
        mut self,
        state: &mut dyn Replay,
        everything: bool,
        progress: Progress,
    ) -> Result<Salvage, OpenError> {
        let (position, snapshot) = self.last_snapshot()?.unwrap_or_default();
        if position > 0 && state.restore(&snapshot.state).is_none() {
            return Err(self.segments.from(position)[0]
                .damage(0, "a snapshot makes no sense")
                .into());
        }
        let restart = |(id, summary)| {
            (
                id,
                Salvaged {
                    summary: QueueSummary { bytes: 0, ..summary },
                    last: None,
                    format: None,
                },
            )
        };
        let segments = self.segments.clone();
        snapshot.usage.replaced(&segments).for_each(|segment| self.note(segment, 0, 0, REPLACED));
        let first_numbers: IdMap<_, _> =
            snapshot.usage.0.iter().map(|tally| (tally.base, tally.first_number)).collect();
        let mut salvage = Salvage {
            survey: self,
            snapshot: position,
            queues: snapshot.queues.into_iter().map(restart).collect(),
            lore: snapshot.lore.into_iter().collect(),
            usage: Usage::default(),
            ages: snapshot.ages,
            rejected: IdSet::default(),
            held: RoaringTreemap::new(),
            holding: IdSet::default(),
            missing: (0, 0),
        };

        for segment in segments.from(if everything { 0 } else { position }) {
            salvage.start_tally(segment, first_numbers.get(&segment.base).copied());
            salvage.read(segment, state, progress)?;
        }
        Ok(salvage)
    }

    /// The log's own, unless the checkpoint has a copy of a later one. It comes with the position of its run.
    fn last_snapshot(&self) -> Result<Option<(u64, Snapshot)>, OpenError> {
        let own = self.snapshots.last().copied();
        let checkpointed = self.checkpoint.iter().map(|it| (it.snapshot_position, &it.snapshot));
        let followed = self.followed.snapshot.iter().map(|(position, copy)| (*position, copy));
        if let Some((block, copy)) = checkpointed.chain(followed).max_by_key(|&(block, _)| block)
            // A slave's is before the block's first run.
            && let position = block + BLOCK_HEADER_BYTES as u64 - u64::from(self.followed.has_snapshot_beside(block))
            && own < Some(position)
            && let Some(copy) = Snapshot::decode(copy)
        {
            return Ok(Some((position, copy)));
        }
        let (Some(position), mut snapshot) = (own, None) else { return Ok(None) };
        self.walk(&self.segments.from(position)[0])?.run(|sight| {
            if let Sight::Run(run) = sight
                && run.position == position
            {
                snapshot = Snapshot::of(&run);
            }
            Ok(())
        })?;
        Ok(snapshot.map(|snapshot| (position, snapshot)))
    }

    pub(super) fn walk(&self, segment: &Arc<Segment>) -> Result<Walk, OpenError> {
        let end = self.segments.from(segment.base).get(1).map_or(self.end, |next| next.base);
        Walk::new(&self.home, self.lineage, segment, Some(end))
    }
}

impl Salvage {
    pub fn damage(&self) -> impl Iterator<Item = &Damage> {
        self.survey.damage()
    }

    /// Whether the damage may have taken notes that no snapshot sums up.
    pub fn has_lost_notes(&self) -> bool {
        self.last_loss().is_some() || self.snapshot < self.survey.segments.whole_from()
    }

    /// The queues that have had messages, each with whether it has any in what was read.
    pub fn queues(&self) -> impl Iterator<Item = (QueueId, bool)> {
        let own = self.queues.iter().filter(|&(&id, _)| id != QueueId::NUMBERED);
        let has_messages =
            |id, queue: &Salvaged| queue.last.is_some() || self.holding.contains(&id);
        own.map(move |(&id, queue)| (id, has_messages(id, queue)))
    }

    pub fn format_of(&self, queue: QueueId) -> Option<FormatId> {
        self.queues.get(&queue)?.format
    }

    fn last_loss(&self) -> Option<u64> {
        let after = self
            .survey
            .faults
            .iter()
            .filter(|fault| fault.position + fault.length >= self.snapshot);
        after.map(|fault| fault.position).max()
    }

    /// `first_number` is the segment's, if the snapshot knows it.
    fn start_tally(&mut self, segment: &Segment, first_number: Option<u64>) {
        let all = self.queues.entry(QueueId::NUMBERED).or_default();
        let is_old = self.survey.segments.from(self.snapshot)[0].base > segment.base;
        let reached = if is_old { all.last.map_or(0, |(_, next)| next) } else { all.summary.end };
        let least = self.usage.0.last().map_or(0, |tally| tally.first_number);
        self.usage.open(segment.base, first_number.unwrap_or(reached.max(least)));
    }

    fn read(
        &mut self,
        segment: &Arc<Segment>,
        state: &mut dyn Replay,
        progress: Progress,
    ) -> Result<(), OpenError> {
        // Without a block's header, its messages count as stored last.
        let mut uptime_ms = self.survey.uptime_ms;
        self.survey.walk(segment)?.run_with(progress, |sight| {
            match sight {
                Sight::Block(header) => uptime_ms = header.uptime_ms.get(),
                Sight::Fault(_) => uptime_ms = self.survey.uptime_ms,
                Sight::Run(run)
                    if run.has_messages()
                        || run.format() == FormatId::NOTE && run.position > self.snapshot =>
                {
                    if self.take(&run, state, uptime_ms).is_none() {
                        self.rejected.insert(run.position);
                        let offset =
                            if segment.is_whole() { run.position - segment.base } else { 0 };
                        if self.survey.faults.iter().all(|fault| fault.position != run.position) {
                            self.survey.note(
                                segment,
                                offset,
                                run.header.total_length() as u64,
                                "a run here makes no sense",
                            );
                        }
                    }
                }
                Sight::Run(_) => {}
            }
            Ok(())
        })
    }

    /// `None` if the run cannot be what the log wrote there.
    fn take(&mut self, run: &Run, state: &mut dyn Replay, uptime_ms: u64) -> Option<()> {
        if !run.has_messages() {
            return state.apply(run.records);
        }
        entries_of(run, self.survey.home.formats, |_| {})?;
        let (header, is_new) = (run.header, run.position > self.snapshot);
        let fits = header.indexed_in().all(|(id, offsets)| match self.queues.get(&id) {
            Some(queue) if is_new => offsets.start >= queue.summary.end,
            Some(queue) => {
                offsets.end <= queue.summary.end
                    && queue.last.is_none_or(|(_, next)| offsets.start >= next)
            }
            None => true,
        });
        fits.then_some(())?;
        let (number, stored_ms) = (header.first_number.get(), header.stored_ms.get());
        if let Some(value) = header.hold() {
            if is_new {
                state.hold(value, number, uptime_ms)?;
            }
            self.held.insert(number);
            self.holding.insert(run.queue());
            self.queues.entry(run.queue()).or_default();
        }
        if is_new && run.format().is_bundled() {
            self.lore.entry(run.queue()).or_default().take_run(run, self.survey.home.formats)?;
        }
        self.queues.entry(run.queue()).and_modify(|queue| queue.format = Some(run.format()));
        let mut is_live = false;
        for (id, offsets) in header.indexed_in() {
            let is_gone =
                |lore: &Lore| lore.compacted.superseded.gone.skip(offsets.start) > offsets.start;
            let is_gone = self.lore.get(&id).is_some_and(is_gone);
            let known = if is_new {
                Some(self.queues.entry(id).or_default())
            } else {
                self.queues.get_mut(&id)
            };
            let Some(Salvaged { summary, last, format }) =
                known.filter(|queue| offsets.end > queue.summary.start && !is_gone)
            else {
                continue;
            };
            if is_new {
                let gaps =
                    if id == QueueId::NUMBERED { &mut self.missing.0 } else { &mut self.missing.1 };
                *gaps = gaps.saturating_add(offsets.start - summary.end);
                summary.first_stored_ms =
                    if summary.end == 0 { stored_ms } else { summary.first_stored_ms };
                (summary.end, summary.last_stored_ms) = (offsets.end, stored_ms);
                summary.latest_born_ms = summary.latest_born_ms.max(header.latest_born_ms.get());
            }
            if last.replace((run.position, offsets.end)).is_none() && id != QueueId::NUMBERED {
                summary.start = offsets.start;
            }
            *format = Some(run.format());
            summary.bytes += run.records.len() as u64;
            is_live |= id != QueueId::NUMBERED;
        }
        let tally = self.usage.at(run.position);
        tally.add_run(header);
        tally.live_bytes -=
            if is_live || header.hold().is_some() { 0 } else { run.records.len() as u64 };
        Some(())
    }

    /// Each queue's summary, with its end past any offset that a lost message may have had. `others` are
    /// the log's queues that may have had no message that is left.
    pub(super) fn summaries(
        &mut self,
        others: impl Iterator<Item = QueueId>,
    ) -> Vec<(QueueId, QueueSummary)> {
        let (all, faults) =
            (self.queues.entry(QueueId::NUMBERED).or_default(), &self.survey.faults);
        let since = all.last.map_or(0, |(position, _)| position).max(self.snapshot);
        let at_the_end = faults.iter().filter(|fault| fault.position + fault.length > since);
        // A bundle may have any number of messages in a few bytes.
        let least =
            if self.lore.values().any(|it| it.has_bundles) { MAX_SKIPPED_OFFSETS } else { 0 };
        let uncounted = at_the_end
            .map(|fault| fault.length.div_ceil(RUN_HEADER_BYTES as u64 / 2).max(least))
            .sum::<u64>()
            .min(MAX_SKIPPED_OFFSETS);
        all.summary.end += uncounted;
        let skipped =
            (self.missing.0.saturating_sub(self.missing.1) + uncounted).min(MAX_SKIPPED_OFFSETS);
        let last_loss = self.last_loss();
        others.for_each(|id| _ = self.queues.entry(id).or_default());
        for (_, Salvaged { summary, last, .. }) in
            self.queues.iter_mut().filter(|&(&id, _)| id != QueueId::NUMBERED)
        {
            if last_loss.is_some_and(|loss| last.is_none_or(|(position, _)| position < loss)) {
                summary.end += skipped;
            }
            summary.start = if last.is_some() { summary.start } else { summary.end };
        }
        let used = self.queues.iter().filter(|(_, queue)| queue.summary.end > 0);
        used.map(|(&id, queue)| (id, queue.summary)).collect()
    }
}
