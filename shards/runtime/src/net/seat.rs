//! The limit on connections, which all of the process's servers share.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

const MAX_CONNECTIONS: u64 = 100_000;
/// A quarter of the descriptors, within these bounds, is kept for the store and the executors.
const LEAST_KEPT_DESCRIPTORS: u64 = 64;
const MOST_KEPT_DESCRIPTORS: u64 = 4_096;

/// Worked out at the first connection, by when the process has raised its limits.
pub(super) static LIMIT: LazyLock<u64> =
    LazyLock::new(|| limit_for(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)));
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// Leave to keep one socket open. It is dropped with the socket.
pub(super) struct Seat(());

impl Seat {
    pub fn take() -> Option<Self> {
        let one_more = |taken| (taken < *LIMIT).then_some(taken + 1);
        TAKEN.try_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(()))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        TAKEN.fetch_sub(1, Relaxed);
    }
}

fn limit_for(descriptors: u64) -> u64 {
    let kept = (descriptors / 4).clamp(LEAST_KEPT_DESCRIPTORS, MOST_KEPT_DESCRIPTORS);
    descriptors.saturating_sub(kept).clamp(descriptors.min(8), MAX_CONNECTIONS)
}

#[test]
fn descriptors_are_kept_back() {
    let limits = [64, 128, 1_024, 20_000, u64::MAX].map(limit_for);
    assert_eq!(limits, [8, 64, 768, 15_904, 100_000]);
}
