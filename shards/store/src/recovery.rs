//! Opens a log: reads it from the checkpoint's snapshot, or from the start, and trims a torn tail.
//! [`crate::scan`] has the table of what counts as one.

use std::io;
use std::path::Path;
use std::sync::Arc;

use kerolox_runtime::disk::{Disk, PAGE_BYTES};

use crate::block::{Run, Tip};
use crate::files::{Files, Segments, segment_base};
use crate::index::{QueueTable, entries_of};
use crate::log::{Recovered, TailEnd};
use crate::scan::{End, Reader, scan};
use crate::snapshot::{Checkpoint, Snapshot};
use crate::{FormatId, Formats, Log, LogId, LogOptions, OpenError, codec};

/// The state that a log's owner keeps in it. `None` means that the bytes make no sense.
pub trait Replay {
    /// Replaces the state with one given to [`Log::offer_snapshot`].
    fn restore(&mut self, snapshot: &[u8]) -> Option<()>;
    /// Applies a [`crate::Batch::note`].
    fn apply(&mut self, note: &[u8]) -> Option<()>;
    /// Learns of a held record, by the owner's value and its message number.
    fn hold(&mut self, value: u64, number: u64) -> Option<()>;
}

impl<T> Log<T> {
    /// Opens the log in `directory`, or starts one there. It blocks, so it is for start-up.
    pub fn open(
        disk: Arc<dyn Disk>,
        directory: &Path,
        log: LogId,
        formats: Formats,
        options: LogOptions,
        state: &mut dyn Replay,
    ) -> Result<Self, OpenError> {
        let names = disk.open_directory(directory).map_err(OpenError::at(directory))?;
        let index = disk.open_or_create(&directory.join(Files::INDEX));
        let index = index.map_err(OpenError::at(directory))?;
        let files = Files {
            log,
            disk,
            directory: directory.to_owned(),
            index,
            formats,
            nearby: Default::default(),
            closing: false.into(),
        };
        let segments = list_segments(&files, &names, options)?;

        let (start, queues) = starting_point(&files, &segments)?;
        let mut replay = Replayer { files: &files, state, queues, bytes: 0 };
        let first = start.unwrap_or(0);
        let end = scan(&files, segments.from(first), first, None, |block| {
            for run in &block.runs {
                replay.run(run).ok_or_else(|| block.damage("a run here makes no sense"))?;
                if start != Some(block.header.position.get()) {
                    replay.bytes += run.records.len() as u64;
                }
            }
            replay.write_index().map_err(OpenError::at(directory))
        })?;
        let Replayer { queues, bytes: replayed_bytes, .. } = replay;

        let last = segments.last();
        let end = trim(&files, &segments, end, options).map_err(OpenError::at(&last.path))?;
        let recovered = Recovered { files, segments, end, queues, replayed_bytes };
        Ok(Self::new(recovered, options))
    }
}

/// Checks that the segments follow one another from position 0, making the first for a new log.
fn list_segments(
    files: &Files,
    names: &[String],
    options: LogOptions,
) -> Result<Segments, OpenError> {
    let mut bases: Vec<_> = names.iter().filter_map(|name| segment_base(name)).collect();
    bases.sort_unstable();
    let (mut segments, mut expected_base) = (Vec::new(), 0);
    for base in bases {
        let path = &files.segment(base, 0).path;
        let length =
            files.disk.open(path).and_then(|file| file.length()).map_err(OpenError::at(path))?;
        let segment = files.segment(base, length.max(options.segment_capacity()));
        if base != expected_base {
            let problem = "the segment before this one is missing or has the wrong length";
            return Err(segment.damage(base, problem).into());
        }
        expected_base = base + length;
        segments.push(segment);
    }
    if segments.is_empty() {
        let first = files.segment(0, options.segment_capacity());
        if Checkpoint::read(files).is_some() {
            return Err(first.damage(0, "the file is missing").into());
        }
        files.create_segment(&first).map_err(OpenError::at(&first.path))?;
        segments.push(first);
    }
    Ok(Segments(Arc::new(segments)))
}

/// The position of the snapshot to start from, if the index allows one, and the queues as of there.
fn starting_point(
    files: &Files,
    segments: &Segments,
) -> Result<(Option<u64>, QueueTable), OpenError> {
    let Some(checkpoint) = Checkpoint::read(files) else {
        return Ok((None, QueueTable::default()));
    };
    let position = checkpoint.snapshot_position;
    let segment = &segments.from(position)[0];
    let mut reader = Reader::open(files, segment, position, None)?;
    let snapshot = reader.block_at(position, None)?.and_then(|block| {
        let run = block.runs.first().filter(|run| run.format() == FormatId::SNAPSHOT)?;
        codec::decode::<Snapshot>(run.records)
    });
    let problem = "the snapshot that was synced here is unreadable or missing";
    let snapshot = snapshot.ok_or_else(|| segment.damage(position, problem))?;
    if files.index.length().map_err(OpenError::at(&files.directory))? < checkpoint.index_length {
        tracing::warn!(directory = ?files.directory, "the index is missing or short; rebuilding it");
        return Ok((None, QueueTable::default()));
    }
    Ok((Some(position), QueueTable::restore(checkpoint, snapshot.queues)))
}

struct Replayer<'a> {
    files: &'a Files,
    state: &'a mut dyn Replay,
    queues: QueueTable,

    bytes: u64,
}

impl Replayer<'_> {
    fn run(&mut self, run: &Run) -> Option<()> {
        match run.format() {
            FormatId::NOTE => self.state.apply(run.records),
            FormatId::SNAPSHOT => {
                self.state.restore(&codec::decode::<Snapshot>(run.records)?.state)
            }
            _ => {
                let entries =
                    entries_of(run, self.files.formats, |key| self.queues.keys.insert(key))?;
                for (id, offsets) in run.header.indexed_in() {
                    let queue = self
                        .queues
                        .for_append(id)
                        .filter(|queue| queue.summary.end == offsets.start)?;
                    queue.store_time(run.header.stored_ms.get());
                    queue.extend(&entries);
                    self.queues.commit(id, offsets.end);
                }
                run.header
                    .hold()
                    .map_or(Some(()), |value| self.state.hold(value, run.header.first_number.get()))
            }
        }
    }

    fn write_index(&mut self) -> io::Result<()> {
        let keys_are_full = self.queues.keys.is_full();
        if keys_are_full {
            self.queues.keys.freeze();
        }
        if keys_are_full || self.queues.wants_write() {
            let write = self.queues.start_write(None);
            write.run(self.files)?;
            self.queues.finish_write(write, u64::MAX);
        }
        Ok(())
    }
}

/// Cuts the last segment at the end of its blocks, so that nothing from before the crash can turn up
/// after a later block. Then syncs it: a killed process may have left it only in a cache.
fn trim(files: &Files, segments: &Segments, end: End, options: LogOptions) -> io::Result<TailEnd> {
    let segment = segments.last();
    let length = end.position - segment.base;
    if end.torn {
        tracing::warn!(path = ?segment.path, length, "trimming a write that never finished");
    }
    let file = files.disk.open(&segment.path)?;
    file.set_length(length)?;
    file.sync()?;
    files.disk.sync_directory(&files.directory)?;
    let mut last_page = vec![0; (length % PAGE_BYTES) as usize];
    file.read_at(&mut last_page, length - length % PAGE_BYTES)?;

    let (lineage, checksum) = end
        .last_block
        .map_or_else(|| (fastrand::u64(..), 0), |last| (last.lineage.get(), last.checksum.get()));
    let tip = Tip { log: files.log, lineage, position: end.position, checksum };
    Ok(TailEnd::new(tip, segment.clone(), last_page, options.flush, options.segment_bytes))
}
