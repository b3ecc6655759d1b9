//! What has to be built or fetched before the network goes away.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kerolox_harness::{build_kerolox, classpath};
use serde::{Deserialize, Serialize};

use crate::brokers::{Product, rabbitmq};
use crate::cluster::JAVA_VIEWS;
use crate::outside;
use crate::scenarios::{JAVA_CLIENT, Scenario};
use crate::suites::{self, Peer, Suite};

pub const ROCKETMQ_VERSION: &str = "5.5.1";

/// The parts that this run does not need are empty.
#[derive(Default, Serialize, Deserialize)]
pub struct Toolkit {
    pub kerolox: PathBuf,
    pub apache_classpath: String,
    pub client_classpath: String,
    /// The directory of its programs.
    pub rabbitmq: PathBuf,
}

impl Toolkit {
    pub fn prepare(
        suite: &Suite,
        chosen: &[&Scenario],
        only: Option<Product>,
        kerolox: Option<&Path>,
    ) -> Result<Self> {
        let mut toolkit = Self::default();
        if only.is_none_or(|it| it == Product::Kerolox) {
            toolkit.kerolox = match kerolox {
                Some(path) => {
                    path.canonicalize().with_context(|| format!("cannot find {path:?}"))?
                }
                None => build_kerolox("release")?,
            };
        }
        match suite.peer.filter(|_| only != Some(Product::Kerolox)) {
            None => {}
            Some(Peer::Apache { name, version, pom }) => {
                eprintln!("Fetching Apache {name} {version}");
                toolkit.apache_classpath = classpath(pom, version)?;
            }
            Some(Peer::RabbitMQ) => {
                eprintln!("Fetching RabbitMQ {}", rabbitmq::VERSION);
                toolkit.rabbitmq = rabbitmq::install()?;
            }
        }
        let has_any = |names: &[&str]| chosen.iter().any(|it| names.contains(&it.name));
        if has_any(&outside::NAMES) {
            eprintln!("Fetching Apache's load tool");
            toolkit.client_classpath = classpath("bench/outside", outside::VERSION)?;
        } else if suite.name == suites::CLIENTS || has_any(&[JAVA_CLIENT]) || has_any(&JAVA_VIEWS) {
            eprintln!("Fetching the Java client");
            toolkit.client_classpath = classpath("tests/clients/java", ROCKETMQ_VERSION)?;
        }
        Ok(toolkit)
    }
}
