//! What has to be built or fetched before the network goes away.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kerolox_harness::{classpath, repository, run};
use serde::{Deserialize, Serialize};

use crate::brokers::Product;

pub const ROCKETMQ_VERSION: &str = "5.5.1";

/// The parts that this run does not need are empty.
#[derive(Default, Serialize, Deserialize)]
pub struct Toolkit {
    pub kerolox: PathBuf,
    pub apache_classpath: String,
    pub client_classpath: String,
}

impl Toolkit {
    pub fn prepare(
        only: Option<Product>,
        kerolox: Option<&Path>,
        java_client: bool,
    ) -> Result<Self> {
        let mut toolkit = Self::default();
        if only != Some(Product::Apache) {
            toolkit.kerolox = match kerolox {
                Some(path) => {
                    path.canonicalize().with_context(|| format!("cannot find {path:?}"))?
                }
                None => build_kerolox()?,
            };
        }
        if only != Some(Product::Kerolox) {
            eprintln!("Fetching Apache RocketMQ {ROCKETMQ_VERSION}");
            toolkit.apache_classpath = classpath("bench/apache", ROCKETMQ_VERSION)?;
        }
        if java_client {
            eprintln!("Fetching the Java client");
            toolkit.client_classpath = classpath("tests/clients/java", ROCKETMQ_VERSION)?;
        }
        Ok(toolkit)
    }
}

fn build_kerolox() -> Result<PathBuf> {
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let messages = run(Command::new(cargo)
        .args(["build", "--release", "--package=kerolox", "--bin=kerolox"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(repository())
        .stderr(Stdio::inherit()))?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().rev().find_map(executable).context("cargo built no executable")
}
