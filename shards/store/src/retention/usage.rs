//! How much of each segment is still wanted.

use std::ops::Range;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use crate::block::RunHeader;
use crate::segment::{Segment, Segments};

pub const REPLACED: &str = "the cleaned file that replaced this one is missing";

/// Its bytes are those of records, without the headers around them.
#[derive(Debug, Clone, Copy, Default, Archive, Serialize, Deserialize)]
pub struct Tally {
    /// The segment's first position.
    pub base: u64,
    pub first_number: u64,
    /// Live or not.
    pub stored_bytes: u64,
    /// Of the messages that are in their queues and have not expired. It is exact.
    pub live_bytes: u64,
    /// Whether or not their holds have ended, which only the log's owner knows.
    pub held_bytes: u64,
    pub held_messages: u64,
    /// When expiry last came here, by the log's clock.
    pub expired_ms: u64,
    pub is_cleaned: bool,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, bytes: u64, is_held: bool) {
        self.stored_bytes += bytes;
        if is_held {
            (self.held_bytes, self.held_messages) =
                (self.held_bytes + bytes, self.held_messages + 1);
        } else {
            self.live_bytes += bytes;
        }
    }

    pub fn add_run(&mut self, run: &RunHeader) {
        self.add(run.length.get().into(), run.hold().is_some());
    }

    pub fn has_expired_some(&self) -> bool {
        self.live_bytes + self.held_bytes < self.stored_bytes
    }

    fn absorb(self, later: &Self) -> Self {
        Self {
            stored_bytes: self.stored_bytes.saturating_add(later.stored_bytes),
            live_bytes: self.live_bytes.saturating_add(later.live_bytes),
            held_bytes: self.held_bytes.saturating_add(later.held_bytes),
            held_messages: self.held_messages.saturating_add(later.held_messages),
            expired_ms: self.expired_ms.max(later.expired_ms),
            ..self
        }
    }
}

/// A tally for each segment, in order.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Usage(pub Vec<Tally>);

impl Usage {
    /// That of the last segment, which is started if it is new.
    pub fn open(&mut self, base: u64, first_number: u64) -> &mut Tally {
        if self.0.last().is_none_or(|last| last.base < base) {
            self.0.push(Tally { base, first_number, ..Tally::default() });
        }
        self.0.last_mut().expect("there is one")
    }

    pub fn at(&mut self, position: u64) -> &mut Tally {
        let after = self.0.partition_point(|tally| tally.base <= position);
        &mut self.0[after.saturating_sub(1)]
    }

    /// The segments that a cleaned file is known to have replaced. If they are what is left, that file has
    /// been lost, and neither the index nor the tallies describe them.
    pub fn replaced<'a>(
        &'a self,
        segments: &'a Segments,
    ) -> impl Iterator<Item = &'a Arc<Segment>> {
        let is_replaced = |(segment, positions, _): &(&Arc<Segment>, Range<u64>, _)| {
            let after = self.0.partition_point(|tally| tally.base <= segment.base);
            let (own, next) = (after.checked_sub(1).map(|own| &self.0[own]), self.0.get(after));
            own.zip(next).is_some_and(|(own, next)| {
                own.is_cleaned
                    && (segment.is_whole() || own.base < segment.base || positions.end < next.base)
            })
        };
        segments.spans().filter(is_replaced).map(|(segment, ..)| segment)
    }

    /// Makes one tally of those of a stretch that is now one segment. `next_number` is the log's.
    pub fn merge(&mut self, positions: Range<u64>, next_number: u64) -> &mut Tally {
        let [start, end] = [positions.start, positions.end]
            .map(|at| self.0.partition_point(|tally| tally.base < at));
        let first_number = self.0.get(start).map_or(next_number, |tally| tally.first_number);
        let empty = Tally { base: positions.start, first_number, ..Tally::default() };
        let merged = self.0[start..end].iter().fold(empty, Tally::absorb);
        self.0.splice(start..end, [merged]);
        &mut self.0[start]
    }
}
