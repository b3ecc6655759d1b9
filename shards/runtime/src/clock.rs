//! The time, as a value that state machines are given.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Now {
    /// Since 1970. It can jump either way, so it is for timestamps and never for deadlines.
    pub wall_ms: u64,
    /// Since some moment in this process.
    pub steady_ms: u64,
}

impl Now {
    pub fn read() -> Self {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self {
            wall_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            steady_ms: START.elapsed().as_millis() as u64,
        }
    }

    pub fn after(self, ms: u64) -> Self {
        Self { wall_ms: self.wall_ms + ms, steady_ms: self.steady_ms + ms }
    }
}
