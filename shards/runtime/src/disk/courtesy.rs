//! Keeps heavy work from delaying the logs' writes. It shares their disk and their CPUs, so while any log
//! is being written it goes in small pieces, and offers its CPU between them. Otherwise a thread that
//! wakes can wait for the scheduler's next tick. A lower priority would starve the work under full load.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Now;

/// About as long for the disk, or for a CPU, as one small durable write.
pub const PIECE_BYTES: usize = 128 << 10;
const RECENT_MS: u64 = 50;
/// Whoever keeps an offered CPU for longer is simply busy, and gets no offer for several times as long.
const BRIEF: Duration = Duration::from_millis(1);
const BUSY_FACTOR: u32 = 4;

static WRITING_UNTIL_MS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static NEXT_OFFER: Cell<Option<Instant>> = const { Cell::new(None) };
    /// This core's writes that are with a helper, which may be waiting for the core's own CPU.
    pub(super) static HELPER_WRITES: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn note_write(now: Now) {
    // Reading first keeps the cores from fighting over its cache line.
    if WRITING_UNTIL_MS.load(Relaxed) < now.steady_ms + RECENT_MS / 2 {
        WRITING_UNTIL_MS.store(now.steady_ms + RECENT_MS, Relaxed);
    }
}

pub(super) fn is_wanted() -> bool {
    Now::read().steady_ms < WRITING_UNTIL_MS.load(Relaxed)
}

/// Follows a piece of work on a helper.
pub(super) fn give_way() {
    let offered = Instant::now();
    if is_wanted() && NEXT_OFFER.get().is_none_or(|next| offered >= next) {
        std::thread::yield_now();
        let took = offered.elapsed();
        NEXT_OFFER.set((took > BRIEF).then(|| offered + took * (1 + BUSY_FACTOR)));
    }
}

/// Follows a piece of work on a core.
pub(crate) fn give_way_to_helpers() {
    if HELPER_WRITES.get() > 0 {
        give_way();
    }
}
