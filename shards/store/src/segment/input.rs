//! Reads a segment's file, bad sectors and all.

use std::io;
use std::ops::Range;

use kerolox_runtime::disk::{File, PIECE_BYTES};

use super::Segment;
use crate::files::Home;

const READ_BYTES: u64 = PIECE_BYTES as u64;
const SECTOR_BYTES: u64 = 512;
/// What stands in for a sector that cannot be read. Zeros could pass for padding.
const UNREADABLE: u8 = 0xFF;

/// It is read mostly forwards. A file that is missing is an empty one.
#[derive(Default)]
pub struct Input {
    pub file: Option<Box<dyn File>>,
    pub length: u64,
    start: u64,
    buffer: Vec<u8>,
    is_gentle: bool,
    /// Spans the bad sectors that have yet to be reported.
    pub unreadable: Option<Range<u64>>,
}

impl Input {
    pub fn open(home: &Home, segment: &Segment, limit: u64) -> io::Result<Self> {
        match home.disk.open(&segment.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error),
            Ok(file) => {
                Ok(Self { length: file.length()?.min(limit), file: Some(file), ..Self::default() })
            }
        }
    }

    /// For reading beside a running log.
    pub fn be_gentle(&mut self) {
        self.is_gentle = true;
        // A page that is already cached can set the kernel reading ahead.
        self.file.iter().for_each(|file| file.pass_over(0..self.length));
    }

    /// For bytes that must all be readable, beside a running log.
    pub fn read_gently(file: &dyn File, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.clone().count()];
        for (at, piece) in range.step_by(PIECE_BYTES).zip(bytes.chunks_mut(PIECE_BYTES)) {
            file.read_at(piece, at)?;
            file.pass_over(at..at + piece.len() as u64);
        }
        Ok(bytes)
    }

    /// How far it has been read.
    pub fn read_bytes(&self) -> u64 {
        self.start + self.buffer.len() as u64
    }

    /// As much of the range as the file has.
    pub fn get(&mut self, range: Range<u64>) -> &[u8] {
        let range = range.start.min(self.length)..range.end.min(self.length);
        let held_to = self.read_bytes();
        if range.start < self.start || range.start > held_to {
            (self.start, self.buffer) = (range.start, Vec::new());
            self.read_to(range.end);
        } else if range.end > held_to {
            self.buffer.drain(..(range.start - self.start) as usize);
            self.start = range.start;
            self.read_to(range.end);
        }
        &self.buffer[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }

    fn read_to(&mut self, end: u64) {
        let (Some(file), kept) = (&self.file, self.buffer.len()) else { return };
        let from = self.start + kept as u64;
        let end = (end.max(from + 1).next_multiple_of(READ_BYTES)).min(self.length);
        self.buffer.resize((end - self.start) as usize, 0);
        for (at, piece) in
            (from..).step_by(PIECE_BYTES).zip(self.buffer[kept..].chunks_mut(PIECE_BYTES))
        {
            let end = at + piece.len() as u64;
            if file.read_at(piece, at).is_err() {
                let mut from = at;
                while from < end {
                    let to = (from + 1).next_multiple_of(SECTOR_BYTES).min(end);
                    let sector = &mut piece[(from - at) as usize..(to - at) as usize];
                    if file.read_at(sector, from).is_err() {
                        sector.fill(UNREADABLE);
                        self.unreadable.get_or_insert(from..to).end = to;
                    }
                    from = to;
                }
            }
            if self.is_gentle {
                file.pass_over(0..end);
            }
        }
    }

    pub fn is_zero(&mut self, range: Range<u64>) -> bool {
        range.clone().step_by(READ_BYTES as usize).all(|at| {
            self.get(at..(at + READ_BYTES).min(range.end)).iter().fold(0, |any, byte| any | byte)
                == 0
        })
    }
}
