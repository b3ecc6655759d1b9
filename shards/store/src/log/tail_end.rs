//! The end of a log: where the next block goes, and how it is written.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use kerolox_runtime::disk::{PAGE_BYTES, Route, buffer_at_page, copy_to_pages};

use super::Flush;
use crate::block::{LARGE_BLOCK_BYTES, Tip};
use crate::segment::Segment;

/// A durable write into blocks that the file already has, and has written, needs no change to the
/// file's metadata, and takes about half the time. So a small write that reaches new space brings
/// this many zeros with it. Large writes do not, since that would double their bytes.
const ZEROED_AHEAD_BYTES: u64 = 256 << 10;
const SMALL_WRITE_BYTES: usize = 32 << 10;
/// Large writes get space in steps that grow with the segment, up to this.
const ALLOCATED_AHEAD_BYTES: u64 = 64 << 20;
/// Cleaning a segment holds its keys in memory, so a segment ends early once it has this many.
const MAX_KEYS: usize = 2 << 20;

/// One block, in whole pages: what was already in its first page, the block, then zeros.
///
/// Writing that first page again with the same leading bytes is what lets small blocks be packed.
/// It is safe if the disk writes each sector wholly or not at all.
pub struct Write {
    segment: Arc<Segment>,
    pub offset: u64,
    pub length: usize,
    pub route: Route,
    /// And not only notes, a snapshot or nothing.
    pub has_messages: bool,
    /// Names the write to [`super::Log::handle_written`].
    pub end_position: u64,
    leading: Vec<u8>,
    block: Bytes,
    in_place: Option<Bytes>,
}

impl Write {
    pub fn path(&self) -> &Path {
        &self.segment.path
    }

    /// Its `length` bytes, from a page boundary in memory.
    pub fn pages(&self) -> Bytes {
        let copy = || copy_to_pages(&[&self.leading, &self.block], self.length);
        self.in_place.clone().unwrap_or_else(copy)
    }

    /// Spares it a copy, if the [buffer](TailEnd::buffer) that its block was built in is all of it.
    pub(super) fn built_in(mut self, buffer: &Bytes) -> Self {
        let is_whole = self.length == self.leading.len() + self.block.len();
        let start = buffer.len().checked_sub(self.length).filter(|_| is_whole);
        let is_aligned = |pages: &Bytes| pages.as_ptr().addr().is_multiple_of(PAGE_BYTES as usize);
        self.in_place = start.map(|start| buffer.slice(start..)).filter(is_aligned);
        self
    }
}

pub(crate) struct Contents {
    pub keys: usize,
    pub has_messages: bool,
}

pub(crate) struct TailEnd {
    pub tip: Tip,
    flush: Flush,
    segment_bytes: u64,
    segment: Arc<Segment>,
    /// The bytes of the last page that are in use.
    last_page: Vec<u8>,
    /// How far the file has been written, with blocks or zeros.
    touched_to: u64,
    keys: usize,
    writes_are_large: bool,
}

impl TailEnd {
    /// Of a segment that is synced and ends at `tip`.
    pub fn new(
        tip: Tip,
        segment: Arc<Segment>,
        last_page: Vec<u8>,
        flush: Flush,
        segment_bytes: u64,
    ) -> Self {
        let touched_to = tip.position - segment.base;
        Self {
            tip,
            flush,
            segment_bytes,
            segment,
            last_page,
            touched_to,
            keys: 0,
            writes_are_large: false,
        }
    }

    fn length(&self) -> u64 {
        self.tip.position - self.segment.base
    }

    /// A block that is larger than a segment gets one to itself.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.length() == 0
            || self.length() + bytes as u64 <= self.segment_bytes && self.keys < MAX_KEYS
    }

    /// The position at which the segment is full.
    pub fn limit(&self) -> u64 {
        self.segment.base + self.segment_bytes
    }

    /// How much space to take ahead of the writes.
    pub fn allocation_step(&self) -> u64 {
        if self.writes_are_large {
            (self.length() / 4).clamp(8 << 20, ALLOCATED_AHEAD_BYTES)
        } else {
            0
        }
    }

    /// Moves on to a new segment, the last one having been synced.
    pub fn roll(&mut self, segment: Arc<Segment>, tip: Tip) {
        let new = Self::new(tip, segment, Vec::new(), self.flush, self.segment_bytes);
        *self = Self { writes_are_large: self.writes_are_large, ..new };
    }

    /// For the next block, of up to so many bytes. A large one follows what is already in its first page.
    pub fn buffer(&self, block_bytes: usize) -> Vec<u8> {
        if block_bytes < LARGE_BLOCK_BYTES {
            return Vec::with_capacity(block_bytes);
        }
        let mut buffer = buffer_at_page(self.last_page.len() + block_bytes);
        buffer.extend_from_slice(&self.last_page);
        buffer
    }

    /// Adds sealed blocks that end at `tip`. The file has space up to the position `allocated_to`.
    pub fn append(
        &mut self,
        block: Bytes,
        tip: Tip,
        Contents { keys, has_messages }: Contents,
        allocated_to: u64,
    ) -> Write {
        let offset = self.length() - self.last_page.len() as u64;
        self.tip = tip;
        let leading = std::mem::take(&mut self.last_page);
        let partial = (self.length() % PAGE_BYTES) as usize;
        let from_leading = partial.saturating_sub(block.len());
        self.last_page =
            [&leading[..from_leading], &block[block.len() + from_leading - partial..]].concat();

        let limit =
            self.segment_bytes.next_multiple_of(PAGE_BYTES).min(allocated_to - self.segment.base);
        let mut end = self.length().next_multiple_of(PAGE_BYTES);
        (self.keys, self.writes_are_large) = (self.keys + keys, block.len() >= SMALL_WRITE_BYTES);
        if !self.writes_are_large && self.flush == Flush::Sync && end > self.touched_to {
            end = (end + ZEROED_AHEAD_BYTES).min(limit).max(end);
        }
        self.touched_to = self.touched_to.max(end);

        let route = match self.flush {
            _ if block.len() >= LARGE_BLOCK_BYTES => Route::Ring,
            Flush::Sync => Route::Helper,
            Flush::Async { .. } => Route::Cache,
        };
        Write {
            segment: self.segment.clone(),
            offset,
            length: (end - offset) as usize,
            route,
            has_messages,
            end_position: self.tip.position,
            leading,
            block,
            in_place: None,
        }
    }
}
