//! The regression gate: runs the tests' build under callgrind, and compares the work that it does
//! per message with `baselines.json`. It counts and never times, so a busy machine moves it by only a few
//! percent.

mod callgrind;
mod costs;
mod loads;
mod passages;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kerolox_harness::{RawClient, build_tested_kerolox, repository};

use callgrind::Profiled;
use costs::{Costs, USUAL_TOLERANCE};
use loads::Load;
use passages::Passage;

/// Fails if Kerolox does more work per message than its baselines allow.
#[derive(Parser)]
struct Arguments {
    /// Make this run's figures the baselines
    #[arg(long)]
    accept: bool,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "PATH")]
    kerolox: Option<PathBuf>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let broker = Profiled::start(&arguments.kerolox.map_or_else(build_tested_kerolox, Ok)?)?;
    let mut client = RawClient::connect(&broker.server.ports.broker_address())?;
    loads::warm_up(&mut client)?;
    let mut measured = BTreeMap::new();
    for Load { name, prepare, run, .. } in loads::ALL {
        prepare(&mut client)?;
        let (messages, counts) = broker.count(|| run(&mut client)).context(*name)?;
        measured.insert(*name, counts.per(messages));
    }
    for Passage { name, connect, rounds, counts_system_calls } in passages::ALL {
        let mut run = connect(&broker.server).context(*name)?;
        // The first round makes whatever is made on first use.
        run(1).context(*name)?;
        let (messages, mut counts) = broker.count(|| run(*rounds)).context(*name)?;
        counts.system_calls.take_if(|_| !counts_system_calls);
        measured.insert(*name, counts.per(messages));
    }

    let path = repository().join("perf/baselines.json");
    if arguments.accept {
        std::fs::write(&path, serde_json::to_string_pretty(&measured)? + "\n")?;
    }
    let baselines: BTreeMap<String, Costs> = serde_json::from_slice(&std::fs::read(&path)?)?;
    let mut failures = 0;
    for (load, costs) in measured {
        let baseline = baselines.get(load).with_context(|| format!("{load} has no baseline"))?;
        let own = loads::ALL.iter().find(|it| it.name == load).map(|it| it.tolerance);
        for comparison in costs.compare(baseline, own.unwrap_or(USUAL_TOLERANCE)) {
            println!("{load:<16} {comparison}");
            failures += usize::from(!comparison.holds());
        }
    }
    ensure!(
        failures == 0,
        "{failures} figures have moved. If that is meant, run this again with --accept"
    );
    Ok(())
}
