//! What the cleaner leaves whole for slaves that have yet to copy it. A slave that it passes must start again
//! from nothing, and on a busy log might never finish.

use std::sync::{Arc, Weak};

use crate::ReplicaId;

/// How long a slave that has gone is waited for.
const PATIENCE_MS: u64 = 5 * 60_000;

struct Claim {
    position: u64,
    /// If it is known, the replica's next feed ends the claim.
    replica: Option<ReplicaId>,
    /// The patience starts once this is gone.
    copying: Weak<()>,
    until_ms: Option<u64>,
}

#[derive(Default)]
pub(super) struct Sparing(Vec<Claim>);

impl Sparing {
    pub fn add(&mut self, position: u64, replica: Option<ReplicaId>) -> Arc<()> {
        let copying = Arc::new(());
        self.0.push(Claim { position, replica, copying: Arc::downgrade(&copying), until_ms: None });
        copying
    }

    pub fn handle_back(&mut self, replica: ReplicaId) {
        self.0.retain(|claim| claim.replica != Some(replica));
    }

    pub fn handle_tick(&mut self, now_ms: u64) {
        self.0.retain_mut(|claim| {
            claim.copying.strong_count() > 0
                || now_ms < *claim.until_ms.get_or_insert(now_ms + PATIENCE_MS)
        });
    }

    pub fn positions(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|claim| claim.position)
    }
}

#[test]
fn a_claim_outlasts_its_copy_by_the_patience() {
    let mut sparing = Sparing::default();
    let copying = sparing.add(10, None);
    [(20, 1), (30, 2)]
        .into_iter()
        .for_each(|(position, replica)| drop(sparing.add(position, Some(replica))));
    sparing.handle_back(1);
    let mut after = |now_ms| {
        sparing.handle_tick(now_ms);
        Vec::from_iter(sparing.positions())
    };
    assert_eq!((after(0), after(PATIENCE_MS)), (vec![10, 30], vec![10]));
    drop(copying);
    assert_eq!((after(2 * PATIENCE_MS), after(3 * PATIENCE_MS)), (vec![10], vec![]));
}
