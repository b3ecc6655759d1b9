//! Finding one message: by its number, or by its time.

use kerolox_runtime::net::Part;

use super::{Origin, Source};
use crate::block::RunHeader;
use crate::{FormatId, QueueId, ReadError};

/// One record, and what its run says of it.
pub struct Stored {
    pub queue: QueueId,
    pub format: FormatId,
    /// The owner's value, if the record is held.
    pub hold: Option<u64>,
    pub stored_ms: u64,
    /// Of the message that was looked for, unless it is held.
    pub(crate) offset: u64,
    pub(crate) origin: Origin,
    pub record: Part,
}

impl Stored {
    /// It was looked for at an offset of one of its run's indexes.
    pub(crate) fn new(run: &RunHeader, (id, offset): (QueueId, u64), record: Part) -> Self {
        let origin = Origin::of(run);
        let shift = if id == QueueId::NUMBERED { origin.number_less_offset } else { 0 };
        Self {
            queue: QueueId(run.queue.get()),
            format: FormatId(run.format),
            hold: run.hold(),
            stored_ms: run.stored_ms.get(),
            offset: offset.wrapping_sub(shift),
            origin,
            record,
        }
    }
}

/// A message that is in memory, or the way to it on disk.
pub struct Lookup(pub(crate) Result<Stored, Source>);

impl Lookup {
    /// If so, [`Lookup::run`] belongs on a helper thread.
    pub fn needs_disk(&self) -> bool {
        self.0.is_err()
    }

    /// `None` if retention or a repair has removed the message.
    pub fn run(self) -> Result<Option<Stored>, ReadError> {
        self.0.map(Some).or_else(|source| source.record(source.queue.offsets.start))
    }
}

/// A search for the first message stored at or after a time. It belongs on a helper thread.
pub struct Search {
    pub(crate) source: Source,
    pub(crate) time_ms: u64,
}

impl Search {
    /// Its offset, or the end of the queue if there is none.
    pub fn run(&self) -> Result<u64, ReadError> {
        let mut candidates = self.source.queue.offsets.clone();
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            let kept = (self.source.queue.gone.skip(middle)..candidates.end)
                .find_map(|offset| self.source.record(offset).transpose());
            if kept.transpose()?.is_some_and(|stored| stored.stored_ms < self.time_ms) {
                candidates.start = middle + 1;
            } else {
                candidates.end = middle;
            }
        }
        Ok(candidates.start)
    }
}
