//! Spaces out a large group's rebalance notices: however many members come and go, each gets one a
//! second. A small group's go at once, since until then two members may be reading one queue.

use std::sync::Arc;

use foldhash::HashMap;

const INTERVAL_MS: u64 = 1_000;
const SMALL_GROUP: usize = 8;

/// By group: when the next may go, and whether one is owed.
#[derive(Default)]
pub(crate) struct Notices(HashMap<Arc<str>, (u64, bool)>);

impl Notices {
    /// Whether one may go now. If not, [`Notices::poll_owed`] will name the group later.
    pub fn request(&mut self, group: &Arc<str>, members: usize, now_ms: u64) -> bool {
        let (next_ms, owed) = self.0.entry(group.clone()).or_default();
        *owed = members > SMALL_GROUP && now_ms < *next_ms;
        if !*owed {
            *next_ms = now_ms + INTERVAL_MS;
        }
        !*owed
    }

    pub fn poll_owed(&mut self, now_ms: u64) -> Vec<Arc<str>> {
        let due = self.0.extract_if(|_, (next_ms, _)| now_ms >= *next_ms);
        let owed: Vec<_> = due.filter(|(_, (_, owed))| *owed).map(|(group, _)| group).collect();
        self.0.extend(owed.iter().map(|group| (group.clone(), (now_ms + INTERVAL_MS, false))));
        owed
    }
}

#[test]
fn a_crowd_causes_one_notice_a_second_and_the_last_change_is_always_told() {
    let (mut notices, group, mut sent) = (Notices::default(), Arc::from("g"), Vec::new());
    for (members, now_ms) in (1..).zip((0..10_000).step_by(10)) {
        let joined = now_ms < 3_500 && notices.request(&group, members, now_ms);
        if joined || !notices.poll_owed(now_ms).is_empty() {
            sent.push(now_ms);
        }
    }
    assert_eq!(sent, [0, 10, 20, 30, 40, 50, 60, 70, 1_070, 2_070, 3_070, 4_070]);
}
