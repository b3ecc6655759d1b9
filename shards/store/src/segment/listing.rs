//! Which of a directory's files make up the log.

use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use kerolox_runtime::disk::PAGE_BYTES;
use zerocopy::FromBytes;

use super::input::Input;
use super::{Cleaned, Kind, Segment, Segments};
use crate::block::{BLOCK_HEADER_BYTES, BlockHeader, MAGIC};
use crate::files::{DRAFT_EXTENSION, Home};
use crate::watermark::Watermark;
use crate::{Damage, OpenError};

const SEARCHED_BYTES: u64 = 1 << 20;

pub struct Listing {
    /// Their first numbers are not known yet. A gap has a whole segment with no file.
    pub segments: Segments,
    /// Drafts, and segments that a crash kept from being deleted once they had been replaced.
    pub leftovers: Vec<PathBuf>,
    pub flaws: Vec<Damage>,
    /// There is no segment at all.
    pub is_empty: bool,
}

impl Listing {
    pub fn read(home: &Home) -> Result<Self, OpenError> {
        let names = match home.disk.list(&home.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.map_err(OpenError::at(&home.directory))?,
        };
        let paths = names.iter().map(|name| home.path(name));
        let mut leftovers: Vec<_> =
            paths.filter(|path| path.extension() == Some(DRAFT_EXTENSION.as_ref())).collect();
        let mut found: Vec<_> = names.iter().filter_map(|name| Kind::parse(name)).collect();
        // A replacement covers at least as much as what it replaces, or else has fewer runs.
        found.sort_by_key(|&(base, kind)| match kind {
            Kind::Cleaned { end, runs } => (base, Reverse(end), runs),
            Kind::Whole => (base, Reverse(0), 0),
        });

        let (mut segments, mut flaws) = (Vec::<Arc<Segment>>::new(), Vec::new());
        let missing = |base, flaws: &mut Vec<_>| {
            let segment = Segment::new(home, base, Kind::Whole, 0);
            flaws.push(segment.damage(0, "the file is missing, or the one before it is short"));
            segment
        };
        let mut covered = 0;
        for &(base, kind) in &found {
            let segment = Segment::new(home, base, kind, 0);
            match segments.last() {
                Some(last) if base < covered && !last.is_whole() => {
                    if matches!(kind, Kind::Cleaned { end, .. } if end > covered) {
                        return Err(segment
                            .damage(0, "the file overlaps the one before it")
                            .into());
                    }
                    leftovers.push(segment.path.clone());
                    continue;
                }
                Some(last)
                    if base < covered || covered % PAGE_BYTES != 0 || covered == last.base =>
                {
                    let problem = "the file does not end where the next one starts";
                    flaws.push(last.damage(covered.min(base) - last.base, problem));
                }
                _ if base > covered => segments.push(missing(covered, &mut flaws)),
                _ => {}
            }
            covered = match kind {
                Kind::Cleaned { end, .. } => end,
                Kind::Whole => {
                    let length = home.disk.open(&segment.path).and_then(|file| file.length());
                    base.saturating_add(length.map_err(OpenError::at(&segment.path))?)
                }
            };
            segments.push(segment);
        }
        if segments.last().is_none_or(|last| !last.is_whole()) {
            segments.push(missing(covered, &mut flaws));
        }
        Ok(Self {
            segments: Segments(segments.into()),
            leftovers,
            flaws,
            is_empty: found.is_empty(),
        })
    }

    /// No run can be verified without the log's lineage, so it is in several places. A block that does
    /// not start a file is trusted last, since it could be a message's body.
    pub fn lineage(&self, home: &Home, watermark: &Watermark) -> Option<u64> {
        let newest = || self.segments.0.iter().rev();
        let search = |limit: u64| {
            newest()
                .filter(|segment| segment.is_whole())
                .find_map(|segment| search(home, segment, limit))
        };
        let of_cleaned =
            |segment: &Arc<Segment>| Cleaned::open(segment, &*home.disk).ok()??.lineage().ok();
        search(BLOCK_HEADER_BYTES as u64)
            .or_else(|| newest().find_map(of_cleaned))
            .or(watermark.known_lineage())
            .or_else(|| search(u64::MAX))
    }
}

/// The lineage of the first intact block in the first `limit` bytes of a whole segment.
fn search(home: &Home, segment: &Segment, limit: u64) -> Option<u64> {
    let mut input = Input::open(home, segment, limit).ok()?;
    (0..input.length).step_by(SEARCHED_BYTES as usize).find_map(|start| {
        let bytes = input.get(start..start + SEARCHED_BYTES + BLOCK_HEADER_BYTES as u64);
        memchr::memmem::find_iter(bytes, &MAGIC).find_map(|at| {
            let (header, _) = BlockHeader::ref_from_prefix(&bytes[at..]).ok()?;
            header.is_at(home.log, segment.base + start + at as u64).then(|| header.lineage.get())
        })
    })
}
