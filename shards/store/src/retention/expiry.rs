//! Finds a queue's new start by reading its oldest entries, on a helper thread.

use crate::files::Files;
use crate::index::{Entry, QueueView};
use crate::segment::Segments;
use crate::{QueueId, ReadError};

const FIRST_READ_ENTRIES: u64 = 64;
const LARGEST_READ_ENTRIES: u64 = 8 << 10;

pub struct Expiry {
    pub queue: QueueView,
    /// The runs before this position go, and then more until `excess_bytes` have.
    pub before: u64,
    pub excess_bytes: u64,
    /// So do the runs that end by this offset.
    pub floor: u64,
}

pub struct Expired {
    pub queue: QueueId,
    pub start: u64,
    /// None of the messages that stay is before this.
    pub oldest_position: u64,
    /// Each segment's first position, and the bytes that have expired in it.
    pub bytes: Vec<(u64, u64)>,
    pub is_finished: bool,
    pub floor: u64,
}

impl Expiry {
    /// The result of not having looked yet.
    pub fn put_off(&self) -> Expired {
        let (queue, start) = (self.queue.id, self.queue.offsets.start);
        Expired {
            queue,
            start,
            oldest_position: 0,
            bytes: Vec::new(),
            is_finished: false,
            floor: self.floor,
        }
    }

    /// Stops at the end of a run once it has used up `budget`, which counts entries. `written` is
    /// where the log ended when the view was taken.
    pub fn run(
        &self,
        files: &Files,
        (segments, written): (&Segments, u64),
        budget: &mut u64,
    ) -> Result<Expired, ReadError> {
        let (offsets, mut expired) = (&self.queue.offsets, self.put_off());
        let (mut count, mut last, mut total, mut segment_end) = (FIRST_READ_ENTRIES, None, 0, 0);
        let before = self.before.max(self.floor_position(files)?);
        while self.queue.gone.skip(expired.start) < offsets.end {
            expired.start = self.queue.gone.skip(expired.start);
            let wanted = expired.start..offsets.end.min(expired.start + count);
            for entry in self.queue.entries(files, wanted)? {
                if entry == Entry::GONE {
                    count = FIRST_READ_ENTRIES / 4;
                    break;
                }
                let position = entry.run_position();
                if last.is_none_or(|last: Entry| last.run_position() != position) {
                    expired.is_finished = position >= before && total >= self.excess_bytes;
                    if expired.is_finished || *budget == 0 {
                        return Ok(Expired { oldest_position: position, ..expired });
                    }
                }
                if position >= segment_end {
                    let from = segments.from(position);
                    segment_end = from.get(1).map_or(u64::MAX, |next| next.base);
                    expired.bytes.push((from[0].base, 0));
                }
                // A record of several messages has the same entry for each.
                let bytes =
                    if last.replace(entry) == Some(entry) { 0 } else { entry.length() as u64 };
                expired.bytes.last_mut().expect("one was pushed").1 += bytes;
                (total, expired.start, *budget) =
                    (total + bytes, expired.start + 1, budget.saturating_sub(1));
            }
            count = (count * 4).min(LARGEST_READ_ENTRIES);
        }
        Ok(Expired { start: offsets.end, oldest_position: written, is_finished: true, ..expired })
    }

    fn floor_position(&self, files: &Files) -> Result<u64, ReadError> {
        Ok(match self.queue.gone.skip(self.floor) {
            _ if self.floor <= self.queue.offsets.start => 0,
            first if first >= self.queue.offsets.end => u64::MAX,
            first => self.queue.entries(files, first..first + 1)?[0].run_position(),
        })
    }
}
