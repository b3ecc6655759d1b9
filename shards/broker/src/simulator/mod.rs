//! Runs the real cores, logs and repair against a model, on a disk, a clock and a scheduler that one
//! seed decides. `docs/testing.md` lists the faults, and says how to run more seeds or replay one.

mod clients;
mod cluster;
mod damage;
mod faults;
mod mail;
mod model;
mod process;
mod seeds;
mod streams;
mod verify;
mod world;

use std::panic::catch_unwind;

use kerolox_simulation::Lie;

use seeds::Batch;
use world::World;

fn simulate(mut world: World) -> World {
    world.run();
    world
}

#[test]
fn every_promise_holds_after_every_fault() {
    let batch = Batch { test: "every_promise", quick: 0..1_000, must_happen: world::MUST_HAPPEN };
    batch.run(|seed, is_traced| simulate(World { is_traced, ..World::new(seed, None) }));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        let [first, second] = [(); 2].map(|()| simulate(World::new(seed, None)));
        assert_eq!(
            (first.random.get_seed(), first.coverage),
            (second.random.get_seed(), second.coverage),
            "seed {seed}"
        );
    }
}

#[test]
fn a_skipped_sync_of_any_kind_is_caught() {
    for lie in
        [Lie::DurableWrite, Lie::Sync("segment"), Lie::Sync("new"), Lie::DirectorySync, Lie::Settle]
    {
        let caught = (0..5_000)
            .find(|&seed| catch_unwind(|| simulate(World::new(seed, Some(lie)))).is_err());
        println!(
            "{lie:?} was caught by seed {}",
            caught.unwrap_or_else(|| panic!("{lie:?} went unnoticed"))
        );
    }
}
