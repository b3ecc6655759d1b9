//! What each group has been given from each queue, and when it last got on. It is only for operators, and is
//! not stored.

use kerolox_store::IdMap;

use super::ShareKey;
use super::offsets::MAX_OFFSETS;
use crate::Tally;

const RATE_WINDOW_MS: u64 = 10_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Handout {
    pub tally: Tally,
    /// Past the last message that was given.
    pub given_to: u64,
    committed: u64,
    /// Since when the group has had the message at its offset.
    pub since_ms: u64,
    /// The starts of the last window and of this one, each with the count of messages then.
    windows: [(u64, u64); 2],
}

impl Handout {
    pub fn messages_per_second(&self, now_ms: u64) -> f64 {
        let is_stale = now_ms >= self.windows[1].0 + RATE_WINDOW_MS;
        let (start_ms, before) = self.windows[usize::from(is_stale)];
        (self.tally.messages - before) as f64 * 1e3
            / now_ms.saturating_sub(start_ms).max(1_000) as f64
    }
}

#[derive(Default)]
pub(super) struct Handouts {
    pub by_share: IdMap<ShareKey, Handout>,
    pub total: Tally,
}

impl Handouts {
    pub fn handle_given(&mut self, key: ShareKey, given_to: u64, tally: Tally, now_ms: u64) {
        self.total += tally;
        let Some(handout) = self.entry(key, now_ms) else { return };
        if handout.given_to <= handout.committed {
            handout.since_ms = now_ms;
        }
        if now_ms >= handout.windows[1].0 + RATE_WINDOW_MS {
            handout.windows = [handout.windows[1], (now_ms, handout.tally.messages)];
        }
        handout.tally += tally;
        handout.given_to = given_to;
    }

    pub fn handle_commit(&mut self, key: ShareKey, offset: u64, now_ms: u64) {
        if let Some(handout) = self.entry(key, now_ms).filter(|it| it.committed != offset) {
            (handout.committed, handout.since_ms) = (offset, now_ms);
        }
    }

    /// What it was given before is no longer in flight.
    pub fn handle_reset(&mut self, key: ShareKey, offset: u64, now_ms: u64) {
        if let Some(handout) = self.entry(key, now_ms) {
            (handout.committed, handout.given_to, handout.since_ms) = (offset, offset, now_ms);
        }
    }

    fn entry(&mut self, key: ShareKey, now_ms: u64) -> Option<&mut Handout> {
        if self.by_share.len() >= MAX_OFFSETS {
            return self.by_share.get_mut(&key);
        }
        let new = || Handout { since_ms: now_ms, windows: [(now_ms, 0); 2], ..Handout::default() };
        Some(self.by_share.entry(key).or_insert_with(new))
    }
}
