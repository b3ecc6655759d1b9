//! `kerolox doctor`: tries what `serve` will need, and says what to change.

mod machine;
mod network;
mod report;
mod store;

use std::fmt;
use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Result};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::config::{self, Config, Role};
use report::Report;

pub fn run(file: Option<&Path>, settings: &[String]) -> Result<()> {
    kerolox_runtime::raise_limits().context("cannot raise the process's limits")?;
    let report = &mut Report::default();
    let config = load(report, file, settings);
    let broker = config.as_ref().and_then(|config| config.broker.as_ref());

    machine::check_kernel(report);
    let executor = machine::check_executors(report, broker.and_then(|broker| broker.cores));
    machine::check_open_files(report);
    // A mistake elsewhere in the settings need not hide what is wrong with the store.
    let mut is_served = false;
    if let Ok(root) = config::store_path(file, settings) {
        let policy = broker.map(|broker| broker.retention.disk_policy()).unwrap_or_default();
        is_served = store::is_in_use(&root);
        store::check(report, &root, is_served, &policy, executor);
    }
    if let Some((config, broker)) = config.as_ref().zip(broker) {
        network::check_ports(report, config, broker, is_served);
        network::check_address(report, &config.network, &broker.name_servers);
    }
    report.conclude()
}

/// What `serve` would log about the settings becomes warnings.
fn load(report: &mut Report, file: Option<&Path>, settings: &[String]) -> Option<Config> {
    const SUBJECT: &str = "settings";
    let (sender, warnings) = mpsc::channel();
    let logger = tracing_subscriber::registry().with(Warnings(sender));
    let loaded =
        tracing::subscriber::with_default(logger, || Config::load(Role::Broker, file, settings));
    match &loaded {
        Ok(_) => report.ok(SUBJECT, "they are valid"),
        Err(error) => report.fail(
            SUBJECT,
            format!("{error:#}. The ports and the address are checked once that is put right"),
        ),
    }
    warnings.try_iter().for_each(|warning| report.warn(SUBJECT, warning));
    loaded.ok()
}

struct Warnings(mpsc::Sender<String>);

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event, _: layer::Context<S>) {
        let mut parts = Vec::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| parts.push(format!("{value:?}")));
        if *event.metadata().level() <= Level::WARN {
            self.0.send(parts.join(" ")).expect("the receiver outlives the logger");
        }
    }
}
