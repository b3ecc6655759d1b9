//! Which of a directory's files make up the log.

use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use kerolox_runtime::disk::PAGE_BYTES;
use zerocopy::FromBytes;

use super::{Kind, Segment, Segments};
use crate::block::{BLOCK_HEADER_BYTES, BlockHeader, MAGIC};
use crate::files::{DRAFT_EXTENSION, Home};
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

    /// The lineage of the log's blocks, or `None` if none is intact. A block that starts a file is
    /// trusted first, since any other could be a message's body.
    pub fn lineage(&self, home: &Home) -> Option<u64> {
        let whole = || self.segments.0.iter().rev().filter(|segment| segment.is_whole());
        let search = |segment: &Segment, limit: u64| {
            let file = home.disk.open(&segment.path).ok()?;
            let length = file.length().ok()?.min(limit);
            (0..length).step_by(SEARCHED_BYTES as usize).find_map(|start| {
                let mut bytes = vec![
                    0;
                    (length - start).min(SEARCHED_BYTES + BLOCK_HEADER_BYTES as u64)
                        as usize
                ];
                // A page that cannot be read stays zero.
                for (at, page) in (start..)
                    .step_by(PAGE_BYTES as usize)
                    .zip(bytes.chunks_mut(PAGE_BYTES as usize))
                {
                    let _ = file.read_at(page, at);
                }
                memchr::memmem::find_iter(&bytes, &MAGIC).find_map(|at| {
                    let (header, _) = BlockHeader::ref_from_prefix(&bytes[at..]).ok()?;
                    let position = segment.base + start + at as u64;
                    header.is_at(home.log, position).then(|| header.lineage.get())
                })
            })
        };
        let at_a_start = whole().find_map(|segment| search(segment, BLOCK_HEADER_BYTES as u64));
        at_a_start.or_else(|| whole().find_map(|segment| search(segment, u64::MAX)))
    }
}
