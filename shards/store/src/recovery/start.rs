//! Where recovery starts, and the index up to there.
//!
//! | checkpoint | index | start |
//! |---|---|---|
//! | its snapshot is in the last stretch of whole segments | long enough | there |
//! | the same | missing or short | there, with the index built again |
//! | missing, damaged, or so old that its snapshot has been cleaned away | | at the last snapshot, with the index built again |
//! | the same, and the log is short or has no snapshot | | at position 0, or damage if anything has been cleaned |
//!
//! Where the log has been a slave's, the checkpoint's copy or that in [`Followed`] stands for the snapshot.

use kerolox_runtime::disk::PAGE_BYTES;

use crate::audit::MAX_SKIPPED_OFFSETS;
use crate::files::{CHECKPOINT, Files};
use crate::index::QueueTable;
use crate::replication::Followed;
use crate::scan::{Reader, scan};
use crate::segment::Segments;
use crate::snapshot::{Checkpoint, Snapshot};
use crate::{FormatId, LogOptions, OpenError, QueueId};

pub(super) struct Start {
    pub position: u64,
    pub queues: QueueTable,
    pub has_checkpoint: bool,
    /// Of everything before the position, if there is anything.
    pub snapshot: Option<Snapshot>,
}

pub(super) fn find(
    files: &Files,
    segments: &Segments,
    checkpoint: Option<Checkpoint>,
    followed: &Followed,
    options: LogOptions,
) -> Result<Start, OpenError> {
    let (home, failed) = (&files.home, OpenError::at(&files.home.directory));
    let checkpoint =
        checkpoint.filter(|checkpoint| checkpoint.snapshot_position >= segments.whole_from());
    let decode = |position, bytes: &[u8]| {
        let problem = "the snapshot that was kept beside the log makes no sense";
        let snapshot = Snapshot::decode(bytes).ok_or_else(|| segments.last().damage(0, problem))?;
        Ok::<_, OpenError>((position, snapshot))
    };
    let read = |position| Ok::<_, OpenError>((position, read_snapshot(files, segments, position)?));
    let found = match &checkpoint {
        Some(Checkpoint { snapshot_position: at, snapshot, .. })
            if followed.has_snapshot_beside(*at) =>
        {
            Some(decode(*at, snapshot)?)
        }
        Some(checkpoint) => Some(read(checkpoint.snapshot_position)?),
        None if followed.until == 0 && is_short(files, segments, options) => None,
        None => match last_snapshot(files, segments, followed.until)? {
            Some(position) => Some(read(position)?),
            None => followed.snapshot.as_ref().map(|(at, bytes)| decode(*at, bytes)).transpose()?,
        },
    };
    let has_snapshot = found.is_some();
    let (position, snapshot) = found.unwrap_or_default();
    if position < segments.whole_from() {
        let problem = "no snapshot follows the segments that have been cleaned";
        return Err(segments.from(segments.whole_from())[0].damage(0, problem).into());
    }
    let index_length = files.index.length().map_err(&failed)?;
    let checkpoint = checkpoint
        .filter(|checkpoint| checkpoint.used_bytes().all(|used| used.end <= index_length));
    let has_checkpoint = checkpoint.is_some();
    let mut queues = QueueTable::restore(&snapshot.queues, checkpoint);
    queues.restore_lore(&snapshot.lore);
    if !has_checkpoint {
        // It must not be taken for a description of the new index.
        home.disk
            .remove(&home.path(CHECKPOINT))
            .and_then(|()| home.disk.sync_directory(&home.directory))
            .map_err(&failed)?;
        files.index.set_length(0).map_err(&failed)?;
    }
    if !has_checkpoint && snapshot.queues.iter().any(|&(id, _)| id == QueueId::NUMBERED) {
        tracing::warn!(directory = ?home.directory, "the index or its checkpoint is missing; rebuilding them");
        queues.build(
            files,
            &segments.with_numbers(home, &mut snapshot.usage.clone(), queues.next_number())?,
            position,
        )?;
    }
    Ok(Start { position, queues, has_checkpoint, snapshot: has_snapshot.then_some(snapshot) })
}

/// A short log can be replayed whole even on a disk that has no room for its index.
fn is_short(files: &Files, segments: &Segments, options: LogOptions) -> bool {
    let length = files.home.disk.open(&segments.last().path).and_then(|file| file.length());
    let end = length.map_or(u64::MAX, |length| segments.last().base + length);
    segments.whole_from() == 0 && end / 2 <= options.snapshot_interval_bytes
}

/// Of those at or after `least`.
fn last_snapshot(files: &Files, segments: &Segments, least: u64) -> Result<Option<u64>, OpenError> {
    let whole = segments.from(segments.whole_from().max(least));
    for segment in whole.iter().rev().filter(|_| least < u64::MAX) {
        let mut last = None;
        scan(files, std::slice::from_ref(segment), segment.base.max(least), least, |block| {
            let is_snapshot =
                block.runs.first().is_some_and(|run| run.format() == FormatId::SNAPSHOT);
            last = is_snapshot.then(|| block.header.position.get()).or(last);
            Ok(())
        })?;
        if last.is_some() {
            return Ok(last);
        }
    }
    Ok(None)
}

fn read_snapshot(files: &Files, segments: &Segments, position: u64) -> Result<Snapshot, OpenError> {
    let segment = &segments.from(position)[0];
    let mut reader = Reader::open(files, segment, position)?;
    let snapshot = reader.block_at(position, None)?.and_then(|block| {
        // A segment may have been ended between its being taken and its being written.
        let previous_checksum = block.header.previous_checksum.get();
        Some(Snapshot { previous_checksum, ..Snapshot::of(block.runs.first()?)? })
    });
    // Every offset that is kept took a byte of the log, or was skipped by a repair, which moves the log on
    // by at least a page. More would keep a rebuild of the index going for ever.
    let most = position.saturating_add(position / PAGE_BYTES * MAX_SKIPPED_OFFSETS);
    let snapshot =
        snapshot.filter(|snapshot| snapshot.queues.iter().all(|(_, queue)| queue.end <= most));
    let problem = "the snapshot that was synced here is unreadable or missing";
    Ok(snapshot.ok_or_else(|| segment.damage(position - segment.base, problem))?)
}
