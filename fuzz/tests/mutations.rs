//! Every target, on seeded mutations of its own seeds. `FUZZ_SEED` chooses others.

use std::panic::catch_unwind;

use fastrand::Rng;
use kerolox_fuzz::{TARGETS, Target};

/// Bytes that mean something to one parser or another.
const MARKS: &[u8] = b"\0\x01\x02\x7f\x80\xff\"\\'[]{}(),:|-.09eu \n";

#[test]
fn every_target_holds() {
    let first = std::env::var("FUZZ_SEED").map_or(0, |seed| seed.parse().unwrap());
    for target in TARGETS {
        let samples = (target.seeds)();
        samples.iter().for_each(|sample| check(target, sample, None));
        for seed in (0..target.cases).map(|case| case.wrapping_add(first)) {
            let random = &mut Rng::with_seed(seed);
            let mut input = random.choice(&samples).unwrap().clone();
            for _ in 0..random.usize(1..=4) {
                let donor = random.choice(&samples).unwrap();
                mutate(&mut input, donor, random);
            }
            check(target, &input, Some(seed));
        }
    }
}

fn check(target: &Target, input: &[u8], seed: Option<u64>) {
    if catch_unwind(|| (target.check)(input)).is_err() {
        let when = seed.map_or("unmutated".into(), |seed| format!("with FUZZ_SEED={seed}"));
        panic!("{} fails {when}, on b\"{}\"", target.name, input.escape_ascii());
    }
}

fn mutate(input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
    let start = random.usize(..=input.len());
    let short_run = start..input.len().min(start + random.usize(1..=16));
    let mark = *random.choice(MARKS).unwrap();
    match (random.u8(..16), input.get_mut(start)) {
        (0..=1, Some(byte)) => *byte ^= 1 << random.u8(..8),
        (2..=3, Some(byte)) => *byte = byte.wrapping_add_signed(random.i8(-2..=2)),
        (4..=5, Some(byte)) => *byte = mark,
        (6, _) => input.truncate(start),
        (7..=8, _) => drop(input.drain(short_run)),
        (9..=10, _) => drop(input.splice(start..start, input[short_run].to_vec())),
        (11..=13, _) => {
            let piece = donor.iter().skip(random.usize(..=donor.len())).take(random.usize(..32));
            input.splice(start..start, piece.copied());
        }
        _ => input.insert(start, mark),
    }
}
