//! How fast a slave that is far behind is sent a log. At full speed it would take the disk, the network and the CPU
//! from the master's senders.

use kerolox_runtime::TICK_MS;

/// A slave that is nearer than this is never held back, since writes may be waiting for it.
const NEAR_BYTES: u64 = 64 << 20;
/// About 100 MB a second for each log, besides twice what is being written to it. So it gains however busy that is.
const TICK_BYTES: u64 = 100_000 * TICK_MS;
const WRITTEN_FACTOR: u64 = 2;

pub struct Pace {
    /// Where the log ended at the last grant.
    end: u64,
    credit_bytes: i64,
}

impl Pace {
    pub fn new(end: u64) -> Self {
        Self { end, credit_bytes: 0 }
    }

    /// After `bytes` have been sent. `position` is where the slave has been sent to, or 0 for a seed, and `end` is the
    /// log's. Returns whether to wait for a tick.
    pub fn must_pause(&mut self, bytes: usize, position: u64, end: u64) -> bool {
        if end.saturating_sub(position) <= NEAR_BYTES {
            self.end = end;
            return false;
        }
        self.credit_bytes -= bytes as i64;
        if self.credit_bytes >= 0 {
            return false;
        }
        let written = end.saturating_sub(std::mem::replace(&mut self.end, end));
        self.credit_bytes = (TICK_BYTES + WRITTEN_FACTOR * written) as i64;
        written > 0
    }
}

#[test]
fn only_a_slave_that_is_far_behind_a_busy_log_is_held_back_and_it_still_gains() {
    const FAR: u64 = 1 << 40;
    let sent_in_100_ticks = |behind: u64, written_a_tick: u64| {
        let (mut pace, mut ticks, mut sent) = (Pace::new(FAR - written_a_tick), 0, 0);
        while ticks < 100 && sent < FAR / 100 {
            let end = FAR + ticks * written_a_tick;
            sent += 1 << 20;
            ticks += u64::from(pace.must_pause(1 << 20, end - behind, end));
        }
        (ticks == 100).then_some(sent)
    };
    assert_eq!((sent_in_100_ticks(FAR, 0), sent_in_100_ticks(NEAR_BYTES, 1_000)), (None, None));
    for written in [1_000, 20 << 20] {
        let least = 99 * (TICK_BYTES + 2 * written);
        assert!((least..2 * least).contains(&sent_in_100_ticks(FAR, written).unwrap()));
    }
}
