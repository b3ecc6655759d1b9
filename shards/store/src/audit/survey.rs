//! Finds a log's damage, and tells it from a torn tail as recovery would. It changes nothing.

use std::sync::Arc;

use super::Progress;
use crate::block::BlockHeader;
use crate::files::Home;
use crate::index::entries_of;
use crate::replication::Followed;
use crate::segment::{Cleaned, Fault, Listing, Segment, Segments, Sight, Walk};
use crate::snapshot::{Checkpoint, Snapshot};
use crate::watermark::Watermark;
use crate::{Damage, FormatId, OpenError};

pub struct Survey {
    pub(super) home: Home,
    pub(super) segments: Segments,
    pub(super) lineage: u64,
    pub(super) faults: Vec<Fault>,
    /// The positions of the sound snapshots' runs.
    pub(super) snapshots: Vec<u64>,
    pub(super) followed: Followed,
    pub(super) checkpoint: Option<Checkpoint>,
    /// What follows this was never acknowledged.
    pub(super) end: u64,
    pub(super) uptime_ms: u64,
}

impl Survey {
    /// How many bytes a survey of the log reads.
    pub fn size(home: &Home) -> Result<u64, OpenError> {
        let length = |segment: &Arc<Segment>| {
            home.disk.open(&segment.path).and_then(|file| file.length()).ok()
        };
        Ok(Listing::read(home)?.segments.0.iter().filter_map(length).sum())
    }

    pub fn take(home: Home, progress: Progress) -> Result<Self, OpenError> {
        let (listing, watermark) = (Listing::read(&home)?, Watermark::read(&home));
        let segments = listing.segments.clone();
        // A copy on a read-only volume cannot be synced, and has no need to be.
        let _ = home.disk.open(&segments.last().path).and_then(|file| file.settle());
        let checkpoint = Checkpoint::read(&home);
        let followed = Followed::read(&home)?;
        // A master's snapshot is a block at that position.
        let checkpointed = checkpoint
            .as_ref()
            .map(|checkpoint| checkpoint.snapshot_position)
            .map(|at| at.saturating_add((!followed.has_snapshot_beside(at)).into()));
        let kept_beside = followed.snapshot.as_ref().map(|&(position, _)| position);
        let mut survey = Self {
            lineage: listing.lineage(&home, &watermark).unwrap_or_else(|| fastrand::u64(..)),
            home,
            segments: segments.clone(),
            faults: Vec::new(),
            snapshots: Vec::new(),
            followed,
            checkpoint,
            end: segments.last().base,
            uptime_ms: watermark.uptime_ms.get(),
        };
        let (mut durable, mut previous) =
            (watermark.durable.get().max(checkpointed.unwrap_or(0)), None);
        for (segment, positions, _) in segments.spans() {
            let end = Some(positions.end).filter(|&end| end < u64::MAX);
            previous = survey.read(
                segment,
                end,
                previous.filter(|_| segment.is_whole()),
                &mut durable,
                progress,
            )?;
        }
        survey.find_end(durable);

        let is_new =
            |flaw: &Damage| survey.faults.iter().all(|fault| fault.damage.path != flaw.path);
        let flaws: Vec<_> = listing.flaws.into_iter().filter(is_new).collect();
        for (segment, ..) in segments.spans() {
            let own = flaws.iter().filter(|flaw| flaw.path == segment.path);
            own.for_each(|flaw| survey.note(segment, flaw.offset, 0, flaw.problem));
        }
        let whole = &segments.from(segments.whole_from())[0];
        if survey.faults.is_empty()
            && whole.base > survey.snapshots.last().copied().max(kept_beside).unwrap_or(0)
        {
            survey.note(whole, 0, 0, "no snapshot follows the segments that have been cleaned");
        }
        Ok(survey)
    }

    pub fn damage(&self) -> impl Iterator<Item = &Damage> {
        self.faults.iter().map(|fault| &fault.damage)
    }

    pub(super) fn note(
        &mut self,
        segment: &Segment,
        offset: u64,
        length: u64,
        problem: &'static str,
    ) {
        let position = segment.base + if segment.is_whole() { offset } else { 0 };
        self.faults.push(Fault {
            damage: segment.damage(offset, problem),
            length,
            position,
            torn_from: None,
        });
    }

    /// Returns the segment's last block, if the next one should follow it.
    fn read(
        &mut self,
        segment: &Arc<Segment>,
        end: Option<u64>,
        previous: Option<BlockHeader>,
        durable: &mut u64,
        progress: Progress,
    ) -> Result<Option<BlockHeader>, OpenError> {
        let mut walk = Walk::new(&self.home, self.lineage, segment, end)?;
        walk.previous = previous;
        let faults = self.faults.len();
        walk.run_with(progress, |sight| {
            match sight {
                Sight::Block(header) => {
                    if header.position >= self.followed.until {
                        *durable = header.durable.get().max(*durable);
                    }
                    (self.end, self.uptime_ms) =
                        (self.end.max(header.end()), self.uptime_ms.max(header.uptime_ms.get()));
                }
                Sight::Run(run) => {
                    self.end = self.end.max(run.position + run.header.total_length() as u64);
                    let makes_sense = match run.format() {
                        FormatId::NOTE => true,
                        FormatId::SNAPSHOT if run.position < self.followed.until => true,
                        FormatId::SNAPSHOT => {
                            Snapshot::of(&run).map(|_| self.snapshots.push(run.position)).is_some()
                        }
                        _ => entries_of(&run, self.home.formats, |_| {}).is_some(),
                    };
                    if !makes_sense {
                        let offset =
                            if segment.is_whole() { run.position - segment.base } else { 0 };
                        self.note(
                            segment,
                            offset,
                            run.header.total_length() as u64,
                            "a run here makes no sense",
                        );
                    }
                }
                Sight::Fault(fault) => self
                    .faults
                    .push(Fault { torn_from: fault.torn_from.filter(|_| end.is_none()), ..fault }),
            }
            Ok(())
        })?;
        if !segment.is_gone()
            && self.faults.len() == faults
            && let Ok(Some(cleaned)) = Cleaned::open(segment, &*self.home.disk)
            && let Ok(keys) = cleaned.keys()
            && keys.verify(&*cleaned.file).is_err()
        {
            let bytes = keys.bytes();
            self.note(segment, bytes.start, bytes.end - bytes.start, "the keys fail their check");
        }
        Ok(walk.previous)
    }

    /// The first fault that could be an unfinished write ends the log, if nothing says that it was durable.
    fn find_end(&mut self, durable: u64) {
        let last = self.segments.last().clone();
        let torn =
            self.faults.iter().find_map(|fault| fault.torn_from.filter(|&from| from >= durable));
        if let Some(torn) = torn {
            self.faults.retain(|fault| fault.torn_from.is_none_or(|from| from < torn));
            self.snapshots.retain(|&position| position < torn);
            self.end = torn;
        }
        if self.end < durable {
            if self.faults.last().is_none_or(|fault| fault.position + fault.length < durable) {
                let problem = "the log ends here, but more than this had been synced";
                self.note(&last, self.end - last.base, durable - self.end, problem);
            }
            self.end = durable;
        }
        // Damage at the very end runs on through the space that was allocated ahead.
        for fault in self.faults.iter_mut().filter(|fault| fault.damage.path == last.path) {
            fault.length = fault.length.min(self.end.saturating_sub(fault.position));
        }
    }
}
