//! How much of a log is on stable storage, when to sync more, and when to put that on record.
//!
//! Each block records what was durable when it was sealed, which is how recovery tells damage from
//! a torn tail. The last block before a pause has no successor to vouch for it, so a log that falls
//! idle or closes writes an empty one.

use kerolox_runtime::TICK_MS;

use super::Flush;

const IDLE_MS: u64 = 200;
/// How often the watermark is written while the log grows, and while only its clock moves.
const MARK_MS: u64 = 250;
const IDLE_MARK_MS: u64 = 30_000;

pub(super) struct Durability {
    flush: Flush,
    pub written: u64,
    pub durable: u64,
    /// What the running sync will make durable.
    syncing: Option<u64>,
    sync_due_ms: Option<u64>,
    /// The end of the last block, if it has contents, and when it was sealed.
    unrecorded: Option<(u64, u64)>,
    /// The end of the last block with contents. Losing an empty one is no loss.
    vouched: u64,
    /// What the watermark last said and when, and whether that is still being written.
    marked: (u64, u64),
    is_marking: bool,
    has_marked_close: bool,
}

impl Durability {
    pub fn new(flush: Flush, (end, vouched): (u64, u64), unrecorded: bool) -> Self {
        let unrecorded = unrecorded.then_some((end, 0));
        Self {
            flush,
            written: end,
            durable: end,
            syncing: None,
            sync_due_ms: None,
            unrecorded,
            vouched,
            marked: (0, 0),
            is_marking: false,
            has_marked_close: false,
        }
    }

    pub fn handle_sealed(&mut self, end: u64, has_contents: bool, now_ms: u64) {
        self.unrecorded = has_contents.then_some((end, now_ms));
        self.vouched = if has_contents { end } else { self.vouched };
    }

    /// A slave writes no block of its own to record one that has contents.
    pub fn handle_copied(&mut self, end: u64) {
        self.vouched = end;
    }

    /// Every block before `end` has been written.
    pub fn handle_written(&mut self, end: u64, now_ms: u64) {
        self.written = end;
        match self.flush {
            Flush::Sync => self.durable = end,
            // Deadlines are seen up to a tick late.
            Flush::Async { interval_ms } => {
                self.sync_due_ms.get_or_insert(now_ms + interval_ms.saturating_sub(TICK_MS));
            }
        }
    }

    pub fn start_sync(&mut self, hurry: bool, now_ms: u64) -> bool {
        let due = |due_ms: &mut u64| self.syncing.is_none() && (hurry || now_ms >= *due_ms);
        let start = self.sync_due_ms.take_if(due).is_some();
        if start {
            self.syncing = Some(self.written);
        }
        start
    }

    pub fn is_syncing(&self) -> bool {
        self.syncing.is_some()
    }

    pub fn handle_synced(&mut self) {
        self.durable = self.syncing.take().expect("a sync was started");
    }

    /// A new segment starts at `base`, and the one before has been synced.
    pub fn handle_rolled(&mut self, base: u64) {
        (self.written, self.durable, self.sync_due_ms) = (base, base, None);
    }

    pub fn has_written_lately(&self) -> bool {
        self.unrecorded.is_some()
    }

    pub fn wants_record(&self, hurry: bool, now_ms: u64) -> bool {
        self.unrecorded.is_some_and(|(end, sealed_ms)| {
            end <= self.durable && (hurry || now_ms >= sealed_ms + IDLE_MS)
        })
    }

    /// The position to put in the watermark, if it is time to.
    pub fn poll_mark(&mut self, confirmed: u64, closing: bool, now_ms: u64) -> Option<u64> {
        let (position, (marked, marked_ms)) =
            (self.durable.min(self.vouched).min(confirmed), self.marked);
        let is_last =
            closing && self.is_recorded() && (position > marked || !self.has_marked_close);
        let is_due = now_ms >= marked_ms + if position > marked { MARK_MS } else { IDLE_MARK_MS };
        (!self.is_marking && (is_last || is_due)).then(|| {
            (self.marked, self.is_marking, self.has_marked_close) =
                ((position, now_ms), true, is_last);
            position
        })
    }

    pub fn handle_marked(&mut self) {
        self.is_marking = false;
    }

    /// Of a log that is closing.
    pub fn is_settled(&self) -> bool {
        self.is_recorded()
            && self.has_marked_close
            && !self.is_marking
            && self.marked.0 == self.vouched
    }

    fn is_recorded(&self) -> bool {
        self.unrecorded.is_none() && self.durable == self.written
    }
}
