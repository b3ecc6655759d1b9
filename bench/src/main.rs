//! Measures Kerolox beside its peers or at scale, and writes the results into the docs.
//!
//! To add a row, add an entry to [`scenarios::COMPARISON`] and, if none fits, a function to
//! [`measure`] or [`features`]. The rows that Kerolox has to itself are in [`scale`].

mod amqp;
mod brokers;
mod clients;
mod cluster;
mod features;
mod grpc;
mod interruption;
mod isolation;
mod java_client;
mod kafka;
mod machine;
mod measure;
mod meter;
mod observed;
mod outside;
mod report;
mod runner;
mod scale;
mod scenarios;
mod security;
mod shapes;
mod store_files;
mod suites;
mod toolkit;
mod trial;
mod usage;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use brokers::Product;
use runner::Runner;
use scenarios::Scenario;
use suites::{Peer, Suite};
use toolkit::Toolkit;
use trial::Effort;

/// Runs each broker in turn on one CPU, with the load on another. Without options it measures every
/// shape beside its peer, and updates docs/benchmarks.md and docs/benchmarks.svg.
#[derive(Parser)]
struct Options {
    /// Run only these
    #[arg(value_parser = scenario_names())]
    scenarios: Vec<String>,
    /// Run only this suite, and update only its results
    #[arg(long, value_parser = PossibleValuesParser::new(suites::ALL.iter().map(|it| it.name)))]
    suite: Option<String>,
    /// Soak for this long rather than 20 minutes
    #[arg(long, requires = "suite")]
    minutes: Option<u32>,
    /// Run only this broker
    #[arg(long)]
    only: Option<Product>,
    /// Measure this binary rather than build one
    #[arg(long, value_name = "PATH")]
    kerolox: Option<PathBuf>,
    /// Check that everything works, with runs too short and cold for their figures to count
    #[arg(long)]
    quick: bool,
}

impl Options {
    fn suite(&self) -> Option<&'static Suite> {
        suites::ALL.iter().find(|suite| match &self.suite {
            Some(name) => name == suite.name,
            None => suite.scenarios.iter().any(|it| self.names(it.name)),
        })
    }

    fn names(&self, scenario: &str) -> bool {
        self.scenarios.iter().any(|named| named == scenario)
    }

    fn chosen(&self, suite: &Suite) -> Result<Vec<&'static Scenario>> {
        let all = suite.scenarios;
        let stranger = self.scenarios.iter().find(|&name| all.iter().all(|it| it.name != name));
        if let Some(name) = stranger {
            bail!("{name} is not in the suite {}, and needs a run of its own", suite.name);
        }
        if let Some(product) = self.only.filter(|_| !self.has_a_broker_for(suite)) {
            bail!("{product:?} is not in the suite {}", suite.name);
        }
        Ok(all.iter().filter(|it| self.scenarios.is_empty() || self.names(it.name)).collect())
    }

    fn has_a_broker_for(&self, suite: &Suite) -> bool {
        [None, Some(Product::Kerolox), suite.peer.map(Peer::product)].contains(&self.only)
    }

    fn effort(&self) -> Effort {
        let effort = if self.quick { Effort::QUICK } else { Effort::FULL };
        let soak = self.minutes.map(|minutes| Duration::from_secs(u64::from(minutes) * 60));
        Effort { soak: soak.unwrap_or(effort.soak), ..effort }
    }

    fn is_full_run(&self) -> bool {
        let is_altered = self.kerolox.is_some() || self.quick || self.minutes.is_some();
        self.scenarios.is_empty() && self.only.is_none() && !is_altered
    }
}

fn scenario_names() -> PossibleValuesParser {
    let all = suites::ALL.iter().flat_map(|suite| suite.scenarios);
    PossibleValuesParser::new(all.map(|it| PossibleValue::new(it.name).help(it.rows[0].label)))
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(suite) = options.suite() {
        return run(suite, &options);
    }
    // Each has a process, and so a namespace, of its own.
    for suite in
        suites::ALL.iter().filter(|it| it.heading.is_some() && options.has_a_broker_for(it))
    {
        let mut again = Command::new(std::env::current_exe()?);
        let status =
            again.args(std::env::args_os().skip(1)).args(["--suite", suite.name]).status()?;
        ensure!(status.success(), "the suite {} failed", suite.name);
    }
    Ok(())
}

fn run(suite: &'static Suite, options: &Options) -> Result<()> {
    let chosen = options.chosen(suite)?;
    let Some(toolkit) = isolation::entered()? else {
        let toolkit = Toolkit::prepare(suite, &chosen, options.only, options.kerolox.as_deref())?;
        match isolation::enter(&toolkit)? {}
    };
    // Now, rather than find after ten minutes that there is nowhere to put the results.
    let page = options.is_full_run().then(|| report::Page::open(suite)).transpose()?;

    let (machine, peer) = (machine::describe()?, suite.peer.map(machine::describe_peer));
    let outcomes = Runner::new(toolkit, options.effort())?.run(chosen, options.only)?;
    let results = report::Results { outcomes, machine, peer };
    print!("{}", results.table());
    page.map_or(Ok(()), |page| page.update(&results))
}
