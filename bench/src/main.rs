//! Measures Kerolox beside Apache RocketMQ or at scale, and writes the results into the docs.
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
mod report;
mod runner;
mod scale;
mod scenarios;
mod security;
mod store_files;
mod suites;
mod toolkit;
mod trial;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use brokers::Product;
use runner::Runner;
use scenarios::Scenario;
use suites::Suite;
use toolkit::Toolkit;
use trial::Effort;

/// Runs each broker in turn on one CPU, with the load on another. Without options it runs the
/// whole comparison, and updates docs/benchmarks.md and docs/benchmarks.svg.
#[derive(Parser)]
struct Options {
    /// Run only these
    #[arg(value_parser = scenario_names())]
    scenarios: Vec<String>,
    /// Measure Kerolox alone at scale, and update those results instead
    #[arg(long, group = "suite", conflicts_with = "only")]
    scale: bool,
    /// Soak Kerolox with retention running, and update those results instead
    #[arg(long, group = "suite", conflicts_with = "only")]
    soak: bool,
    /// Measure replication, failover and scaling, and update those results instead
    #[arg(long, group = "suite")]
    cluster: bool,
    /// Compare the Rust client with Java's, and update those results instead
    #[arg(long, group = "suite", conflicts_with = "only")]
    clients: bool,
    /// Compare sends under ACL and under TLS, and update those results instead
    #[arg(long, group = "suite")]
    security: bool,
    /// Measure what scrapes and an open console cost, and update those results instead
    #[arg(long, group = "suite", conflicts_with = "only")]
    observed: bool,
    /// Compare gRPC with Apache's broker and proxy, and update those results instead
    #[arg(long, group = "suite")]
    grpc: bool,
    /// Compare Kafka's protocol with Apache Kafka, and update those results instead
    #[arg(long, group = "suite")]
    kafka: bool,
    /// Compare AMQP with RabbitMQ, and update those results instead
    #[arg(long, group = "suite")]
    amqp: bool,
    /// Soak for this long rather than 20 minutes
    #[arg(long, requires = "soak")]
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
    fn suite(&self) -> &'static Suite {
        let is_named = |suite: &&Suite| suite.scenarios.iter().any(|it| self.names(it.name));
        match (self.scale, self.soak) {
            _ if self.cluster => &suites::CLUSTER,
            _ if self.clients => &suites::CLIENTS,
            _ if self.security => &suites::SECURITY,
            _ if self.observed => &suites::OBSERVED,
            _ if self.grpc => &suites::GRPC,
            _ if self.kafka => &suites::KAFKA,
            _ if self.amqp => &suites::AMQP,
            (true, _) => &suites::SCALE,
            (_, true) => &suites::SOAK,
            _ => suites::ALL.into_iter().find(is_named).unwrap_or(&suites::COMPARISON),
        }
    }

    fn names(&self, scenario: &str) -> bool {
        self.scenarios.iter().any(|named| named == scenario)
    }

    fn chosen(&self) -> Result<Vec<&'static Scenario>> {
        let all = self.suite().scenarios;
        let stranger = self.scenarios.iter().find(|&name| all.iter().all(|it| it.name != name));
        if let Some(name) = stranger {
            bail!("{name} is from another table of results, and needs a run of its own");
        }
        let products = [Product::Kerolox, self.suite().peer().product()];
        if let Some(product) = self.only.filter(|it| !products.contains(it)) {
            bail!("{product:?} is not in this table of results");
        }
        Ok(all.iter().filter(|it| self.scenarios.is_empty() || self.names(it.name)).collect())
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
    let (suite, chosen) = (options.suite(), options.chosen()?);
    let Some(toolkit) = isolation::entered()? else {
        let only = options.only.or((!suite.compares).then_some(Product::Kerolox));
        let java_client = suite.block == suites::CLIENTS.block
            || chosen.iter().any(|it| {
                it.name == scenarios::JAVA_CLIENT || cluster::JAVA_VIEWS.contains(&it.name)
            });
        let toolkit =
            Toolkit::prepare(only, options.kerolox.as_deref(), java_client, suite.peer())?;
        match isolation::enter(&toolkit)? {}
    };
    // Now, rather than find after ten minutes that there is nowhere to put the results.
    let page = options.is_full_run().then(|| report::Page::open(suite.block)).transpose()?;

    let machine = machine::describe(suite.compares.then(|| suite.peer()))?;
    let outcomes = Runner::new(toolkit, options.effort())?.run(chosen, options.only)?;

    let table = match suite.compares {
        true => report::table(&outcomes, suite.peer().product()),
        false => report::solo_table(&outcomes),
    };
    let results = format!("{table}\n{machine}\n");
    print!("{results}");
    let chart = (suite.block == suites::COMPARISON.block).then(|| report::chart(&outcomes));
    page.map_or(Ok(()), |page| page.update(&results, chart.as_deref()))
}
