//! Measures Kerolox beside Apache RocketMQ, and writes the results into the docs.
//!
//! To add a row, add an entry to [`scenarios::ALL`] and, if none fits, a function to [`measure`] or
//! [`features`].

mod brokers;
mod features;
mod isolation;
mod java_client;
mod machine;
mod measure;
mod meter;
mod report;
mod runner;
mod scenarios;
mod toolkit;
mod trial;
mod usage;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use brokers::Product;
use runner::Runner;
use toolkit::Toolkit;
use trial::Effort;

/// Runs each broker in turn on one CPU, with the load on another. Without options it runs
/// everything, and updates docs/benchmarks.md and docs/benchmarks.svg.
#[derive(Parser)]
struct Options {
    /// Run only these
    #[arg(value_parser = scenario_names())]
    scenarios: Vec<String>,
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
    fn includes(&self, scenario: &str) -> bool {
        self.scenarios.is_empty() || self.scenarios.iter().any(|named| named == scenario)
    }

    fn is_full_run(&self) -> bool {
        self.scenarios.is_empty() && self.only.is_none() && self.kerolox.is_none() && !self.quick
    }
}

fn scenario_names() -> PossibleValuesParser {
    let names = scenarios::ALL.iter().map(|it| PossibleValue::new(it.name).help(it.rows[0].label));
    PossibleValuesParser::new(names)
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Some(toolkit) = isolation::entered()? else {
        let java_client = options.includes(scenarios::JAVA_CLIENT);
        let toolkit = Toolkit::prepare(options.only, options.kerolox.as_deref(), java_client)?;
        match isolation::enter(&toolkit)? {}
    };
    // Now, rather than find after ten minutes that there is nowhere to put the results.
    let page = options.is_full_run().then(report::Page::open).transpose()?;

    let machine = machine::describe()?;
    let chosen = scenarios::ALL.iter().filter(|scenario| options.includes(scenario.name));
    let effort = if options.quick { Effort::QUICK } else { Effort::FULL };
    let outcomes = Runner::new(toolkit, effort)?.run(chosen.collect(), options.only)?;

    let results = format!("{}\n{machine}\n", report::table(&outcomes));
    print!("{results}");
    page.map_or(Ok(()), |page| page.update(&results, &report::chart(&outcomes)))
}
