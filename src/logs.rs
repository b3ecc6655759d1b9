//! Where and how the log is written.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
}

pub fn start(format: Format) {
    let layer = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    let layer = match format {
        Format::Text => layer.with_ansi(stderr().is_terminal()).boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    };
    // It narrates every election, and warns of each message to a voter that is down.
    let levels = Targets::new().with_default(Level::INFO).with_target("openraft", Level::ERROR);
    tracing_subscriber::registry().with(layer).with(levels).init();
}
