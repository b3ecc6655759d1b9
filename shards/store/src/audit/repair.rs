//! Writes down a salvage. It can be stopped at any point and run again:
//!
//! 1. The damaged bytes are copied aside.
//! 2. A new segment is published, which holds a snapshot. It leaves a gap, so the log does not open yet.
//! 3. The checkpoint is deleted, so that the next start builds the index again.
//! 4. Each damaged segment, and the one that was last, is replaced by a cleaned one.

use std::io;
use std::path::Path;
use std::sync::Arc;

use kerolox_runtime::disk::PAGE_BYTES;

use super::{Progress, Salvage};
use crate::block::{BlockBuilder, RunHeader, Tip};
use crate::files::CHECKPOINT;
use crate::replication::Followed;
use crate::segment::{Fault, Input, Kind, Rewriting, Segment, Sight};
use crate::snapshot::Snapshot;

use crate::{FormatId, OpenError, QueueId, codec};

const COPIED_BYTES: u64 = 1 << 20;

impl Salvage {
    /// `state` is the owner's, and `queues` are those that it has on this log. The salvage must be of
    /// everything. Damaged bytes go to files in `aside`.
    pub fn repair(
        mut self,
        state: Vec<u8>,
        queues: impl Iterator<Item = QueueId>,
        aside: &Path,
        progress: Progress,
    ) -> Result<(), OpenError> {
        let home = self.survey.home.clone();
        let failed = OpenError::at(&home.directory);
        home.disk.make_directory(&home.directory).map_err(&failed)?;
        self.set_aside(aside).map_err(OpenError::at(aside))?;
        let segments = self.survey.segments.clone();
        let last = segments.last();
        let length = home.disk.open(&last.path).and_then(|file| file.length()).unwrap_or(0);

        let base =
            self.survey.end.max(last.base + length).next_multiple_of(PAGE_BYTES) + PAGE_BYTES;
        self.write_snapshot(base, state, queues).map_err(&failed)?;
        if self.survey.followed.until > 0 {
            Followed { until: base, ..Followed::default() }.write(&home).map_err(&failed)?;
        }
        home.disk
            .remove(&home.path(CHECKPOINT))
            .and_then(|()| home.disk.sync_directory(&home.directory))
            .map_err(&failed)?;

        for (segment, positions, _) in segments.spans() {
            if self.is_replaced(segment) {
                self.rewrite(segment, positions.end.min(base), progress)?;
            }
        }
        home.disk.sync_directory(&home.directory).map_err(failed)
    }

    /// About how many bytes a repair reads.
    pub fn repair_size(&self) -> u64 {
        let replaced = self.survey.segments.0.iter().filter(|segment| self.is_replaced(segment));
        replaced
            .filter_map(|segment| self.survey.home.disk.open(&segment.path).ok()?.length().ok())
            .sum()
    }

    fn is_replaced(&self, segment: &Arc<Segment>) -> bool {
        Arc::ptr_eq(segment, self.survey.segments.last())
            || self.damage().any(|damage| damage.path == segment.path)
    }

    fn set_aside(&self, aside: &Path) -> io::Result<()> {
        let (disk, log) = (&self.survey.home.disk, self.survey.home.log.0);
        disk.make_directory(aside)?;
        for Fault { damage, length, .. } in &self.survey.faults {
            let segment = self.survey.segments.0.iter().find(|segment| segment.path == damage.path);
            let mut input = Input::open(
                &self.survey.home,
                segment.expect("a fault is in a segment"),
                damage.offset + length,
            )?;
            if damage.offset >= input.length {
                continue;
            }
            let name = damage.path.file_name().unwrap_or_default().to_string_lossy();
            let copy =
                disk.open_or_create(&aside.join(format!("log-{log}-{name}-at-{}", damage.offset)))?;
            for start in (damage.offset..input.length).step_by(COPIED_BYTES as usize) {
                copy.write_at(input.get(start..start + COPIED_BYTES), start - damage.offset)?;
            }
            copy.sync()?;
        }
        disk.sync_directory(aside)
    }

    fn write_snapshot(
        &mut self,
        base: u64,
        state: Vec<u8>,
        queues: impl Iterator<Item = QueueId>,
    ) -> io::Result<()> {
        let queues = self.summaries(queues);
        let (survey, mut ages) = (&self.survey, self.ages.clone());
        ages.handle_stored(survey.uptime_ms, base);
        let snapshot = codec::encode(&Snapshot {
            queues,
            lore: self.lore.clone().into_iter().collect(),
            usage: self.usage.clone(),
            ages,
            state,
            uptime_ms: survey.uptime_ms,
            ..Snapshot::default()
        });
        let mut tip = Tip {
            log: survey.home.log,
            lineage: survey.lineage,
            position: base,
            checksum: 0,
            epoch: fastrand::u32(..),
        };
        let mut block = BlockBuilder::new(&tip, 0);
        block.start_run(RunHeader::new(QueueId::NONE, FormatId::SNAPSHOT));
        block.push(&snapshot);
        let draft = survey.home.draft("repaired")?;
        draft.file.write_at(&block.seal(&mut tip, base, survey.uptime_ms), 0)?;
        survey.home.publish(&draft, &Segment::new(&survey.home, base, Kind::Whole, 0).path)
    }

    fn rewrite(
        &self,
        segment: &Arc<Segment>,
        end: u64,
        progress: Progress,
    ) -> Result<(), OpenError> {
        let (home, failed) = (&self.survey.home, OpenError::at(&self.survey.home.directory));
        let mut output = Rewriting::new(home.clone(), self.survey.lineage);
        self.survey.walk(segment)?.run_with(progress, |sight| match sight {
            Sight::Run(run) if run.has_messages() && !self.rejected.contains(&run.position) => {
                output.push(&run).map_err(&failed)
            }
            _ => Ok(()),
        })?;
        let new = output.finish(segment.base..end, 0).map_err(&failed)?;
        home.disk.sync_directory(&home.directory).map_err(&failed)?;
        if new.path == segment.path {
            Ok(())
        } else {
            home.disk.remove(&segment.path).map_err(failed)
        }
    }
}
