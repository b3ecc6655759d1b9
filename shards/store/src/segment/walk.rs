//! Reads every run of one segment that is still as it was written, and says what lies between them.
//! Unlike [`crate::scan`] it goes on past damage, and it can be left and taken up again.

use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::PAGE_BYTES;
use zerocopy::FromBytes;

use super::cleaned::{ROW_BYTES, TRAILERS, rows_at};
use super::input::Input;
use super::{Kind, Row, Segment};
use crate::block::{self, BLOCK_HEADER_BYTES, BlockHeader, RUN_HEADER_BYTES, Run, RunHeader};
use crate::files::Home;
use crate::{Damage, OpenError};

pub enum Sight<'a> {
    /// An intact header, whatever became of the block's runs.
    Block(BlockHeader),
    Run(Run<'a>),
    Fault(Fault),
}

#[derive(Clone)]
pub struct Fault {
    pub damage: Damage,
    /// The bytes of the file that it covers, from the damage's offset.
    pub length: u64,
    /// No run that it may have taken is before this position.
    pub position: u64,
    /// Where its block starts, if a write that never finished could look like this.
    pub torn_from: Option<u64>,
}

type Visit<'v> = &'v mut dyn FnMut(Sight) -> Result<(), OpenError>;

pub struct Walk {
    segment: Arc<Segment>,
    home: Home,
    lineage: u64,
    /// `None` for the last segment, which may end anywhere, and in zeros.
    end: Option<u64>,
    input: Input,
    /// The next byte of a whole segment, or the next row of a cleaned one.
    cursor: u64,
    /// The last block, if nothing has been lost since.
    pub previous: Option<BlockHeader>,
    rows: Input,
    /// Of the last row that was intact.
    position: u64,
}

impl Walk {
    /// Reads nothing at or after the position `end`. A file that is missing is all one fault.
    pub fn new(
        home: &Home,
        lineage: u64,
        segment: &Arc<Segment>,
        end: Option<u64>,
    ) -> Result<Self, OpenError> {
        let limit = end.filter(|_| segment.is_whole()).map_or(u64::MAX, |end| end - segment.base);
        let open = || Input::open(home, segment, limit).map_err(OpenError::at(&segment.path));
        Ok(Self {
            input: open()?,
            rows: if segment.is_whole() { Input::default() } else { open()? },
            position: segment.base,
            segment: segment.clone(),
            home: home.clone(),
            lineage,
            end,
            cursor: 0,
            previous: None,
        })
    }

    /// For reading beside a running log.
    pub fn gently(mut self) -> Self {
        self.input.be_gentle();
        self
    }

    /// How much of the file it has been through.
    pub fn read_bytes(&self) -> u64 {
        self.input.read_bytes()
    }

    pub fn run(
        &mut self,
        visit: impl FnMut(Sight) -> Result<(), OpenError>,
    ) -> Result<(), OpenError> {
        self.run_with(&|_| {}, visit)
    }

    /// Tells `progress` each time that it has read so many more bytes.
    pub fn run_with(
        &mut self,
        progress: &dyn Fn(u64),
        mut visit: impl FnMut(Sight) -> Result<(), OpenError>,
    ) -> Result<(), OpenError> {
        let mut told = 0;
        while self.step(&mut visit)? {
            if self.read_bytes() > told {
                progress(self.read_bytes() - std::mem::replace(&mut told, self.read_bytes()));
            }
        }
        progress(self.input.length - told);
        Ok(())
    }

    /// Visits a block, a row or a stretch of damage. Returns false once there is no more.
    pub fn step(&mut self, visit: Visit) -> Result<bool, OpenError> {
        let more = match self.segment.kind {
            Kind::Whole => self.next_block(visit)?,
            Kind::Cleaned { runs: 0, .. } => false,
            Kind::Cleaned { runs, .. } => self.next_row(runs, visit)?,
        };
        for bytes in [&mut self.input, &mut self.rows]
            .map(|input| input.unreadable.take())
            .into_iter()
            .flatten()
        {
            visit(self.fault(bytes, "the disk cannot read it", None))?;
        }
        Ok(more)
    }

    fn next_block(&mut self, visit: Visit) -> Result<bool, OpenError> {
        let at = self.cursor;
        let unchecked =
            BlockHeader::read_from_bytes(self.input.get(at..at + BLOCK_HEADER_BYTES as u64));
        if let Some(version) = unchecked.ok().and_then(|header| header.other_version(at == 0)) {
            return Err(OpenError::Version { path: self.segment.path.clone(), version });
        }
        let Some(header) = self.header_at(at) else { return self.next_stretch(visit) };
        visit(Sight::Block(header))?;
        if self
            .previous
            .replace(header)
            .is_some_and(|last| last.checksum != header.previous_checksum)
        {
            visit(self.fault(at..at, "the block here does not follow the one before it", None))?;
        }
        self.cursor = at + u64::from(header.length.get());
        let (bytes, torn_from) = (self.input.get(at..self.cursor), Some(header.position.get()));
        let is_all_there = bytes.len() == header.length.get() as usize;
        if let Some(runs) = is_all_there.then(|| block::verify_runs(&header, bytes)).flatten() {
            runs.into_iter().try_for_each(|run| visit(Sight::Run(run)))?;
            return Ok(true);
        }
        let (mut next, mut faults) = (at + BLOCK_HEADER_BYTES as u64, 0);
        let mut runs = 0;
        while runs < header.runs.get() && next < self.cursor {
            if let Some(run) = self.run_at(next, self.segment.base + next) {
                (next, runs) = (next + run.header.total_length() as u64, runs + 1);
                visit(Sight::Run(run))?;
            } else {
                let found = (next + 1..self.cursor.min(self.input.length))
                    .find(|&at| self.run_at(at, self.segment.base + at).is_some());
                let bytes = next..found.unwrap_or(self.cursor);
                (next, runs, faults) = (bytes.end, runs + 1, faults + 1);
                visit(self.fault(bytes, "a run fails its checksum", torn_from))?;
            }
        }
        if faults == 0 {
            visit(self.fault(at..self.cursor, "the block here is incomplete", torn_from))?;
        }
        Ok(true)
    }

    /// Where there is no block: the end of the segment, or damage up to the next block.
    fn next_stretch(&mut self, visit: Visit) -> Result<bool, OpenError> {
        let (start, length) = (self.cursor, self.input.length);
        let expected_length = self.end.map(|end| end - self.segment.base);
        let may_end =
            self.input.file.is_some() && expected_length.is_none_or(|expected| expected <= start);
        if may_end && self.input.is_zero(start..length) {
            return Ok(false);
        }
        // A write that never finished does not leave an intact header of some other place.
        let header =
            BlockHeader::read_from_bytes(self.input.get(start..start + BLOCK_HEADER_BYTES as u64));
        let is_misplaced = header.is_ok_and(|header| header.is_intact());
        let torn_from =
            (self.input.file.is_some() && !is_misplaced).then_some(self.segment.base + start);
        let (mut bad_from, mut at) = (start, start);
        self.previous = None;
        while at < length && self.header_at(at).is_none() {
            let Some(run_length) =
                self.run_at(at, self.segment.base + at).map(|run| run.header.total_length())
            else {
                at += 1;
                continue;
            };
            if bad_from < at {
                visit(self.fault(bad_from..at, "the block here is unreadable", torn_from))?;
            }
            self.run_at(at, self.segment.base + at).map(Sight::Run).map(&mut *visit).transpose()?;
            at += run_length as u64;
            bad_from = at;
        }
        self.cursor = at;
        let end = if at < length { at } else { expected_length.unwrap_or(length).max(at) };
        let is_padding =
            bad_from > start && end < bad_from + PAGE_BYTES && self.input.is_zero(bad_from..end);
        if !is_padding {
            let problem = match self.input.file {
                Some(_) => "the block here is unreadable or missing",
                None => "the file is missing",
            };
            visit(self.fault(bad_from..end, problem, torn_from))?;
        }
        Ok(at < length)
    }

    fn next_row(&mut self, runs: u64, visit: Visit) -> Result<bool, OpenError> {
        let Some(rows_at) = rows_at(self.input.length, runs) else {
            visit(self.fault(0..self.input.length, "the file is short", None))?;
            return Ok(false);
        };
        let bytes = rows_at + self.cursor * ROW_BYTES..rows_at + (self.cursor + 1) * ROW_BYTES;
        self.cursor += 1;
        match Row::read_from_bytes(self.rows.get(bytes.clone())).ok().filter(Row::is_intact) {
            None => visit(self.fault(bytes, "the table of runs fails its checksum", None))?,
            Some(_trailer) if self.cursor > runs => {}
            Some(row) => {
                let at = u64::from(row.at.get());
                self.position = row.position.get();
                if let Some(run) = self.run_at(at, self.position) {
                    visit(Sight::Run(run))?;
                } else {
                    let next =
                        Row::read_from_bytes(self.rows.get(bytes.end..bytes.end + ROW_BYTES));
                    let end =
                        next.ok().filter(Row::is_intact).map_or(at, |next| next.at.get().into());
                    visit(self.fault(at..end.max(at), "a run fails its checksum", None))?;
                }
            }
        }
        Ok(self.cursor < runs + TRAILERS)
    }

    fn header_at(&mut self, at: u64) -> Option<BlockHeader> {
        let header =
            BlockHeader::read_from_bytes(self.input.get(at..at + BLOCK_HEADER_BYTES as u64));
        header.ok().filter(|header| {
            header.is_at(self.home.log, self.segment.base + at) && header.lineage == self.lineage
        })
    }

    fn run_at(&mut self, at: u64, position: u64) -> Option<Run<'_>> {
        let header = RunHeader::read_from_bytes(self.input.get(at..at + RUN_HEADER_BYTES as u64));
        let end = at + header.ok().filter(RunHeader::is_plausible)?.total_length() as u64;
        (end <= self.input.length)
            .then(|| Run::verify(self.lineage, position, self.input.get(at..end)))?
    }

    fn fault(
        &self,
        bytes: Range<u64>,
        problem: &'static str,
        torn_from: Option<u64>,
    ) -> Sight<'static> {
        let is_whole = self.segment.is_whole();
        Sight::Fault(Fault {
            damage: self.segment.damage(bytes.start, problem),
            length: bytes.end - bytes.start,
            position: if is_whole { self.segment.base + bytes.start } else { self.position },
            torn_from,
        })
    }
}
