//! What some queues remember besides their entries. Snapshots record it, and runs after a snapshot add to it.

mod compacted;
mod producers;

use std::ops::Range;

use rkyv::{Archive, Deserialize, Serialize};

pub use compacted::{AsBytes, Superseded};
pub(crate) use compacted::{Compacted, Gone, Horizon};
pub use producers::Aborted;
pub(crate) use producers::{Producers, Verdict};

use crate::Formats;
use crate::block::Run;

#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Lore {
    pub has_bundles: bool,
    pub producers: Producers,
    pub compacted: Compacted,
    /// Producers' clocks keep no order, so each stretch of the queue has its end, and the latest time in it.
    pub births: Vec<(u64, i64)>,
}

impl Lore {
    /// Whether a reader may be given the records as they are.
    pub fn is_plain(&self) -> bool {
        !self.has_bundles && self.compacted.to == 0
    }

    /// Learns of a run of bundles that is already in the log.
    pub fn take_run(&mut self, run: &Run, formats: Formats) -> Option<()> {
        let (format, mut records) = (formats.get(run.format())?, run.records);
        let (bundles, mut offset) = (format.bundles()?, run.header.offsets()?.start);
        self.has_bundles = true;
        while !records.is_empty() {
            let description = format.describe(records)?;
            let record = records.split_off(..description.length)?;
            if let Some(mark) = bundles.mark(record) {
                self.producers.record(
                    mark,
                    offset,
                    description.messages,
                    run.header.stored_ms.get(),
                );
            }
            offset += u64::from(description.messages);
        }
        Some(())
    }

    /// Lets go of what is about offsets that have expired, and of producers that are long gone.
    pub fn trim(&mut self, offsets: Range<u64>, last_stored_ms: u64) {
        self.births.retain(|&(end, _)| end > offsets.start);
        self.compacted.trim(offsets.start);
        self.producers.trim(offsets, last_stored_ms);
    }
}
