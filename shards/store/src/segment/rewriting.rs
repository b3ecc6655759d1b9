//! Writes a [cleaned](super::cleaned) segment.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::PIECE_BYTES;
use zerocopy::IntoBytes;

use super::{Kind, Row, Segment};
use crate::block::Run;
use crate::files::{Draft, Home};
use crate::index::entries_of;
use crate::keys::{Key, Table};

pub struct Rewriting {
    home: Home,
    lineage: u64,
    /// There is none while there are no runs, so that deleting needs no room.
    draft: Option<Draft>,
    unwritten: Vec<u8>,
    written: u64,
    rows: Vec<Row>,
    keys: Vec<Key>,
}

impl Rewriting {
    pub fn new(home: Home, lineage: u64) -> Self {
        Self {
            home,
            lineage,
            draft: None,
            unwritten: vec![],
            written: 0,
            rows: vec![],
            keys: vec![],
        }
    }

    /// Runs of messages, in the order of their positions.
    pub fn push(&mut self, run: &Run) -> io::Result<()> {
        entries_of(run, self.home.formats, |key| self.keys.push(key))
            .ok_or_else(|| io::Error::other("a record is malformed"))?;
        self.rows.push(Row::of_run(run.position, run.header, self.length()?));
        self.unwritten.extend_from_slice(run.header.as_bytes());
        self.unwritten.extend_from_slice(run.records);
        if self.unwritten.len() >= PIECE_BYTES { self.write(false) } else { Ok(()) }
    }

    /// Once this succeeds, recovery may take the new file in place of those that it covers. It is sure
    /// to after a sync of the directory.
    pub fn finish(&mut self, positions: Range<u64>, first_number: u64) -> io::Result<Arc<Segment>> {
        let kind = Kind::Cleaned { end: positions.end, runs: self.rows.len() as u64 };
        let segment = Segment::new(&self.home, positions.start, kind, first_number);
        if self.rows.is_empty() {
            return self.home.disk.open_or_create(&segment.path).map(|_| segment);
        }
        self.write(true)?;
        let (draft, runs_length) = (self.draft.as_ref().expect("it was written"), self.length()?);
        let mut end = self.written;
        let table = (!self.keys.is_empty()).then(|| {
            let planned = Table::plan(&self.keys, |_| self.written);
            Table::in_segment(self.written, planned.keys, (planned.earliest_ms, planned.latest_ms))
        });
        if let Some(table) = &table {
            table.write(&*draft.file, &self.keys)?;
            end = table.bytes().end;
        }
        self.rows.extend(Row::trailers(table.as_ref(), runs_length, self.lineage));
        draft.file.write_at(self.rows.as_bytes(), end)?;
        draft.file.sync()?;
        self.home.disk.rename(&draft.path, &segment.path).map(|()| segment)
    }

    /// Gives back the room that it has taken. If that fails, the next start does.
    pub fn abandon(self) {
        self.draft.into_iter().for_each(|draft| _ = self.home.disk.remove(&draft.path));
    }

    fn length(&self) -> io::Result<u32> {
        u32::try_from(self.written + self.unwritten.len() as u64).map_err(io::Error::other)
    }

    /// Only whole pieces until the end, so that no page is written twice.
    fn write(&mut self, is_last: bool) -> io::Result<()> {
        let draft = match &mut self.draft {
            Some(draft) => draft,
            none => none.insert(self.home.draft("cleaned")?),
        };
        let length =
            self.unwritten.len() - if is_last { 0 } else { self.unwritten.len() % PIECE_BYTES };
        for piece in self.unwritten[..length].chunks(PIECE_BYTES) {
            draft.file.write_at(piece, self.written)?;

            self.written += piece.len() as u64;
            // From the start, since a piece can leave the cache only once it has reached the disk.
            draft.file.pass_over(0..self.written);
        }
        self.unwritten.drain(..length);
        Ok(())
    }
}
