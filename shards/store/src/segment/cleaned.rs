//! Finding things in a cleaned segment. The file has its runs, a table of their keys, a row for each
//! run, and two trailers. It needs nothing from the index, and takes no memory while nobody reads it.

use std::ops::Range;

use kerolox_runtime::disk::{Disk, File};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Kind, Segment};
use crate::block::RunHeader;
use crate::keys::Table;
use crate::{Damage, ReadError};

pub const ROW_BYTES: u64 = size_of::<Row>() as u64;
/// A page of them.
const ROWS_PER_READ: u64 = 128;
/// After the rows, and in their form: one that describes the keys, and one that has the log's lineage.
pub const TRAILERS: u64 = 2;
const NOT_HELD: u64 = u64::MAX;

/// Where one run is. Rows ascend by position and by number alike.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Row {
    pub position: U64,
    pub first_number: U64,
    hold: U64,
    /// In the file.
    pub at: U32,
    checksum: U32,
}

impl Row {
    pub(super) fn of_run(position: u64, run: &RunHeader, at: u32) -> Self {
        Self::new([position, run.first_number.get(), run.hold().unwrap_or(NOT_HELD)], at)
    }

    pub(super) fn trailers(keys: Option<&Table>, runs_length: u32, lineage: u64) -> [Self; 2] {
        let describe = |table: &Table| [table.keys, table.earliest_ms, table.latest_ms];
        [
            Self::new(keys.map_or([0, u64::MAX, 0], describe), runs_length),
            Self::new([lineage, 0, 0], 0),
        ]
    }

    fn new(words: [u64; 3], at: u32) -> Self {
        let [position, first_number, hold] = words.map(U64::new);
        let row = Self { position, first_number, hold, at: at.into(), checksum: 0.into() };
        Self { checksum: row.expected_checksum().into(), ..row }
    }

    pub fn hold(&self) -> Option<u64> {
        Some(self.hold.get()).filter(|&value| value != NOT_HELD)
    }

    pub(super) fn is_intact(&self) -> bool {
        self.checksum == self.expected_checksum()
    }

    fn expected_checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..ROW_BYTES as usize - 4])
    }
}

pub struct Cleaned<'a> {
    segment: &'a Segment,
    pub file: Box<dyn File>,
    runs: u64,
    /// Where the rows start.
    pub rows_at: u64,
    /// Those that were read last, since searches come in order.
    page: Vec<Row>,
}

impl<'a> Cleaned<'a> {
    /// `None` if the segment is whole.
    pub fn open(segment: &'a Segment, disk: &dyn Disk) -> Result<Option<Self>, ReadError> {
        let Kind::Cleaned { runs, .. } = segment.kind else { return Ok(None) };
        let file = disk.open(&segment.path)?;
        let length = file.length()?;
        let rows_at = rows_at(length, runs).ok_or(segment.damage(length, "the file is short"))?;
        Ok(Some(Self { segment, file, runs, rows_at, page: Vec::new() }))
    }

    /// Where in the file the run at a position of the log is.
    pub fn locate(&mut self, position: u64) -> Result<usize, ReadError> {
        let row = self.last_up_to(position, |row| row.position.get())?;
        let row = row.filter(|row| row.position == position);
        Ok(row.ok_or_else(|| self.damage(0, "a run of messages is missing"))?.at.get() as usize)
    }

    /// The only run that can have the message.
    pub fn by_number(&mut self, number: u64) -> Result<Option<Row>, ReadError> {
        self.last_up_to(number, |row| row.first_number.get())
    }

    pub fn keys(&self) -> Result<Table, ReadError> {
        let trailer = self.read(self.runs..self.runs + 1)?[0];
        let (keys, times_ms) =
            (trailer.position.get(), (trailer.first_number.get(), trailer.hold.get()));
        self.segment.key_times_ms.get_or_init(|| times_ms);
        Ok(Table::in_segment(trailer.at.get().into(), keys, times_ms))
    }

    pub fn lineage(&self) -> Result<u64, ReadError> {
        Ok(self.read(self.runs + 1..self.runs + 2)?[0].position.get())
    }

    fn last_up_to(&mut self, wanted: u64, key: fn(&Row) -> u64) -> Result<Option<Row>, ReadError> {
        let brackets = |page: &[Row]| {
            page.first().zip(page.last()).is_some_and(|(a, z)| (key(a)..=key(z)).contains(&wanted))
        };
        let (mut pages, mut found) = (0..self.runs.div_ceil(ROWS_PER_READ), None);
        while !brackets(&self.page) {
            if pages.is_empty() {
                return Ok(found);
            }
            let middle = pages.start.midpoint(pages.end);
            let first = middle * ROWS_PER_READ;
            self.page = self.read(first..(first + ROWS_PER_READ).min(self.runs))?;
            if key(&self.page[0]) <= wanted {
                (pages.start, found) = (middle + 1, self.page.last().copied());
            } else {
                pages.end = middle;
            }
        }
        Ok(Some(self.page[self.page.partition_point(|row| key(row) <= wanted) - 1]))
    }

    fn read(&self, rows: Range<u64>) -> Result<Vec<Row>, ReadError> {
        let mut read = vec![Row::new([0; 3], 0); rows.clone().count()];
        self.file
            .read_at(read.as_mut_bytes(), self.rows_at + rows.start * ROW_BYTES)
            .map_err(|_| self.damage(rows.start, "the disk cannot read the table of runs"))?;
        match rows.zip(&read).find(|(_, row)| !row.is_intact()) {
            Some((bad, _)) => Err(self.damage(bad, "the table of runs fails its checksum").into()),
            None => Ok(read),
        }
    }

    fn damage(&self, row: u64, problem: &'static str) -> Damage {
        self.segment.damage(self.rows_at + row * ROW_BYTES, problem)
    }
}

/// `None` if the file is too short to have that many.
pub(super) fn rows_at(length: u64, runs: u64) -> Option<u64> {
    length.checked_sub(runs.checked_add(TRAILERS)?.checked_mul(ROW_BYTES)?)
}
