//! Spaces out a group's rebalance notices. The first few go at once. After that, however many members
//! come and go, there is one a second.

use std::sync::Arc;

use foldhash::HashMap;

const INTERVAL_MS: u64 = 1_000;
const BURST: u64 = 3;

/// By group: when the notices so far will have been paid for, and whether another is owed.
#[derive(Default)]
pub(crate) struct Notices(HashMap<Arc<str>, (u64, bool)>);

impl Notices {
    /// Whether one may go now. If not, [`Notices::poll_owed`] will name the group later.
    pub fn request(&mut self, group: &Arc<str>, now_ms: u64) -> bool {
        let (paid_ms, owed) = self.0.entry(group.clone()).or_default();
        *owed = *paid_ms > now_ms + (BURST - 1) * INTERVAL_MS;
        if !*owed {
            *paid_ms = (*paid_ms).max(now_ms) + INTERVAL_MS;
        }
        !*owed
    }

    pub fn poll_owed(&mut self, now_ms: u64) -> Vec<Arc<str>> {
        self.0.retain(|_, &mut (paid_ms, owed)| owed || paid_ms > now_ms);
        let mut owed: Vec<_> =
            self.0.iter().filter(|(_, (_, owed))| *owed).map(|(group, _)| group.clone()).collect();
        owed.retain(|group| self.request(group, now_ms));
        owed
    }
}

#[test]
fn a_crowd_causes_one_notice_a_second_and_the_last_change_is_always_told() {
    let (mut notices, group, mut sent) = (Notices::default(), Arc::from("g"), Vec::new());
    for now_ms in (0..10_000).step_by(10) {
        if now_ms < 3_500 && notices.request(&group, now_ms)
            || !notices.poll_owed(now_ms).is_empty()
        {
            sent.push(now_ms);
        }
    }
    assert_eq!(sent, [0, 10, 20, 1_000, 2_000, 3_000, 4_000]);
}
