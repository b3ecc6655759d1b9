//! The newest blocks of a log, shared with readers on any core.
//!
//! A slice keeps its whole block alive, so the budget counts blocks. One that has been evicted lives
//! on only while a reply that uses it is unsent.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use kerolox_runtime::net::Part;

use zerocopy::FromBytes;

use super::{Found, MAX_SCANNED_ENTRIES, Origin, Stored, TagFilter};
use crate::QueueId;
use crate::block::{RUN_HEADER_BYTES, RunHeader};
use crate::index::{Entry, Queue};

/// What a block costs beyond its bytes.
const BLOCK_OVERHEAD_BYTES: usize = 128;

pub struct TailCache {
    /// Position, bytes and cost.
    blocks: VecDeque<(u64, Bytes, usize)>,
    cost: usize,
    budget: usize,
}

impl TailCache {
    pub fn new(budget: usize) -> Self {
        Self { blocks: VecDeque::new(), cost: 0, budget }
    }

    /// `capacity` is what was allocated for the block.
    pub fn push(&mut self, position: u64, block: Bytes, capacity: usize) {
        self.blocks.push_back((position, block, capacity + BLOCK_OVERHEAD_BYTES));
        self.cost += capacity + BLOCK_OVERHEAD_BYTES;
        while let Some((_, _, cost)) = self.blocks.pop_front_if(|_| self.cost > self.budget) {
            self.cost -= cost;
        }
    }

    /// Every committed message from this position on is here.
    pub fn start(&self) -> u64 {
        self.blocks.front().map_or(u64::MAX, |&(position, ..)| position)
    }

    pub fn holds(&self, queue: &Queue, offset: u64) -> bool {
        offset >= queue.recent_start() && queue.recent_entry(offset).run_position() >= self.start()
    }

    /// Continues `found`, whose next offset this [holds](Self::holds).
    pub fn read(&self, queue: &Queue, filter: &TagFilter, found: &mut Found) {
        let end = queue.committed.min(found.next_offset + MAX_SCANNED_ENTRIES);
        let mut stretch = 0..0;
        for (entry, messages) in queue.recent_stretches(found.next_offset..end) {
            let record = entry.position()..entry.position() + entry.length() as u64;
            if filter.matches(entry) {
                if !found.admit(found.next_offset, entry.length()) {
                    break;
                }
                if entry.is_bundle() {
                    found.add_origin(self.run_of(entry).as_ref().map(Origin::of));
                }
                if record.start != stretch.end {
                    found.parts.extend(self.slice(stretch.clone()));
                    stretch.start = record.start;
                }
                stretch.end = record.end;
            }
            found.next_offset += messages as u64;
        }
        found.parts.extend(self.slice(stretch));
    }

    /// The record at an offset that this [holds](Self::holds).
    pub fn record(&self, (id, queue): (QueueId, &Queue), offset: u64) -> Option<Stored> {
        let entry = queue.recent_entry(offset);
        let record = self.slice(entry.position()..entry.position() + entry.length() as u64)?;
        Some(Stored::new(&self.run_of(entry)?, (id, offset), record))
    }

    fn run_of(&self, entry: Entry) -> Option<RunHeader> {
        let header = entry.run_position()..entry.run_position() + RUN_HEADER_BYTES as u64;
        RunHeader::read_from_bytes(self.slice(header)?.bytes()).ok()
    }

    fn slice(&self, positions: Range<u64>) -> Option<Part> {
        (!positions.is_empty()).then(|| {
            let after = self.blocks.partition_point(|&(start, ..)| start <= positions.start);
            let (start, block, _) = &self.blocks[after - 1];
            let range = (positions.start - start) as usize..(positions.end - start) as usize;
            Part::Memory(block.slice(range))
        })
    }
}
