//! A broker under callgrind, and the sums that we take from its profiles.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_harness::{Server, run, temporary_directory};

use crate::costs::Costs;

/// 3.19, for one, stops every thread while one sleeps in io_uring.
const OLDEST_KNOWN_GOOD: (u32, u32) = (3, 27);
/// Calls that wait, or read the clock, are made as often as the scheduler happens to allow.
const UNCOUNTED_CALLERS: &[&str] =
    &["syscall", "clock_", "nanosleep", "sched_yield", "eventfd", "write"];
/// These count one instruction a byte on some CPUs, which would drown out the rest.
const UNCOUNTED_INSTRUCTIONS: &[&str] = &["memcpy", "memmove", "memset"];
/// The console's samples, and the threads that never use the store, go by the clock. So a slow machine has more of
/// their work for each message.
const WITHOUT_SAMPLES: &str =
    "--toggle-collect=<kerolox_admin::Operator>::keep_sampling::{closure#0}";
const COUNTED_THREADS: &str = "kerolox_store";
/// Ticks go by the clock too, but share their code with the loads. So they are counted, and taken off at what one costs
/// an idle broker.
const TICK: &str = "<kerolox_broker::core::Core>::handle_tick";
const IDLE: Duration = Duration::from_secs(3);

pub struct Profiled {
    pub server: Server,
    profiles: tempfile::TempDir,
    idle: Sums,
}

#[derive(Debug, Default, PartialEq)]
struct Sums {
    costs: Costs,
    ticks: f64,
}

impl Profiled {
    pub fn start(kerolox: &Path) -> Result<Self> {
        let version = run(Command::new("valgrind").arg("--version"))?;
        let mut numbers =
            version.split(['-', '.', '\n']).filter_map(|part| part.parse::<u32>().ok());
        let (major, minor) = OLDEST_KNOWN_GOOD;
        let new_enough = numbers.next().zip(numbers.next()) >= Some(OLDEST_KNOWN_GOOD);
        ensure!(
            new_enough,
            "the gate needs valgrind {major}.{minor} or later; .ci/run installs one"
        );

        let profiles = temporary_directory()?;
        let output = format!("--callgrind-out-file={}/profile", profiles.path().display());
        let kerolox = kerolox.to_str().context("the binary's path is not UTF-8")?;
        let options = [
            "--tool=callgrind",
            "--collect-systime=yes",
            "--compress-strings=no",
            "--separate-threads=yes",
            WITHOUT_SAMPLES,
            "--collect-atstart=yes",
            &output,
        ];
        let program = [&["valgrind"], &options[..], &[kerolox]].concat();
        let server = Server::started(&program, &["cores=1"])?;
        let mut profiled = Self { server, profiles, idle: Sums::default() };
        // The first while has the end of the start in it.
        std::thread::sleep(IDLE / 3);
        profiled.idle = profiled.profile(|| std::thread::sleep(IDLE))?.1;
        ensure!(profiled.idle.ticks > 0.0, "no call to {TICK} was counted");
        Ok(profiled)
    }

    /// What the cores and their helpers do for `work`.
    pub fn count<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Costs)> {
        let (result, Sums { costs, ticks }) = self.profile(work)?;
        Ok((result?, costs.less(self.idle.costs, ticks / self.idle.ticks)))
    }

    fn profile<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Sums)> {
        let process = format!("--pid={}", self.server.process_id()?);
        run(Command::new("vgdb").args([&process, "zero"]))?;
        let result = work();
        run(Command::new("vgdb").args([&process, "dump"]))?;
        let files =
            std::fs::read_dir(self.profiles.path())?.filter_map(|file| Some(file.ok()?.path()));
        let mut profiles = String::new();
        for dump in files.filter(|path| path.extension().is_some()) {
            let profile = std::fs::read_to_string(&dump)?;
            profiles.extend(profile.contains(COUNTED_THREADS).then_some(profile));
            std::fs::remove_file(dump)?;
        }
        ensure!(!profiles.is_empty(), "no profile was dumped");
        Ok((result, sum(&profiles)))
    }
}

/// A profile has `fn=` before a function's own cost lines, which hold a position, instructions and
/// system calls. A call is `cfn=`, `calls=` and one line of costs that are counted elsewhere.
fn sum(profile: &str) -> Sums {
    let in_allocator = |name: &str| name.trim_start_matches('_').starts_with("mi_");
    let (mut costs, mut ticks, mut function, mut callee) = (Costs::default(), 0.0, "", "");
    let mut lines = profile.lines();
    while let Some(line) = lines.next() {
        let number = |text: &str, column| {
            text.split(' ').nth(column).and_then(|n| n.parse().ok()).unwrap_or(0.0)
        };
        match line.split_once('=') {
            Some(("fn", name)) => function = name,
            Some(("cfn", name)) => callee = name,
            Some(("calls", count)) => {
                if in_allocator(callee) && callee.contains("alloc") && !in_allocator(function) {
                    costs.allocations += number(count, 0);
                }
                ticks += if callee == TICK { number(count, 0) } else { 0.0 };
                lines.next();
            }
            None if line.starts_with(|c: char| c.is_ascii_digit() || "+-*".contains(c)) => {
                let is_one_of = |names: &[&str]| {
                    names.iter().any(|name| function.trim_start_matches('_').starts_with(name))
                };
                if !is_one_of(UNCOUNTED_INSTRUCTIONS) {
                    costs.instructions += number(line, 1);
                }
                if !is_one_of(UNCOUNTED_CALLERS) {
                    *costs.system_calls.get_or_insert(0.0) += number(line, 2);
                }
            }
            _ => {}
        }
    }
    Sums { costs, ticks }
}

#[test]
fn each_cost_is_summed_once() {
    let profile = "events: Ir sysCount sysTime\nsummary: 999 9\n\nfn=send\n10 100 2 7\n+2 20\n\
        cfn=mi_malloc_aligned\ncalls=3 5\n* 900 1\ncfn=mi_free\ncalls=3 5\n* 30\n\n\
        fn=mi_malloc_aligned\n5 4\ncfn=_mi_malloc_generic\ncalls=1 9\n-1 50\n\nfn=syscall\n1 1 40\n";
    let costs = Costs { instructions: 125.0, allocations: 3.0, system_calls: Some(2.0) };
    let ticked = format!("{profile}cfn={TICK}\ncalls=4 1\n* 70\n");
    assert_eq!(sum(&ticked), Sums { costs, ticks: 4.0 });
}
