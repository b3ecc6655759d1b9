//! A whole copy of a log, up to the end of a snapshot. The slave opens it as it would a backup.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::File;
use rkyv::{Archive, Deserialize, Serialize};

use super::Followed;
use crate::files::{FOLLOWED, Files, Home};
use crate::segment::{Input, Kind, Segment, Segments, Sight, Walk};
use crate::{OpenError, ReadError};

const PIECE_BYTES: u64 = 1 << 20;

#[derive(Archive, Serialize, Deserialize)]
pub enum SeedPiece {
    /// The master is still looking for damage. These come first.
    Checking,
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
    /// How many of the segments, from the first, have yet to be checked. The walk is of the last of those.
    unchecked: (usize, Option<Box<Walk>>),
    /// Keeps the cleaner from what follows the snapshot.
    _claim: Arc<()>,
}

impl Seed {
    pub(crate) fn new(
        files: Arc<Files>,
        (segments, snapshot): (&Segments, Range<u64>),
        _claim: Arc<()>,
        checks_first: bool,
    ) -> Self {
        let wanted = segments.0.iter().take_while(|segment| segment.base < snapshot.end);
        let segments = VecDeque::from_iter(wanted.cloned());
        let unchecked = (if checks_first { segments.len() } else { 0 }, None);
        Self { files, segments, snapshot, input: None, unchecked, _claim }
    }

    fn check_some(&mut self) -> Result<(), OpenError> {
        let (count, walk) = &mut self.unchecked;
        let end = self.segments.get(*count).map_or(self.snapshot.end, |next| next.base);
        let start = || {
            Walk::new(&self.files.home, self.files.lineage, &self.segments[*count - 1], Some(end))
        };
        let mut walking = walk.take().map_or_else(|| start().map(|it| it.gently().into()), Ok)?;
        let until = walking.read_bytes() + PIECE_BYTES;
        let mut visit = |sight: Sight| {
            if let Sight::Fault(fault) = sight { Err(fault.damage.into()) } else { Ok(()) }
        };
        while walking.step(&mut visit)? {
            if walking.read_bytes() >= until {
                *walk = Some(walking);
                return Ok(());
            }
        }
        *count -= 1;
        Ok(())
    }

    /// It may wait for the disk.
    pub fn next_piece(&mut self) -> Result<SeedPiece, ReadError> {
        if self.unchecked.0 > 0 {
            return self.check_some().map(|()| SeedPiece::Checking).map_err(|error| match error {
                OpenError::Damaged(damage) => damage.into(),
                other => io::Error::other(other).into(),
            });
        }
        if let Some((file, unsent)) = &mut self.input {
            if !unsent.is_empty() {
                let piece = unsent.start..unsent.end.min(unsent.start + PIECE_BYTES);
                unsent.start = piece.end;
                let unreadable =
                    self.segments[0].damage(piece.start, "the disk cannot read what follows");
                return Ok(SeedPiece::Bytes(
                    Input::read_gently(&**file, piece).map_err(|_| unreadable)?,
                ));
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
        if let SeedPiece::Checking = piece {
            return Err(malformed());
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
