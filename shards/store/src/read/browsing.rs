//! Looks at each message of a stretch of a queue, on a helper thread.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

use super::unpacking::{is_void, unreadable};
use super::{Found, Limits, Source, TagFilter};
use crate::lore::{Producers, Superseded};
use crate::{Glance, ReadError};

const OFFSETS_AT_ONCE: u64 = 8 << 10;
const BYTES_AT_ONCE: usize = 2 << 20;

pub struct Browser {
    pub source: Source,
    pub superseded: Superseded,
    /// For those that have aborted.
    pub producers: Producers,
}

impl Browser {
    /// It passes over what has been superseded. `visit` is given `None` for an offset that has no message for any
    /// reader. Returns what `visit` stopped with, if it did.
    pub fn browse<T>(
        &self,
        mut offsets: Range<u64>,
        mut visit: impl FnMut(u64, Option<Glance>) -> ControlFlow<T>,
    ) -> Result<Option<T>, ReadError> {
        let formats = self.source.files.home.formats;
        loop {
            offsets.start = self.superseded.gone.skip(offsets.start);
            if offsets.is_empty() {
                return Ok(None);
            } else if self.source.files.closing.load(Relaxed) {
                return Err(io::Error::other("the broker is stopping").into());
            }
            let some = offsets.start..offsets.end.min(offsets.start + OFFSETS_AT_ONCE);
            let mut found = Found::new(some.start, Limits { records: u32::MAX, bytes: usize::MAX });
            self.source.load_from(some, &TagFilter::default(), BYTES_AT_ONCE)?.read(&mut found);
            let wanted = offsets.start..found.next_offset;
            let aborted = self.producers.aborted(wanted.clone());
            let mut visit = |offset, glance: Option<Glance>| {
                let is_wanted =
                    wanted.contains(&offset) && !self.superseded.hidden.contains(offset);
                is_wanted.then(|| visit(offset, glance).break_value()).flatten()
            };
            for (offset, record, origin) in found.each() {
                let record = record.bytes();
                let stop = if let Some(origin) = origin {
                    let format = formats.bundles(origin.format)?;
                    let own = format.offsets(record);
                    let is_void =
                        format.mark(record).is_some_and(|it| is_void(it, own.start, &aborted));
                    let bundle = (!is_void)
                        .then(|| format.open(record).ok_or_else(unreadable))
                        .transpose()?;
                    let glance = |index| bundle.as_ref().map(|it| it.glance(index));
                    own.enumerate().find_map(|(index, offset)| visit(offset, glance(index)))
                } else {
                    visit(offset, Some(formats.glance(record).ok_or_else(unreadable)?))
                };
                if stop.is_some() {
                    return Ok(stop);
                }
            }
            offsets.start = wanted.end;
        }
    }
}

/// A search for the first message that its producer dated at or after a time. It belongs on a helper thread.
pub struct BirthSearch {
    pub(crate) browser: Browser,
    /// Those that have had such a message.
    pub(crate) stretches: Vec<Range<u64>>,
    pub(crate) time_ms: i64,
}

impl BirthSearch {
    /// Its offset and its time.
    pub fn run(&self) -> Result<Option<(u64, i64)>, ReadError> {
        let visit = |offset, glance: Option<Glance>| match glance {
            Some(it) if it.born_ms >= self.time_ms => ControlFlow::Break((offset, it.born_ms)),
            _ => ControlFlow::Continue(()),
        };
        let search = |stretch: &Range<u64>| self.browser.browse(stretch.clone(), visit).transpose();
        self.stretches.iter().find_map(search).transpose()
    }
}
