//! Mends a damaged segment with the master's blocks.
//!
//! Each block holds the checksum of the one before it. So the master's are the very ones that were lost if
//! the next block of our own follows them. Nothing else is taken, and the file changes wholly or not at all.

use std::io;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};
use zerocopy::FromBytes;

use crate::block::{self, BLOCK_HEADER_BYTES, BlockHeader};
use crate::files::{Draft, Files, Home};
use crate::segment::{Input, Listing, Segment};
use crate::watermark::Watermark;
use crate::{Damage, OpenError, ReadError};

const READ_BYTES: u64 = 1 << 20;
/// Longer is a gap where several files were.
const MAX_SEGMENT_BYTES: u64 = 3 << 30;

/// Whole blocks from some position of the master's log. There are none if it has cleaned that stretch, or no
/// block starts there.
#[derive(Archive, Serialize, Deserialize)]
pub struct Excerpt {
    lineage: u64,
    blocks: Vec<u8>,
}

/// A read of a running log's blocks, on its way to a helper.
pub struct Excerpting {
    pub(crate) files: Arc<Files>,
    pub(crate) segment: Arc<Segment>,
    pub(crate) position: u64,
    /// Of what has been written to the segment.
    pub(crate) end: u64,
}

impl Excerpting {
    /// It may wait for the disk.
    pub fn run(&self) -> Result<Excerpt, ReadError> {
        Ok(Excerpt { lineage: self.files.lineage, blocks: self.blocks()? })
    }

    /// As many sound blocks as follow each other, up to a megabyte or so.
    pub(crate) fn blocks(&self) -> Result<Vec<u8>, ReadError> {
        let Self { files, segment, position, end } = self;
        if !segment.is_whole() || position >= end {
            return Ok(Vec::new());
        }
        let (file, at) = (files.home.disk.open(&segment.path)?, position - segment.base);
        let read = |range: std::ops::Range<u64>| {
            Input::read_gently(&*file, at + range.start..at + range.end)
                .map_err(|_| segment.damage(at + range.start, "the disk cannot read what follows"))
        };
        let (mut bytes, mut length) = (read(0..READ_BYTES.min(end - position))?, 0);
        while let Ok((header, _)) = BlockHeader::read_from_prefix(&bytes[length..])
            && header.is_at(files.home.log, position + length as u64)
            && header.end() <= *end
            && length < READ_BYTES as usize
        {
            let next = length + header.length.get() as usize;
            bytes.extend(read(bytes.len() as u64..next as u64)?);
            match block::verify_runs(&header, &bytes[length..next]) {
                Some(_) => length = next,
                None if length > 0 => break,
                None => return Err(segment.damage(at, "a run fails its checksum").into()),
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mending {
    Done,
    /// Only a [`super::Seed`] can help.
    Impossible,
    /// The master's is some other log.
    Unrelated,
}

type Fetch<'a> = &'a mut dyn FnMut(u64) -> io::Result<Excerpt>;

impl Home {
    /// For a log that is closed. `fetch` gets the master's excerpt at a position. The log may lose blocks at
    /// its end that were not known to be confirmed, so it must catch up before it is counted on.
    pub fn mend(&self, damage: &Damage, fetch: Fetch) -> io::Result<Mending> {
        let listing = match Listing::read(self) {
            Err(OpenError::Damaged(_)) => None,
            listing => Some(listing.map_err(io::Error::other)?),
        };
        let (watermark, masters) = (Watermark::read(self), fetch(u64::MAX)?.lineage);
        let lineage =
            listing.as_ref().map_or(watermark.known_lineage(), |it| it.lineage(self, &watermark));
        if lineage.is_some_and(|lineage| lineage != masters) {
            return Ok(Mending::Unrelated);
        }
        let Some((listing, lineage)) = listing.zip(lineage) else { return Ok(Mending::Impossible) };
        let mut from_damaged = listing.segments.0.iter().skip_while(|it| it.path != damage.path);
        let Some(segment) = from_damaged.next().filter(|segment| segment.is_whole()) else {
            return Ok(Mending::Impossible);
        };
        let next = from_damaged.next();
        let needed_to = watermark.durable.get().max(segment.base + damage.offset + 1);
        let mut copy = Copy {
            own: Blocks::open(self, segment, lineage)?,
            draft: self.draft("mended")?,
            position: segment.base,
            last_checksum: None,
            is_proven: true,
            has_fetched: false,
            fetched: (Vec::new(), 0),
        };
        let mut mend = || {
            let has_all = match next {
                Some(next) => copy.run(next.base, next.base, fetch)? && copy.position == next.base,
                None => copy.run(needed_to, u64::MAX, fetch)?,
            };
            if let Some(next) = next.filter(|next| next.is_whole()) {
                let first = Blocks::open(self, next, lineage)?.header_at(next.base);
                copy.is_proven |=
                    first.is_some_and(|it| Some(it.previous_checksum.get()) == copy.last_checksum);
            }
            // With every block sound, what is wrong is elsewhere, and would be found again.
            if has_all && copy.is_proven && copy.has_fetched {
                self.publish(&copy.draft, &segment.path).map(|()| Mending::Done)
            } else {
                Ok(Mending::Impossible)
            }
        };
        let mending = mend();
        self.disk.remove(&copy.draft.path).and(mending)
    }
}

/// What is left of a segment.
struct Blocks<'a> {
    home: &'a Home,
    base: u64,
    lineage: u64,
    input: Input,
}

impl<'a> Blocks<'a> {
    fn open(home: &'a Home, segment: &Segment, lineage: u64) -> io::Result<Self> {
        Ok(Self { home, base: segment.base, lineage, input: Input::open(home, segment, u64::MAX)? })
    }

    fn header_at(&mut self, position: u64) -> Option<BlockHeader> {
        let at = position - self.base;
        let header =
            BlockHeader::read_from_bytes(self.input.get(at..at + BLOCK_HEADER_BYTES as u64));
        header.ok().filter(|it| it.is_at(self.home.log, position) && it.lineage == self.lineage)
    }

    fn sound(&mut self, header: &BlockHeader) -> Option<&[u8]> {
        sound(header, self.input.get(header.position.get() - self.base..header.end() - self.base))
    }
}

/// The block that `bytes` starts with, if it is as it was written.
fn sound<'a>(header: &BlockHeader, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let block = bytes.get(..header.length.get() as usize)?;
    block::verify_runs(header, block).map(|_| block)
}

struct Copy<'a> {
    own: Blocks<'a>,
    draft: Draft,
    position: u64,
    last_checksum: Option<u32>,
    /// Whether a header of our own vouches for all that has been copied.
    is_proven: bool,
    has_fetched: bool,
    /// The last excerpt's blocks, and how much of them has been used.
    fetched: (Vec<u8>, usize),
}

impl Copy<'_> {
    /// Copies blocks up to `needed_to`, and then as many of its own as there are before `end`. Returns false
    /// if one is not to be had.
    fn run(&mut self, needed_to: u64, end: u64, fetch: Fetch) -> io::Result<bool> {
        let (log, base) = (self.own.home.log, self.own.base);
        while self.position < end && self.position - base < MAX_SEGMENT_BYTES {
            let (position, own) = (self.position, self.own.header_at(self.position));
            let (header, block) = match own.and_then(|own| Some((own, self.own.sound(&own)?))) {
                Some(found) => {
                    self.fetched = (Vec::new(), 0);
                    found
                }
                None if position >= needed_to => break,
                None => {
                    let (blocks, used) = &mut self.fetched;
                    if *used == blocks.len() {
                        (*blocks, *used) = (fetch(position)?.blocks, 0);
                    }
                    let header = BlockHeader::read_from_prefix(&blocks[*used..]).ok();
                    let header = header.map(|(header, _)| header).filter(|header| {
                        header.is_at(log, position)
                            && own.is_none_or(|own| own.checksum == header.checksum)
                    });
                    let found = header.and_then(|it| Some((it, sound(&it, &blocks[*used..])?)));
                    let Some(found) = found else { return Ok(false) };
                    (*used, self.has_fetched) = (*used + found.1.len(), true);
                    found
                }
            };
            let previous = self.last_checksum.replace(header.checksum.get());
            if previous.is_some_and(|previous| header.previous_checksum != previous) {
                return Ok(false);
            }
            self.draft.file.write_at(block, position - base)?;
            (self.position, self.is_proven) = (header.end(), own.is_some());
        }
        Ok(self.position >= needed_to)
    }
}
