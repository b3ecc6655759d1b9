//! What has to be built or fetched before the network goes away.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kerolox_harness::{build_kerolox, classpath};
use serde::{Deserialize, Serialize};

use crate::brokers::{Product, rabbitmq};
use crate::suites::Peer;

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
        only: Option<Product>,
        kerolox: Option<&Path>,
        java_client: bool,
        peer: Peer,
    ) -> Result<Self> {
        let mut toolkit = Self::default();
        if only != Some(peer.product()) {
            toolkit.kerolox = match kerolox {
                Some(path) => {
                    path.canonicalize().with_context(|| format!("cannot find {path:?}"))?
                }
                None => build_kerolox("release")?,
            };
        }
        match peer {
            _ if only == Some(Product::Kerolox) => {}
            Peer::Apache { name, version, pom } => {
                eprintln!("Fetching Apache {name} {version}");
                toolkit.apache_classpath = classpath(pom, version)?;
            }
            Peer::RabbitMQ => {
                eprintln!("Fetching RabbitMQ {}", rabbitmq::VERSION);
                toolkit.rabbitmq = rabbitmq::install()?;
            }
        }
        if java_client {
            eprintln!("Fetching the Java client");
            toolkit.client_classpath = classpath("tests/clients/java", ROCKETMQ_VERSION)?;
        }
        Ok(toolkit)
    }
}
