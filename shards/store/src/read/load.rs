//! The reads that wait for the disk, and so run on helper threads.

use std::ops::Range;
use std::sync::Arc;

use kerolox_runtime::disk::Mapping;
use kerolox_runtime::net::Part;
use zerocopy::FromBytes;

use super::{Found, Stored, TagFilter};
use crate::ReadError;
use crate::block::{Run, RunHeader};
use crate::files::{Files, Segment, Segments};
use crate::index::{Entry, QueueView};

pub(super) const MAX_WINDOW_RECORDS: usize = 2048;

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
        let mut offsets = self.queue.offsets.clone();
        let entries = self.queue.entries(&self.files, offsets.clone())?;
        let mut matching =
            offsets.clone().zip(entries).filter(|&(_, e)| filter.matches(e)).peekable();
        let Some(&(_, first)) = matching.peek() else {
            return Ok(Window { offsets, mapping: None, hits: Vec::new() });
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

        let mapping = segment.map(&*self.files.disk)?;
        let record = |entry: Entry| {
            let start = segment.locate(entry.position());
            start..start + entry.length()
        };
        let runs = || wanted.chunk_by(|(_, a), (_, b)| a.run_position() == b.run_position());
        let known_part = |run: &[(_, Entry)]| {
            segment.locate(run[0].1.run_position())..record(run[run.len() - 1].1).end
        };
        mapping.fetch(&runs().map(known_part).collect::<Vec<_>>())?;

        let mut hits = Vec::with_capacity(wanted.len());
        for run in runs() {
            let (messages, entry) = &run[0];
            match self.verify(segment, &*mapping, known_part(run), messages.start, *entry) {
                Ok(_) => hits.extend(run.iter().map(|(messages, entry)| {
                    let bytes = record(*entry).start as u32..record(*entry).end as u32;
                    Hit { end_offset: messages.end, bytes }
                })),
                Err(error) if hits.is_empty() => return Err(error),
                Err(_) => {
                    offsets.end = messages.start;
                    break;
                }
            }
        }
        Ok(Window { offsets, mapping: Some(mapping), hits })
    }

    /// Verifies the run that `entry` is in, of which `fetched` is the start.
    fn verify(
        &self,
        segment: &Segment,
        mapping: &dyn Mapping,
        fetched: Range<usize>,
        offset: u64,
        entry: Entry,
    ) -> Result<RunHeader, ReadError> {
        let damage =
            || segment.damage(entry.run_position(), "a run of messages fails its checksum");
        let header = RunHeader::ref_from_prefix(mapping.bytes(fetched.clone())).ok();
        let whole = fetched.start..fetched.start + header.ok_or_else(damage)?.0.total_length();
        if whole.end > fetched.end {
            // A damaged length can point past the end of the file.
            mapping.fetch(std::slice::from_ref(&whole)).map_err(|_| damage())?;
        }
        let run =
            Run::verify(entry.run_position(), mapping.bytes(whole.clone())).ok_or_else(damage)?;
        self.check(run.header, fetched.len(), offset).map(|()| *run.header)
    }

    /// That an entry, whose record ends `reach` bytes into its run, has led to the right run.
    fn check(&self, run: &RunHeader, reach: usize, offset: u64) -> Result<(), ReadError> {
        let expected =
            run.indexed_in().any(|(id, offsets)| id == self.queue.id && offsets.contains(&offset));
        if expected && reach <= run.total_length() { Ok(()) } else { Err(ReadError::Index) }
    }

    /// The record at one offset.
    pub fn record(&self, offset: u64) -> Result<Stored, ReadError> {
        let entry = self.queue.entries(&self.files, offset..offset + 1)?[0];
        let (nearby, segments) = (&self.files.nearby, self.segments.from(entry.run_position()));
        let (segment, end) = (&segments[0], segments.get(1).map_or(self.written, |next| next.base));
        let start = segment.locate(entry.position());
        let known = segment.locate(entry.run_position())..start + entry.length();
        let (mapping, header) = match nearby.run(entry.run_position()) {
            Some((mapping, header)) => {
                (mapping, self.check(&header, known.len(), offset).map(|()| header)?)
            }
            None => {
                let mapping =
                    nearby.fetch(&self.files, segment, known.clone(), segment.locate(end))?;
                let header = self.verify(segment, &*mapping, known.clone(), offset, entry)?;
                if header.messages > 1 {
                    nearby.remember_run(entry.run_position(), mapping.clone(), header);
                }
                (mapping, header)
            }
        };
        Ok(Stored::new(&header, Part::File(mapping, start..known.end)))
    }
}
