//! Tells a node whose disk or core has hung, which its heartbeats would not show.

use std::collections::BTreeMap;
use std::time::Duration;

use kerolox_store::LogId;

pub const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Ten seconds, which load alone does not come to. They are counted, so a freeze of the whole process is one.
const MAX_CHECKS: u32 = 20;

/// For each log, the checks since its core last found it at work. They go on between tenures.
#[derive(Default)]
pub struct Stalls(BTreeMap<LogId, (u32, Option<u64>)>);

impl Stalls {
    /// With the position of the oldest write that is under way, if there is one.
    pub fn handle_look(&mut self, log: LogId, writing_at: Option<u64>) {
        let (checks, last) = self.0.entry(log).or_default();
        if std::mem::replace(last, writing_at) != writing_at || writing_at.is_none() {
            *checks = 0;
        }
    }

    /// Returns whether the node is stalled.
    pub fn check(&mut self) -> bool {
        self.0.values_mut().for_each(|(checks, _)| *checks = checks.saturating_add(1));
        self.0.values().any(|&(checks, _)| checks > MAX_CHECKS)
    }
}

#[test]
fn only_a_write_that_never_ends_or_a_core_that_never_looks_is_a_stall() {
    let is_stalled = |look: fn(u64) -> Option<Option<u64>>| {
        let mut stalls = Stalls::default();
        stalls.handle_look(LogId(1), None);
        (0..30).any(|turn| {
            look(turn).inspect(|&writing_at| stalls.handle_look(LogId(1), writing_at));
            stalls.check()
        })
    };
    assert!(!is_stalled(|_| Some(None)) && !is_stalled(|turn| Some(Some(turn / 10))));
    assert!(is_stalled(|_| Some(Some(7))) && is_stalled(|_| None));
}
