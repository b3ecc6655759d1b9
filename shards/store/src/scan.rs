//! Reads a log's blocks in order, for recovery, and tells a torn tail
//! from damage. When the next block cannot be read:
//!
//! | | segment | what is there | verdict |
//! |---|---|---|---|
//! | A | not the last | nothing: the file ends, and the next one starts | go on with the next |
//! | B | not the last | anything else: it was synced before the next was made | damage |
//! | C | the last | zeros to its end | the end of the log |
//! | D | the last | a later block says that this position was durable | damage |
//! | E | the last | anything else | a torn tail |
//! | F | any | an intact block that does not follow the one before | damage |
//! | G | any | a block of another format version | refused |

use std::sync::Arc;

use kerolox_runtime::disk::Mapping;
use zerocopy::FromBytes;

use crate::block::{self, BLOCK_HEADER_BYTES, BlockHeader, MAGIC, Run};
use crate::files::Files;
use crate::segment::Segment;
use crate::{Damage, OpenError};

const FETCH_BYTES: usize = 4 << 20;

pub struct Block<'a> {
    pub segment: &'a Segment,
    pub header: BlockHeader,
    pub runs: Vec<Run<'a>>,
}

impl Block<'_> {
    pub fn damage(&self, problem: &'static str) -> Damage {
        self.segment.damage(self.header.position.get() - self.segment.base, problem)
    }
}

/// Where a scan stopped.
pub struct End {
    pub position: u64,
    pub last_block: Option<BlockHeader>,
    pub torn: bool,
}

/// Visits each block from the one at `start`, which is in the first of `segments`. They are all whole.
/// Blocks before `own_from` are copies, and say nothing of what was durable here.
pub fn scan(
    files: &Files,
    segments: &[Arc<Segment>],
    start: u64,
    own_from: u64,
    mut visit: impl FnMut(Block) -> Result<(), OpenError>,
) -> Result<End, OpenError> {
    let mut end = End { position: start, last_block: None, torn: false };
    for (number, segment) in segments.iter().enumerate() {
        end.position = end.position.max(segment.base);
        let mut reader = Reader::open(files, segment, end.position)?;
        while let Some(block) = reader.block_at(end.position, end.last_block.as_ref())? {
            end.position += u64::from(block.header.length.get());
            end.last_block = Some(block.header);
            visit(block)?;
        }
        let next_base = segments.get(number + 1).map(|next| next.base);
        let clean = reader.is_zero_from(end.position)?;
        let problem = match next_base {
            Some(base) if base == end.position => continue,
            Some(_) => "the block here is unreadable or missing, and a later segment follows it",
            None if clean => break,
            None if reader.was_durable(end.position, own_from) => {
                "the block here is unreadable, and a later one shows that it had been synced"
            }
            None => return Ok(End { torn: true, ..end }),
        };
        return Err(segment.damage(end.position - segment.base, problem).into());
    }
    Ok(end)
}

/// One segment, fetched a little ahead of where it is being read.
pub struct Reader<'a> {
    files: &'a Files,
    segment: &'a Segment,
    mapping: Arc<dyn Mapping>,
    length: usize,
    fetched_to: usize,
}

impl<'a> Reader<'a> {
    pub fn open(files: &'a Files, segment: &'a Segment, start: u64) -> Result<Self, OpenError> {
        let open = || {
            let file = files.home.disk.open(&segment.path)?;
            let length = file.length()? as usize;
            Ok((file.map(length)?, length))
        };
        let (mapping, length) = open().map_err(OpenError::at(&segment.path))?;
        Ok(Self { files, segment, mapping, length, fetched_to: (start - segment.base) as usize })
    }

    /// Makes the bytes before `end` readable, or returns false if the file is shorter.
    fn fetch_to(&mut self, end: usize) -> Result<bool, OpenError> {
        if end > self.fetched_to && end <= self.length {
            let range = self.fetched_to..(end + FETCH_BYTES).min(self.length);
            self.fetched_to = range.end;
            let unreadable =
                self.segment.damage(range.start as u64, "the disk cannot read what follows");
            self.mapping.fetch(&[range]).map_err(|_| unreadable)?;
        }
        Ok(end <= self.length)
    }

    /// The intact block at `position`, if there is one.
    pub fn block_at(
        &mut self,
        position: u64,
        previous: Option<&BlockHeader>,
    ) -> Result<Option<Block<'_>>, OpenError> {
        let at = self.locate(position);
        if !self.fetch_to(at + BLOCK_HEADER_BYTES)? {
            return Ok(None);
        }
        let Some(header) = self.header_at(at) else { return Ok(None) };
        if let Some(version) = header.other_version(at == 0) {
            return Err(OpenError::Version { path: self.segment.path.clone(), version });
        }
        if !header.is_intact() {
            return Ok(None);
        }
        if !self.belongs(&header, at)
            || previous.is_some_and(|previous| previous.checksum != header.previous_checksum)
        {
            let problem = "the block here does not follow the one before it";
            return Err(self.segment.damage(at as u64, problem).into());
        }
        let block_end = at + header.length.get() as usize;
        if !self.fetch_to(block_end)? {
            return Ok(None);
        }
        let runs = block::verify_runs(&header, self.mapping.bytes(at..block_end));
        Ok(runs.map(|runs| Block { segment: self.segment, header, runs }))
    }

    fn header_at(&self, at: usize) -> Option<BlockHeader> {
        let bytes = self.mapping.bytes(at..(at + BLOCK_HEADER_BYTES).min(self.length));
        BlockHeader::read_from_bytes(bytes).ok()
    }

    /// Whether a header found at `at` was written there, by this log.
    fn belongs(&self, header: &BlockHeader, at: usize) -> bool {
        header.is_at(self.files.home.log, self.segment.base + at as u64)
            && header.lineage == self.files.lineage
    }

    fn locate(&self, position: u64) -> usize {
        (position - self.segment.base) as usize
    }

    fn rest(&self, position: u64) -> &[u8] {
        self.mapping.bytes(self.locate(position).min(self.length)..self.length)
    }

    fn is_zero_from(&mut self, position: u64) -> Result<bool, OpenError> {
        self.fetch_to(self.length)?;
        // A fold has no early exit, so it is vectorised.
        Ok(self.rest(position).iter().fold(0, |any, byte| any | byte) == 0)
    }

    /// Whether any block after `position` was sealed once `position` was durable.
    fn was_durable(&self, position: u64, own_from: u64) -> bool {
        memchr::memmem::find_iter(self.rest(position), &MAGIC).any(|distance| {
            let at = self.locate(position) + distance;
            self.header_at(at).is_some_and(|header| {
                self.belongs(&header, at)
                    && header.durable > position
                    && header.position >= own_from
            })
        })
    }
}
