//! Runs the real cores, logs and repair against a model, on a disk, a clock and a scheduler that one
//! seed decides. `docs/testing.md` lists the faults, and says how to run more seeds or replay one.

mod clients;
mod damage;
mod faults;
mod model;
mod process;
mod verify;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;

use kerolox_simulation::Lie;

use world::World;

const QUICK_SEEDS: Range<u64> = 0..1_000;
const MOST_FAILURES: usize = 10;

/// How often each notable thing happened.
type Coverage = BTreeMap<&'static str, u64>;

fn simulate(mut world: World) -> World {
    world.run();
    world
}

/// `SEEDS=7` or `SEEDS=0..100000` chooses others.
#[test]
fn every_promise_holds_after_every_fault() {
    let chosen = std::env::var("SEEDS").ok().map(|text| match text.split_once("..") {
        Some((start, end)) => start.parse().unwrap()..end.parse().unwrap(),
        None => text.parse().map(|seed| seed..seed + 1).unwrap(),
    });
    let seeds = chosen.clone().unwrap_or(QUICK_SEEDS);
    let threads =
        if chosen.is_some() { std::thread::available_parallelism().unwrap().get() } else { 1 };
    let (coverage, failed) = (Mutex::new(Coverage::new()), Mutex::new(Vec::new()));
    let work = |thread| {
        for seed in seeds
            .clone()
            .skip(thread)
            .step_by(threads)
            .take_while(|_| failed.lock().unwrap().len() < MOST_FAILURES)
        {
            let Ok(world) = catch_unwind(|| {
                simulate(World {
                    is_traced: seeds.end - seeds.start == 1,
                    ..World::new(seed, None)
                })
            }) else {
                eprintln!(
                    "Replay that with: SEEDS={seed} cargo test -p kerolox-broker every_promise"
                );
                failed.lock().unwrap().push(seed);
                continue;
            };
            let coverage = &mut coverage.lock().unwrap();
            world
                .coverage
                .into_iter()
                .for_each(|(what, count)| *coverage.entry(what).or_default() += count);
        }
    };
    std::thread::scope(|scope| {
        (0..threads).for_each(|thread| _ = scope.spawn(move || work(thread)))
    });
    let (coverage, failed) = (coverage.into_inner().unwrap(), failed.into_inner().unwrap());
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    println!("seeds {seeds:?}: {coverage:#?}");
    if chosen.is_none() {
        let unreached: Vec<_> =
            world::MUST_HAPPEN.iter().filter(|&what| !coverage.contains_key(what)).collect();
        assert!(unreached.is_empty(), "no seed came to {unreached:?}");
    }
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
