//! The reads that wait for the disk, and so run on helper threads.

use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::{Mapping, PIECE_BYTES, give_way};
use kerolox_runtime::net::Part;
use zerocopy::FromBytes;

use super::{Found, Origin, Stored, TagFilter};
use crate::block::{RUN_HEADER_BYTES, Run, RunHeader};
use crate::files::Files;
use crate::index::{Entry, QueueView, entries_of};
use crate::segment::{Cleaned, Segment, Segments};
use crate::{Damage, QueueId, ReadError};

pub(super) const MAX_WINDOW_RECORDS: usize = 2048;
/// A reader whose windows have grown to this is going through a backlog, and so are the readers of the queues
/// between its records. So all of that is read at once, unless it is over so many times the window.
const BULK_WINDOW_BYTES: usize = 1 << 20;
const MAX_BULK_FACTOR: usize = 40;

/// Part of a queue, as a helper thread sees it.
pub struct Source {
    pub files: Arc<Files>,
    pub segments: Segments,
    /// The end of what can be read.
    pub written: u64,
    pub queue: QueueView,
}

/// The records that match a filter in a range of a queue: verified, and in the page cache.
pub struct Window {
    pub offsets: Range<u64>,
    mapping: Option<Arc<dyn Mapping>>,
    hits: Vec<Hit>,
    /// Of the hits that are bundles, by their place.
    origins: Vec<(usize, Origin)>,
}

struct Hit {
    /// Past the record's last message.
    end_offset: u64,
    bytes: Range<u32>,
}

impl Window {
    /// Continues `found`, whose next offset is in this window.
    pub fn read(&self, found: &mut Found) {
        let first = self.hits.partition_point(|hit| hit.end_offset <= found.next_offset);
        let admit = |hit: &&Hit| found.admit(hit.end_offset - 1, hit.bytes.len());
        let taken = &self.hits[first..][..self.hits[first..].iter().take_while(admit).count()];
        let origins = &self.origins[self.origins.partition_point(|it| it.0 < first)..];
        let (origins, before) = (origins.iter(), found.records.len() - taken.len());
        let origins = origins.take_while(|it| it.0 < first + taken.len());
        found.bundles.extend(origins.map(|&(hit, origin)| (before + hit - first, origin)));
        if let Some(mapping) = &self.mapping {
            for stretch in taken.chunk_by(|before, after| before.bytes.end == after.bytes.start) {
                let (start, end) = (stretch[0].bytes.start, stretch[stretch.len() - 1].bytes.end);
                found.parts.push(Part::File(mapping.clone(), start as usize..end as usize));
            }
        }
        found.next_offset = match taken.last() {
            _ if first + taken.len() == self.hits.len() => self.offsets.end,
            Some(last) => last.end_offset,
            None => found.next_offset,
        };
    }
}

impl Source {
    /// A window of about `length` bytes from the start of the source. It ends early at the end of a
    /// segment, or before a damaged run: that is an error only once a reader gets to it.
    pub fn load(&self, filter: &TagFilter, length: usize) -> Result<Window, ReadError> {
        self.load_from(self.queue.offsets.clone(), filter, length)
    }

    pub fn load_from(
        &self,
        mut offsets: Range<u64>,
        filter: &TagFilter,
        length: usize,
    ) -> Result<Window, ReadError> {
        let entries = self.queue.entries(&self.files, offsets.clone())?;
        let mut matching =
            offsets.clone().zip(entries).filter(|&(_, e)| filter.matches(e)).peekable();
        let Some(&(_, first)) = matching.peek() else {
            return Ok(Window { offsets, mapping: None, hits: Vec::new(), origins: Vec::new() });
        };
        let segments = self.segments.from(first.run_position());
        let (segment, segment_end) = (&segments[0], segments.get(1).map_or(u64::MAX, |s| s.base));

        let (mut wanted, mut wanted_bytes) = (Vec::<(Range<u64>, Entry)>::new(), 0);
        for (offset, entry) in matching {
            if let Some((messages, _)) = wanted.last_mut().filter(|(_, last)| *last == entry) {
                messages.end = offset + 1;
                continue;
            }
            let full = wanted_bytes >= length || wanted.len() == MAX_WINDOW_RECORDS;
            if full || entry.run_position() >= segment_end {
                offsets.end = offset;
                break;
            }
            wanted_bytes += entry.length();
            wanted.push((offset..offset + 1, entry));
        }

        let disk = &*self.files.home.disk;
        let (mapping, mut cleaned) = (segment.map(disk)?, Cleaned::open(segment, disk)?);
        // Each run's records, and its bytes up to the end of the last of them.
        let mut runs = Vec::new();
        for run in wanted.chunk_by(|(_, a), (_, b)| a.run_position() == b.run_position()) {
            let last = run[run.len() - 1].1;
            let at = locate(segment, cleaned.as_mut(), last.run_position())?;
            runs.push((run, at..at + last.distance() + last.length()));
        }
        let span = runs[0].1.start..runs[runs.len() - 1].1.end;
        let is_dense = length >= BULK_WINDOW_BYTES
            && span.len() <= MAX_BULK_FACTOR * wanted_bytes.min(2 * length);
        let written_bytes = self.runs_bytes(segments, cleaned.as_ref());
        let fetched = if is_dense { mapping.fetch_in_bulk(span, written_bytes) } else { 0 };
        let rest = runs.iter().map(|(_, known)| known.clone()).filter(|known| known.end > fetched);
        if mapping.fetch(&Vec::from_iter(rest)).is_err() {
            // An unreadable sector further on is not the first run's loss.
            offsets.end =
                runs.drain(1..).next().map_or(offsets.end, |(second, _)| second[0].0.start);
            let known = runs[0].1.clone();
            mapping
                .fetch(std::slice::from_ref(&known))
                .map_err(|_| unreadable(segment, known.start))?;
        }

        let (mut hits, mut piece_bytes) = (Vec::with_capacity(wanted.len()), 0);
        let mut origins = Vec::new();
        for (run, known) in runs {
            piece_bytes += known.len();
            if piece_bytes > PIECE_BYTES {
                give_way(std::mem::replace(&mut piece_bytes, known.len()));
            }
            let (messages, entry) = &run[0];
            let verified = self.verify(segment, &*mapping, known.clone(), entry.run_position());
            let check = |it: Run| {
                self.check(it.header, known.len(), messages.start).map(|()| Origin::of(it.header))
            };
            match verified.and_then(check) {
                Ok(origin) => {
                    for (messages, entry) in run {
                        origins.extend(entry.is_bundle().then_some((hits.len(), origin)));
                        let start = known.start + entry.distance();
                        let bytes = start as u32..(start + entry.length()) as u32;
                        hits.push(Hit { end_offset: messages.end, bytes });
                    }
                }
                Err(error) if hits.is_empty() => return Err(error),
                Err(_) => {
                    offsets.end = messages.start;
                    break;
                }
            }
        }
        Ok(Window { offsets, mapping: Some(mapping), hits, origins })
    }

    /// How much of the first segment's file has been written with runs.
    fn runs_bytes(&self, segments: &[Arc<Segment>], cleaned: Option<&Cleaned>) -> usize {
        let written = segments.get(1).map_or(self.written, |next| next.base) - segments[0].base;
        cleaned.map_or(written, |cleaned| cleaned.rows_at) as usize
    }

    /// Verifies the run at `position`, of which `fetched` is the start.
    fn verify<'a>(
        &self,
        segment: &Segment,
        mapping: &'a dyn Mapping,
        fetched: Range<usize>,
        position: u64,
    ) -> Result<Run<'a>, ReadError> {
        let damage =
            || segment.damage(fetched.start as u64, "a run of messages fails its checksum");
        let header = RunHeader::ref_from_prefix(mapping.bytes(fetched.clone())).ok();
        let whole = fetched.start..fetched.start + header.ok_or_else(damage)?.0.total_length();
        if whole.end > fetched.end {
            // A damaged length can point past the end of the file.
            mapping.fetch(std::slice::from_ref(&whole)).map_err(|_| damage())?;
        }
        Ok(Run::verify(self.files.lineage, position, mapping.bytes(whole)).ok_or_else(damage)?)
    }

    /// That an entry, whose record ends `reach` bytes into its run, has led to the right run.
    fn check(&self, run: &RunHeader, reach: usize, offset: u64) -> Result<(), ReadError> {
        let expected =
            run.indexed_in().any(|(id, offsets)| id == self.queue.id && offsets.contains(&offset));
        if expected && reach <= run.total_length() { Ok(()) } else { Err(ReadError::Index) }
    }

    /// The record at one offset, unless retention or a repair has removed it.
    pub fn record(&self, offset: u64) -> Result<Option<Stored>, ReadError> {
        let by_number =
            (self.queue.id == QueueId::NUMBERED).then(|| self.segments.by_number(offset));
        if let Some(segment) = by_number.filter(|segment| !segment.is_whole()) {
            return self.cleaned_record(segment, offset);
        }
        self.queue.offsets.contains(&offset).then_some(()).ok_or(ReadError::Index)?;
        let entry = self.queue.entries(&self.files, offset..offset + 1)?[0];
        if entry.is_lost() {
            return Ok(None);
        }
        let (nearby, position) = (&self.files.nearby, entry.run_position());
        let reach = entry.distance() + entry.length();
        let (mapping, at, header) = match nearby.run(position) {
            Some(remembered) => remembered,
            None => {
                let segments = self.segments.from(position);
                let segment = &segments[0];
                let mut cleaned = Cleaned::open(segment, &*self.files.home.disk)?;
                let at = locate(segment, cleaned.as_mut(), position)?;
                let length = self.runs_bytes(segments, cleaned.as_ref());
                let mapping = nearby.fetch(&self.files, segment, at..at + reach, length)?;
                let header = *self.verify(segment, &*mapping, at..at + reach, position)?.header;
                if header.messages > 1 {
                    nearby.remember_run(position, (mapping.clone(), at, header));
                }
                (mapping, at, header)
            }
        };
        self.check(&header, reach, offset)?;
        Ok(Some(Stored::new(
            &header,
            (self.queue.id, offset),
            Part::File(mapping, at + entry.distance()..at + reach),
        )))
    }

    fn cleaned_record(&self, segment: &Segment, number: u64) -> Result<Option<Stored>, ReadError> {
        let opened = (!segment.is_gone()).then(|| Cleaned::open(segment, &*self.files.home.disk));
        let Some(mut cleaned) = opened.transpose()?.flatten() else { return Ok(None) };
        let Some(row) = cleaned.by_number(number)? else { return Ok(None) };
        let (at, length) = (row.at.get() as usize, cleaned.rows_at as usize);
        let header = at..at + RUN_HEADER_BYTES;
        let mapping = self.files.nearby.fetch(&self.files, segment, header.clone(), length)?;
        let run = self.verify(segment, &*mapping, header, row.position.get())?;
        let entries = entries_of(&run, self.files.home.formats, |_| {}).unwrap_or_default();
        Ok(entries.get((number - row.first_number.get()) as usize).map(|entry| {
            let start = at + entry.distance();
            Stored::new(
                run.header,
                (QueueId::NUMBERED, number),
                Part::File(mapping.clone(), start..start + entry.length()),
            )
        }))
    }
}

/// Where in its file the run at a position of the log is.
fn locate(
    segment: &Segment,
    cleaned: Option<&mut Cleaned>,
    position: u64,
) -> Result<usize, ReadError> {
    cleaned.map_or(Ok((position - segment.base) as usize), |cleaned| cleaned.locate(position))
}

pub(super) fn unreadable(segment: &Segment, at: usize) -> Damage {
    segment.damage(at as u64, "the disk cannot read it, or the file is short")
}
