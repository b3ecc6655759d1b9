//! The time, as a value that state machines are given.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use rustix::time::{ClockId, clock_gettime};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Now {
    /// Since 1970. It can jump either way, so it is for timestamps and never for deadlines.
    pub wall_ms: u64,
    /// Since some moment in this process.
    pub steady_ms: u64,
}

impl Now {
    pub fn read() -> Self {
        Self {
            wall_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            steady_ms: START.elapsed().as_millis() as u64,
        }
    }

    pub fn after(self, ms: u64) -> Self {
        Self { wall_ms: self.wall_ms + ms, steady_ms: self.steady_ms + ms }
    }
}

/// [`Now::steady_ms`], in microseconds.
pub fn steady_us() -> u64 {
    START.elapsed().as_micros() as u64
}

/// How long this thread has run, in the kernel too. It is a system call, so not for each message.
pub fn thread_cpu_us() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1_000
}
