//! The damage that a node has found in its logs, and has yet to mend.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kerolox_store::{Damage, LogId};

/// For each file. Every try closes the store, so damage that every replica has must not be tried all the time.
const MAX_TRIES: u8 = 3;
/// After the last try, until they are counted afresh.
const REST_MS: u64 = 10 * 60_000;

#[derive(Default)]
pub struct Damages {
    pending: BTreeMap<LogId, Damage>,
    /// With when the last was.
    tries: BTreeMap<PathBuf, (u8, u64)>,
}

impl Damages {
    /// Returns whether it is worth another try.
    pub fn handle_found(&mut self, log: LogId, damage: &Damage, now_ms: u64) -> bool {
        self.tries.retain(|_, (_, tried_ms)| now_ms < *tried_ms + REST_MS);
        let (tries, tried_ms) = self.tries.entry(damage.path.clone()).or_default();
        let is_worth_it = *tries < MAX_TRIES;
        if is_worth_it && !self.pending.contains_key(&log) {
            (*tries, *tried_ms) = (*tries + 1, now_ms);
            self.pending.insert(log, damage.clone());
        }
        is_worth_it
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn take(&mut self) -> BTreeMap<LogId, Damage> {
        std::mem::take(&mut self.pending)
    }
}

#[test]
fn a_file_is_tried_three_times_however_often_it_is_read() {
    let mut damages = Damages::default();
    let damage = Damage { path: "a".into(), offset: 0, problem: "" };
    let tried = [0, 1, 2, 3, REST_MS, REST_MS + 2].map(|now_ms| {
        (0..10).for_each(|_| _ = damages.handle_found(LogId(1), &damage, now_ms));
        damages.take().len()
    });
    assert_eq!(tried, [1, 1, 1, 0, 0, 1]);
}
