//! Telling from a store's files when its broker is deleting or cleaning segments.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::interruption::Interruption;
use crate::store_files::{self, Listing, closed_segments, is_segment};

const POLL: Duration = Duration::from_millis(20);
/// Work can start before a listing shows it, and a file's blocks are freed after its name has gone.
const MARGIN: Duration = Duration::from_millis(250);
/// With the segments gone and no change for this long, the work is over.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(45);

/// A store whose closed segments are all about to be reclaimed.
pub struct Reclaiming {
    store: PathBuf,
    at_first: Listing,
    closed: Listing,
}

impl Reclaiming {
    pub fn expect_in(store: PathBuf) -> Result<Self> {
        let at_first = store_files::list(&store)?;
        let closed = closed_segments(&at_first);
        ensure!(!closed.is_empty(), "the backlog did not fill a segment");
        Ok(Self { store, at_first, closed })
    }

    /// Waits until those segments are gone, and at least half of their space with them. Returns when
    /// files were changing, which leaves out the seconds for which the broker puts the work off.
    pub fn wait(&self, interruption: &Interruption) -> Result<Range<Instant>> {
        let (mut seen, mut changed_at, mut first_change) =
            (self.closed.clone(), Instant::now(), None);
        let start = loop {
            interruption.sleep(POLL)?;
            let involved = self.involved()?;
            if involved != seen {
                (seen, changed_at) = (involved, Instant::now());
                first_change.get_or_insert(changed_at);
            }
            let left = self.closed.keys().filter(|&path| seen.contains_key(path)).count();
            match first_change {
                Some(start) if left == 0 && changed_at.elapsed() >= QUIET => break start,
                _ => ensure!(
                    changed_at.elapsed() < LONGEST_WAIT,
                    "{left} dead segments are still there, and nothing changed for {LONGEST_WAIT:?}"
                ),
            }
        };
        let (before, after): (u64, u64) = (self.closed.values().sum(), seen.values().sum());
        ensure!(after <= before / 2, "{before} bytes of segments only shrank to {after}");
        Ok(start - MARGIN..changed_at + MARGIN)
    }

    /// The closed segments that are left, and what replaces them, under whatever name it is written.
    fn involved(&self) -> Result<Listing> {
        let is_replacement = |path: &Path| {
            let is_named_for_a_position = path.file_name().is_some_and(|name| {
                name.as_encoded_bytes().first().is_some_and(u8::is_ascii_digit)
            });
            is_named_for_a_position && !is_segment(path) && !self.at_first.contains_key(path)
        };
        let mut listing = store_files::list(&self.store)?;
        listing.retain(|path, _| self.closed.contains_key(path) || is_replacement(path));
        Ok(listing)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    const SEGMENT_BYTES: usize = 64 << 10;
    const PAUSE: Duration = Duration::from_millis(600);

    /// Has a stand-in for the broker replace two segments, with a pause before each.
    fn watch_cleaning(kept_bytes: usize) -> Result<Range<Instant>> {
        let store = tempfile::tempdir()?;
        let write = |name: &str, bytes| fs::write(store.path().join(name), vec![1; bytes]).unwrap();
        for name in ["0.segment", "1.segment", "2.segment", "index"] {
            write(name, SEGMENT_BYTES);
        }
        let reclaiming = Reclaiming::expect_in(store.path().into())?;
        thread::scope(|scope| {
            scope.spawn(|| {
                for unrelated in ["2.segment", "3.segment", "index", "checkpoint"] {
                    write(unrelated, 2 * SEGMENT_BYTES);
                }
                for base in 0..2 {
                    thread::sleep(PAUSE);
                    write(&format!("{base}-{}-1.cleaned", base + 1), kept_bytes);
                    fs::remove_file(store.path().join(format!("{base}.segment"))).unwrap();
                }
            });
            reclaiming.wait(&Interruption::default())
        })
    }

    #[test]
    fn the_window_covers_the_work_and_not_the_waits_around_it() {
        let before = Instant::now();
        let window = watch_cleaning(SEGMENT_BYTES / 4).unwrap();
        assert!(window.start >= before + PAUSE - MARGIN);
        assert!(window.end >= before + 2 * PAUSE + MARGIN);
        assert!(window.end.elapsed() >= QUIET - MARGIN);
    }

    #[test]
    fn a_store_that_does_not_shrink_is_an_error() {
        let error = watch_cleaning(SEGMENT_BYTES).unwrap_err();
        assert!(error.to_string().contains("only shrank"), "{error}");
    }
}
