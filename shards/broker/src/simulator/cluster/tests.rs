use std::ops::Range;
use std::panic::catch_unwind;

use super::Bug;
use crate::simulator::seeds::Batch;
use crate::simulator::world::World;

const QUICK_SEEDS: Range<u64> = 0..120;

/// What the quick batch must come to, or it would be proving less than it seems to.
const MUST_HAPPEN: &[&str] = &[
    "failovers",
    "sends to a stale master",
    "shrunk sets",
    "partitions",
    "one-way partitions",
    "one-way links",
    "delayed connections",
    "reset connections",
    "connections timed out",
    "blocks lost on the way",
    "controller outages",
    "kills",
    "kills within a disk operation",
    "clean stops",
    "freezes",
    "stalls",
    "failed logs",
    "power losses",
    "power losses everywhere",
    "wipes",
    "handovers",
    "refused starts",
    "refused reads",
    "segments mended",
    "damaged logs replaced",
    "logs cut",
    "logs replaced",
    "slaves overtaken",
    "interrupted copies",
    "cleaned files",
    "expired messages",
    "timers delivered",
    "transactions delivered",
    "recalls",
    "messages lent again",
];

fn simulate(mut world: World) -> World {
    world.run_cluster();
    world
}

#[test]
fn nothing_acknowledged_or_seen_is_lost_in_any_failover() {
    let batch = Batch { test: "any_failover", quick: QUICK_SEEDS, must_happen: MUST_HAPPEN };
    batch.run(|seed, is_traced| simulate(World { is_traced, ..World::with_replicas(seed, None) }));
}

#[test]
fn a_lease_that_a_frozen_master_reports_late_is_not_taken_for_a_second_one() {
    assert!(simulate(World::with_replicas(3763, None)).coverage["messages lent again"] > 0);
}

#[test]
fn a_seed_with_replicas_replays_exactly() {
    for seed in 0..3 {
        let [first, second] = [(); 2].map(|()| simulate(World::with_replicas(seed, None)));
        assert_eq!(
            (first.random.get_seed(), first.coverage),
            (second.random.get_seed(), second.coverage),
            "seed {seed}"
        );
    }
}

#[test]
fn a_planted_bug_in_replication_is_caught() {
    for bug in [
        Bug::AcknowledgesAlone,
        Bug::ShrinksAlone,
        Bug::ElectsOutsideTheSet,
        Bug::TrustsAWipedNode,
        Bug::SkipsSyncs,
    ] {
        let fails =
            |&seed: &u64| catch_unwind(|| simulate(World::with_replicas(seed, Some(bug)))).is_err();
        let caught = (0..1_000).find(fails).unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
        // It must be the bug that fails the seed.
        simulate(World::with_replicas(caught, None));
        println!("{bug:?} was caught by seed {caught}");
    }
}
