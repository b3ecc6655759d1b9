//! Runs a batch of seeds, and says how to replay those that fail.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::sync::Mutex;

use super::world::World;

const MOST_FAILURES: usize = 10;

/// How often each notable thing happened.
pub(super) type Coverage = BTreeMap<&'static str, u64>;

pub(super) struct Batch {
    /// Enough of the test's name to choose it.
    pub test: &'static str,
    /// `SEEDS=7` or `SEEDS=0..100000` chooses others.
    pub quick: Range<u64>,
    pub must_happen: &'static [&'static str],
}

impl Batch {
    /// `simulate` is given a seed, and whether to trace it.
    pub fn run(&self, simulate: impl Fn(u64, bool) -> World + Sync + RefUnwindSafe) {
        let chosen = std::env::var("SEEDS").ok().map(|text| match text.split_once("..") {
            Some((start, end)) => start.parse().unwrap()..end.parse().unwrap(),
            None => text.parse().map(|seed| seed..seed + 1).unwrap(),
        });
        let seeds = chosen.clone().unwrap_or(self.quick.clone());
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
                let Ok(world) = catch_unwind(|| simulate(seed, seeds.end - seeds.start == 1))
                else {
                    let test = self.test;
                    eprintln!("Replay that with: SEEDS={seed} cargo test -p kerolox-broker {test}");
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
        println!("seeds {seeds:?}: {coverage:#?}");
        assert!(failed.is_empty(), "seeds {failed:?} failed");
        if chosen.is_none() {
            let unreached: Vec<_> =
                self.must_happen.iter().filter(|&what| !coverage.contains_key(what)).collect();
            assert!(unreached.is_empty(), "no seed came to {unreached:?}");
        }
    }
}
