//! Keeps heavy work from delaying the logs' writes. It shares their disk and their CPUs, so while messages
//! are being written it goes in small pieces, and offers its CPU between them. Otherwise a thread that
//! wakes can wait for the scheduler's next tick. A lower priority would starve the work under full load.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::Now;

/// About as long for the disk, or for a CPU, as one small durable write.
pub const PIECE_BYTES: usize = 128 << 10;
const RECENT_MS: u64 = 50;
/// Work that gave way goes on for this many times what the logs wrote meanwhile before it does so again,
/// so that it keeps ahead of them however busy they are.
const CATCH_UP_FACTOR: usize = 2;

static WRITTEN_BYTES: AtomicUsize = AtomicUsize::new(0);
static WRITING_UNTIL_MS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static OWED_BYTES: Cell<usize> = const { Cell::new(0) };
    /// This core's writes that are with a helper, which may be waiting for the core's own CPU.
    pub(super) static HELPER_WRITES: Cell<u32> = const { Cell::new(0) };
}

/// Writes that have no messages do not count, or a backlog's reader would give way to its own offsets.
pub fn note_messages_written(bytes: usize, now: Now) {
    WRITTEN_BYTES.fetch_add(bytes, Relaxed);
    // Reading first keeps the cores from fighting over its cache line.
    if WRITING_UNTIL_MS.load(Relaxed) < now.steady_ms + RECENT_MS / 2 {
        WRITING_UNTIL_MS.store(now.steady_ms + RECENT_MS, Relaxed);
    }
}

pub(super) fn is_wanted() -> bool {
    Now::read().steady_ms < WRITING_UNTIL_MS.load(Relaxed)
}

/// Follows a piece of work on a helper.
pub fn give_way(piece_bytes: usize) {
    if let Some(owed) = OWED_BYTES.get().checked_sub(piece_bytes) {
        OWED_BYTES.set(owed);
    } else if is_wanted() {
        let before = WRITTEN_BYTES.load(Relaxed);
        std::thread::yield_now();
        OWED_BYTES.set(CATCH_UP_FACTOR * WRITTEN_BYTES.load(Relaxed).wrapping_sub(before));
    }
}

/// Follows a piece of work on a core.
pub(crate) fn give_way_to_helpers(piece_bytes: usize) {
    if HELPER_WRITES.get() > 0 {
        give_way(piece_bytes);
    }
}
