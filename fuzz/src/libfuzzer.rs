//! Joins any one target to libFuzzer. `fuzz/run` builds it, and says which in the environment.

#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]
#![cfg_attr(fuzzing, no_main)]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, io, process};

use kerolox_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| usage())
});

libfuzzer_sys::fuzz_target!(
    init: write_seeds(&CHOSEN).expect("the corpus should be writable"),
    |input: &[u8]| (CHOSEN.check)(input)
);

fn write_seeds(target: &Target) -> io::Result<()> {
    let corpus = PathBuf::from(env::var_os("FUZZ_CORPUS").unwrap_or_else(|| usage()));
    fs::create_dir_all(&corpus)?;
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }
    Ok(())
}

fn usage() -> ! {
    let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
    eprintln!("usage: fuzz/run TARGET, which is one of {}", names.join(", "));
    process::exit(2)
}

#[cfg(not(fuzzing))]
fn main() {
    usage()
}
