//! A whole copy of a log, up to the end of a snapshot. The slave opens it as it would a backup.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::File;
use rkyv::{Archive, Deserialize, Serialize};

use super::Followed;
use crate::files::{FOLLOWED, Files, Home};
use crate::segment::{Input, Kind, Segment, Segments};

const PIECE_BYTES: u64 = 1 << 20;

#[derive(Archive, Serialize, Deserialize)]
pub enum SeedPiece {
    /// Starts the segment of this name.
    Segment(String),
    Bytes(Vec<u8>),
    /// With the position of the snapshot.
    End(u64),
}

/// The master's end. It keeps the segments that it has yet to send from being deleted.
pub struct Seed {
    files: Arc<Files>,
    segments: VecDeque<Arc<Segment>>,
    snapshot: Range<u64>,
    /// The first of the segments, and how much of it has been sent.
    input: Option<(Box<dyn File>, Range<u64>)>,
}

impl Seed {
    pub(crate) fn new(files: Arc<Files>, segments: &Segments, snapshot: Range<u64>) -> Self {
        let wanted = segments.0.iter().take_while(|segment| segment.base < snapshot.end);
        Self { files, segments: wanted.cloned().collect(), snapshot, input: None }
    }

    /// It may wait for the disk.
    pub fn next_piece(&mut self) -> io::Result<SeedPiece> {
        if let Some((file, unsent)) = &mut self.input {
            if !unsent.is_empty() {
                let piece = unsent.start..unsent.end.min(unsent.start + PIECE_BYTES);
                unsent.start = piece.end;
                return Input::read_gently(&**file, piece).map(SeedPiece::Bytes);
            }
            self.input = None;
            self.segments.pop_front();
        }
        let Some(segment) = self.segments.front() else {
            return Ok(SeedPiece::End(self.snapshot.start));
        };
        let file = self.files.home.disk.open(&segment.path)?;
        let length = match self.segments.len() {
            1 => self.snapshot.end - segment.base,
            _ => file.length()?,
        };
        self.input = Some((file, 0..length));
        Ok(SeedPiece::Segment(segment.kind.name(segment.base)))
    }
}

/// The slave's end, for a log that is closed. Every call may wait for the disk.
pub struct Planting {
    home: Home,
    /// The segment that is being written, and its length.
    output: Option<(Box<dyn File>, u64)>,
}

impl Planting {
    /// Deletes what the log has. If it is not finished, the log opens empty, and only on a slave.
    pub fn start(home: Home) -> io::Result<Self> {
        home.disk.make_directory(&home.directory)?;
        Followed { is_incomplete: true, ..Followed::by_slave(None) }.write(&home)?;
        let names = home.disk.list(&home.directory)?;
        let mut old = names.iter().filter(|&name| name != FOLLOWED);
        old.try_for_each(|name| home.disk.remove(&home.path(name)))?;
        home.disk.sync_directory(&home.directory)?;
        Ok(Self { home, output: None })
    }

    /// Returns whether it was the last.
    pub fn handle_piece(&mut self, piece: &SeedPiece) -> io::Result<bool> {
        let malformed = || io::Error::other("the master's copy of a log is malformed");
        let home = &self.home;
        if let SeedPiece::Bytes(bytes) = piece {
            let (file, length) = self.output.as_mut().ok_or_else(malformed)?;
            let range = *length..*length + bytes.len() as u64;
            *length = range.end;
            file.write_at(bytes, range.start)?;
            file.pass_over(range);
            return Ok(false);
        }
        self.output.take().map(|(file, _)| file.sync()).transpose()?;
        if let SeedPiece::Segment(name) = piece {
            // Nothing but a segment's name can be a path.
            Kind::parse(name).ok_or_else(malformed)?;
            self.output = Some((home.disk.open_or_create(&home.path(name))?, 0));
        } else if let &SeedPiece::End(until) = piece {
            home.disk.sync_directory(&home.directory)?;
            Followed { until, ..Followed::default() }.write(home)?;
        }
        Ok(self.output.is_none())
    }
}
